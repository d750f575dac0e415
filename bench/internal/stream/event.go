package stream

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/faulttol"
)

// An Event is a line of JSON on the stdout of a rank.
type Event struct {
	Kind       Kind
	Start, End time.Duration // as Now gives them
	Operation  int           // of a sum: counted from 0 in each group
	Ranks      int           // in the group
	Switches   int           // in use at the end
	Lost       []int         `json:",omitempty"`

	Rank int `json:"-"` // as it was started; filled in by the reader
}

// Kind says what has happened.
type Kind string

// The kinds of event.
const (
	Summed Kind = "summed" // a sum has ended, and was right
	Lost   Kind = "lost"   // a sum has ended with a RankLostError
	Shrunk Kind = "shrunk" // Shrink has returned a group
)

// A Verdict is a diagnosis in the log of a rank.
type Verdict struct {
	Kind              faulttol.Kind `json:"verdict"`
	Culprit, Evidence string
	At                time.Time `json:"-"` // when it was read
}

func (v Verdict) String() string { return fmt.Sprintf("%s: %s: %s", v.Kind, v.Culprit, v.Evidence) }

// Now reads the clock that all processes of the machine share.
func Now() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		panic(err) // every Linux has this clock
	}
	return time.Duration(t.Nano())
}

// A Sum is one sum, as all ranks saw it.
type Sum struct {
	Start, End time.Duration // the first rank's start and the last rank's end
	Took       time.Duration // on the slowest rank
	Switched   int           // ranks that were using a switch at its end
	Reports    int
}

func (o *Sum) add(e Event) {
	if o.Reports == 0 || e.Start < o.Start {
		o.Start = e.Start
	}
	o.End, o.Took = max(o.End, e.End), max(o.Took, e.End-e.Start)
	o.Switched += min(e.Switches, 1)
	o.Reports++
}

// Times lists how long each sum took.
func Times(sums []Sum) []time.Duration {
	took := make([]time.Duration, len(sums))
	for i, o := range sums {
		took[i] = o.Took
	}
	return took
}
