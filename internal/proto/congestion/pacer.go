package congestion

import "time"

// Pacer spreads a window over half a round trip, so that it does not reach a queue all at once. It spaces
// whole runs and never cuts one, since a short run costs nearly as much CPU as a long one.
type Pacer struct {
	Slack time.Duration // how far ahead of its pace it may get: shorter waits are not worth a timer

	next time.Duration
}

// ReadyAt is when the next run may leave.
func (p *Pacer) ReadyAt() time.Duration { return p.next - p.Slack }

// Sent notes that a run of n packets has left.
func (p *Pacer) Sent(now time.Duration, n, window int, rtt time.Duration) {
	p.next = max(p.next, now) + rtt*time.Duration(n)/time.Duration(2*window)
}
