package fanout

import (
	"math/bits"
	"time"

	"github.com/braid-collectives/braid/internal/median"
)

type method int

const (
	singly method = iota
	cloning
)

const (
	trialSamples  = 31 // of each method
	trialInterval = 5 * time.Second
	margin        = 0.9 // cloning must cost less than this share to take over, so that a tie does not flap
)

// A judge finds the cheaper method by trials on real traffic. Its zero value starts with a trial.
type judge struct {
	winner    method
	medians   [2]float64 // of the last trial, in ns for each byte of each copy
	nextTrial time.Duration
	costs     [2][trialSamples]float64
	taken     [2]int
}

// choose says how to send now. A trial takes turns in the Thue-Morse order, which no period in the
// traffic can follow.
func (j *judge) choose(now time.Duration) method {
	if now < j.nextTrial {
		return j.winner
	}
	m := method(bits.OnesCount(uint(j.taken[singly]+j.taken[cloning])) & 1)
	if j.taken[m] == trialSamples {
		return 1 - m
	}
	return m
}

// trying reports whether a send that starts now is worth timing.
func (j *judge) trying(now time.Duration) bool { return now >= j.nextTrial }

// record takes the time of a send of so many bytes over all its copies, and reports a change of mind.
func (j *judge) record(now time.Duration, m method, took time.Duration, bytes int) (changed bool) {
	if !j.trying(now) || j.taken[m] == trialSamples {
		return false
	}
	j.costs[m][j.taken[m]] = float64(took) / float64(bytes)
	j.taken[m]++
	if j.taken != [2]int{trialSamples, trialSamples} {
		return false
	}
	j.taken = [2]int{}
	j.nextTrial = now + trialInterval
	return j.decide()
}

func (j *judge) decide() (changed bool) {
	for m := range j.costs {
		j.medians[m] = median.Low(j.costs[m][:])
	}
	was, bar := j.winner, j.medians[singly]
	if was == singly {
		bar *= margin
	}
	j.winner = singly
	if j.medians[cloning] < bar {
		j.winner = cloning
	}
	return j.winner != was
}
