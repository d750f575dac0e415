package job

import (
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A Departure is a rank that was attached here, and is no longer.
type Departure struct {
	Rank    wire.Rank
	Name    string
	Silent  bool // it neither gave up its session nor was told to
	HeardAt packet.Time

	worth wire.Worth
}

// Departures lists them by rank.
func (j *Job) Departures() []Departure {
	return slices.SortedFunc(maps.Values(j.departures), func(a, b Departure) int { return int(a.Rank) - int(b.Rank) })
}

// Worth adds up what the ranks that are or were attached here have reported, and counts those. The rate is the highest.
func (j *Job) Worth() (sum wire.Worth, ranks int) {
	add := func(w wire.Worth) {
		if w != (wire.Worth{}) {
			sum = wire.Worth{Rate: max(sum.Rate, w.Rate), Moved: sum.Moved + w.Moved, Ring: sum.Ring + w.Ring}
			ranks++
		}
	}
	for _, m := range j.Members {
		add(m.worth)
	}
	for _, d := range j.departures {
		add(d.worth)
	}
	return sum, ranks
}

// Appraise takes in the member's word of its worth, which a later one may have overtaken.
func (m *Member) Appraise(w wire.Worth) {
	m.worth = wire.Worth{Rate: w.Rate, Moved: max(m.worth.Moved, w.Moved), Ring: max(m.worth.Ring, w.Ring)}
}

// markEvery is how often a job's counts of blocks are marked. What it has done lately is what came after the last mark but one.
const markEvery = 2 * time.Second

type blocks struct{ partials, forwarded uint64 }

// Lately returns the blocks that were taken in and sent on in the last 2 to 4 s.
func (j *Job) Lately() (partials, forwarded uint64) {
	return j.Partials - j.marks[0].partials, j.Forwarded - j.marks[0].forwarded
}

// Mark is to be called a few times a second.
func (t *Table) Mark(now packet.Time) {
	if now < t.markAt {
		return
	}
	t.markAt = now + markEvery
	for _, j := range t.jobs {
		j.marks = [2]blocks{j.marks[1], {j.Partials, j.Forwarded}}
	}
}
