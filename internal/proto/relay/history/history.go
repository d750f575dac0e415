// Package history is what a switch remembers of jobs that are not running: those that have ended (History), and
// those that have yet to start (Lobby). Nothing else in the switch depends on it.
package history

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/wire"
)

// Why is the way in which a job ended.
type Why string

// The first three are no failures.
const (
	Finished    Why = "finished"
	Regrouped   Why = "regrouped"
	LeftSwitch  Why = "left-switch"
	RankLost    Why = "rank-lost"
	RankLeft    Why = "rank-left"
	Timeout     Why = "timeout"
	UnlikeCalls Why = "unlike-calls"
	Aborted     Why = "aborted"
	Vanished    Why = "vanished"
	NeverJoined Why = "never-joined"
)

// Whys lists them all.
var Whys = []Why{Finished, Regrouped, LeftSwitch, RankLost, RankLeft, Timeout, UnlikeCalls, Aborted, Vanished, NeverJoined}

// Failed reports whether the job ended against its will.
func (w Why) Failed() bool { return w != Finished && w != Regrouped && w != LeftSwitch }

// maxRanks is how many of a culprit's ranks are kept as numbers.
const maxRanks = 64

// An Entry is an epoch that has ended, or a Join that was given up.
type Entry struct {
	Token        wire.Token // 0 if it never joined
	Job, Tenant  string
	Size         int
	Began, Ended packet.Time
	Why          Why
	Resumed      bool             // ranks went on in another epoch
	Blame        faulttol.Verdict // of no kind
	Worth        wire.Worth
	Reporters    int // ranks that Worth is of
}

// History has the latest Entries.
type History struct {
	Counts map[Why]uint64 // since the start

	failures, others shelf
	farewells        map[wire.Token]*farewell // of the jobs in the switch's table
}

// New returns an empty History.
func New() *History {
	return &History{Counts: map[Why]uint64{}, failures: shelf{room: 384}, others: shelf{room: 128}, farewells: map[wire.Token]*farewell{}}
}

// Entries lists them, newest first.
func (h *History) Entries() []*Entry {
	all := slices.Concat(h.failures.entries, h.others.entries)
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b *Entry) int { return cmp.Compare(b.Ended, a.Ended) })
	return all
}

// Broken reports whether a job of the table has failed.
func (h *History) Broken(j *job.Job) bool {
	f := h.farewells[j.Token]
	return f != nil && f.cause != 0
}

// put replaces any entry of the same epoch. Programs that exit without Close may be as many as healthy jobs,
// so a job that has vanished counts among those unless it has a culprit.
func (h *History) put(e *Entry) {
	h.remove(e.Token)
	e.Blame.Ranks = slices.Clone(e.Blame.Ranks[:min(len(e.Blame.Ranks), maxRanks)])
	if e.Why.Failed() && (e.Why != Vanished || e.Blame.Culprit != "") {
		h.failures.add(e)
	} else {
		h.others.add(e)
	}
}

func (h *History) remove(token wire.Token) {
	if token != 0 {
		h.failures.remove(token)
		h.others.remove(token)
	}
}

// Heard takes in a Farewell of a job, and reports whether it is news of a failure. A job that has failed is
// entered at once, since its ranks may take long to leave.
func (h *History) Heard(now packet.Time, j *job.Job, m *wire.Farewell) (news bool) {
	f := h.farewells[j.Token]
	if f == nil {
		f = new(farewell)
		h.farewells[j.Token] = f
	}
	news = f.learn(now, m) && f.cause != 0
	if news {
		h.put(f.entry(j))
	}
	return news
}

// Returned is for a job that has got its first rank here. One that this switch had lost sight of has not ended after all.
func (h *History) Returned(j *job.Job) {
	given := func(e *Entry) bool { return e.Token == j.Token && (e.Why == Vanished || e.Why == LeftSwitch) }
	h.failures.entries = slices.DeleteFunc(h.failures.entries, given)
	h.others.entries = slices.DeleteFunc(h.others.entries, given)
}

// Gone enters a job that is leaving the table, and returns its Entry. That is nil for one that only passed through,
// and was not heard to fail. Verdicts returns those that stood at a recent time.
func (h *History) Gone(now packet.Time, j *job.Job, verdicts func(at packet.Time) []faulttol.Verdict) *Entry {
	f := h.farewells[j.Token]
	delete(h.farewells, j.Token)
	var e *Entry
	switch earlier := slices.IndexFunc(h.failures.entries, func(e *Entry) bool { return e.Token == j.Token }); {
	case earlier >= 0 && (f == nil || f.cause == 0): // a straggler has brought a job back that had failed
		return h.failures.entries[earlier]
	case f != nil:
		e = f.entry(j)
	case j.Local():
		e = unannounced(now, j, verdicts)
	default:
		return nil
	}
	h.Counts[e.Why]++
	h.put(e)
	return e
}
