package congestion

import "time"

// Pacer spreads a window over part of a round trip, so that it does not reach a queue all at once. It spaces
// whole runs and never cuts one, since a short run costs nearly as much CPU as a long one.
type Pacer struct {
	Slack time.Duration // how far ahead of its pace it may get: shorter waits are not worth a timer
	// CatchUp is how much of a late timer it makes good. It matters where the pace is the path's rate.
	CatchUp time.Duration

	next time.Duration
}

// ReadyAt is when the next run may leave.
func (p *Pacer) ReadyAt() time.Duration { return p.next - p.Slack }

// Sent notes that a run of n packets has left, of a window that is spread over the given time.
func (p *Pacer) Sent(now time.Duration, n, window int, spread time.Duration) {
	p.next = max(p.next, now-p.CatchUp) + spread*time.Duration(n)/time.Duration(window)
}
