package session

import (
	"errors"
	"time"
)

// maxPolls is how many polls in a row a switch may leave unanswered. Counting polls and not time means that a
// process which was starved of CPU does not blame it.
const maxPolls = 8

// The reasons for which a session is given up.
var (
	ErrStalled = errors.New("it does not acknowledge data")
	ErrSilent  = errors.New("it does not answer")
)

// A Keepalive says when to poll a switch that has gone quiet, and when to give it up.
type Keepalive struct {
	Retry time.Duration // between polls that go unanswered, or half of the Distance if that is longer
	// Distance is the round trip to the switch.
	Distance time.Duration

	heard, pollAt time.Duration
	unanswered    int
}

// Heard notes a sign of life.
func (k *Keepalive) Heard(now time.Duration) { k.heard, k.unanswered = now, 0 }

// HeardAt is the time of the latest.
func (k *Keepalive) HeardAt() time.Duration { return k.heard }

// Polled notes that an answer is due.
func (k *Keepalive) Polled(now time.Duration) {
	k.unanswered++
	k.pollAt = now + max(k.Retry, k.Distance/2)
}

// Deadline is when Expire is next wanted, if the switch may be quiet for the given time before it is polled.
func (k *Keepalive) Deadline(quiet time.Duration) time.Duration {
	if k.unanswered > 0 {
		return k.pollAt
	}
	return k.heard + quiet
}

// Expire reports whether a poll is to go now, or why the session is to be given up. Stalled is its hop's word.
func (k *Keepalive) Expire(now, quiet time.Duration, stalled bool) (poll bool, err error) {
	switch {
	case stalled:
		return false, ErrStalled
	case now < k.Deadline(quiet):
		return false, nil
	case k.unanswered >= maxPolls:
		return false, ErrSilent
	}
	k.Polled(now)
	return true, nil
}
