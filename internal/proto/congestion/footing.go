package congestion

import "time"

const (
	// maxFalseBase is the most that the shortest round trip is put down to others' queue, where that never empties.
	maxFalseBase = 2 * MaxTarget
	// A base is trusted again after so many rounds in a row have touched it.
	steadyRounds = 3
)

// A footing tells whether a path's shortest round trip is its length, or the lowest dip of a queue that others keep.
//
// A length is there from the first answer on, and every round without a queue touches it. A dip comes later, well under
// the first answer, and seldom comes again.
type footing struct {
	first    time.Duration
	undercut bool
	steady   int // rounds
}

// observe takes in a round trip, and the base before it.
func (f *footing) observe(rtt, base time.Duration) {
	if f.first == 0 {
		f.first = rtt
	}
	f.undercut = f.undercut || rtt < f.first-f.first/4
	if rtt < base-base/16 {
		f.steady = 0
	}
}

// endRound takes in the least queueing of a round.
func (f *footing) endRound(queued, base time.Duration) {
	f.steady++
	if queued > base/16 {
		f.steady = 0
	}
}

// firm reports whether the base can be taken for the path's length.
func (f *footing) firm(base time.Duration) bool {
	return !f.undercut || f.steady >= steadyRounds || base > maxFalseBase
}
