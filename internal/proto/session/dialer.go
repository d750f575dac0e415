// Package session is how a rank or a switch gets a session with a switch, keeps it alive, and comes back after it fails.
// It decides when to ask; its caller writes the packets: Attach and Poll for a rank, Peer and Pulse for a switch.
package session

import (
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	// The pause between requests doubles between these.
	firstPause = 10 * time.Millisecond
	lastPause  = 200 * time.Millisecond
	// A switch counts as silent when so many requests have gone unanswered, for so long.
	maxPings  = 3
	silentFor = maxPings * lastPause
)

// Remote is what is remembered of the switch at one address, from one session to the next.
type Remote struct {
	ID     wire.Nonce // random at each of its starts; 0 until it has answered
	damper damper
}

// A Dialer gets a session in two steps. It first pings, with attempt 0, which leaves no state at the switch. Once
// that has answered for long enough to be trusted, it asks for a session under a new attempt.
type Dialer struct {
	*Remote
	askAt, pause             time.Duration
	unanswered               int
	silentSince, requestedAt time.Duration
	attempt                  uint32
	asking                   bool // for a session
}

// NewDialer returns a Dialer whose first ping is due now.
func NewDialer(now time.Duration, remote *Remote) Dialer {
	return Dialer{Remote: remote, askAt: now, pause: firstPause}
}

// Deadline is when the next request is due.
func (d *Dialer) Deadline() time.Duration { return d.askAt }

// Hurry makes the next request due now, and the pauses short again.
func (d *Dialer) Hurry(now time.Duration) { d.askAt, d.pause = now, firstPause }

// Rest puts the next request off until the given time.
func (d *Dialer) Rest(until time.Duration) { d.askAt, d.pause = until, lastPause }

// Ask notes that a request goes now, and returns the attempt that it is to carry.
func (d *Dialer) Ask(now time.Duration) (attempt uint32) {
	if d.unanswered == 0 {
		d.silentSince = now
	}
	d.unanswered++
	if d.unanswered > maxPings && now-d.silentSince >= silentFor {
		d.Distrust()
	}
	d.askAt, d.pause = now+d.pause, min(2*d.pause, lastPause)
	if d.asking {
		return d.attempt
	}
	return 0
}

// Skip takes back a request that the caller had no need to send.
func (d *Dialer) Skip() { d.unanswered = 0 }

// Answered takes in an answer, and reports whether it grants the session that is being asked for.
func (d *Dialer) Answered(id wire.Nonce, attempt uint32) (granted bool) {
	d.unanswered = 0
	if id != d.ID {
		d.ID = id
		d.damper.silent()
	}
	granted = d.asking && attempt == d.attempt
	d.asking = d.asking && !granted
	return granted
}

// Trusts follows an answer that granted nothing, and reports whether it is time to Request a session.
func (d *Dialer) Trusts(now time.Duration) bool { return !d.asking && d.damper.answered(now) }

// Request starts asking for a session, under an attempt that is higher than any before.
func (d *Dialer) Request(now time.Duration, attempt uint32) {
	d.attempt, d.asking, d.requestedAt = attempt, true, now
	d.Hurry(now)
}

// RequestedAt is when that began. The grant comes at least a round trip later.
func (d *Dialer) RequestedAt() time.Duration { return d.requestedAt }

// Asking reports whether a session has been requested, and not yet granted.
func (d *Dialer) Asking() bool { return d.asking }

// Attempt is that of the latest request for a session.
func (d *Dialer) Attempt() uint32 { return d.attempt }

// Cancel stops asking for a session.
func (d *Dialer) Cancel() { d.asking = false }

// Distrust stops asking for a session, and makes the switch prove itself anew.
func (d *Dialer) Distrust() {
	d.Cancel()
	d.damper.silent()
}

// Failed notes that the session has failed. The more often that happens, the longer the switch must prove itself.
func (d *Dialer) Failed(now time.Duration) { d.damper.failed(now) }
