package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/wire"
)

const (
	// A rank that lives is heard twice a second, so one that has been silent for headStart longer than others went first.
	headStart = 750 * time.Millisecond
	// One that went silent more than aftermath before them had only lost its way to this switch.
	aftermath = time.Minute
	// A job is forgotten within evictionLag of the last sign of any of its ranks, at whichever switch.
	evictionLag = job.MemberLease + 500*time.Millisecond
)

var whyOf = map[wire.Cause]Why{
	0: Finished, wire.Lost: RankLost, wire.Left: RankLeft, wire.Regrouped: Aborted, wire.Late: Timeout, wire.Mismatched: UnlikeCalls, wire.Aborted: Aborted,
}

// A farewell is the most telling of those that a job's ranks have sent.
type farewell struct {
	at          packet.Time
	job, tenant string
	cause       wire.Cause
	resumed     bool
	blame       faulttol.Verdict
	blamed      int // ranks, of which blame has only the first
}

// learn reports whether anything has changed.
func (f *farewell) learn(now packet.Time, m *wire.Farewell) (changed bool) {
	changed = m.Resumed && !f.resumed
	f.resumed = f.resumed || m.Resumed
	if f.cause == 0 {
		f.at = now
	}
	if !f.yieldsTo(m) {
		return changed
	}
	f.job, f.tenant = m.Name, m.Tenant
	f.cause, f.blamed = m.Cause, len(m.Ranks)
	f.blame = faulttol.Verdict{Culprit: m.Culprit, Evidence: m.Evidence, Nodes: m.Nodes}
	for _, r := range m.Ranks[:min(len(m.Ranks), maxRanks)] {
		f.blame.Ranks = append(f.blame.Ranks, int(r))
	}
	return true
}

// yieldsTo lets the first failure stand, with two exceptions. A lost rank explains why others gave up. And a rank
// that is cut off has lost all the others, who have lost only that one.
func (f *farewell) yieldsTo(m *wire.Farewell) bool {
	switch f.cause {
	case 0:
		return m.Cause != 0 || f.blamed == 0
	case wire.Left, wire.Aborted:
		return m.Cause == wire.Lost
	case wire.Lost:
		return m.Cause == wire.Lost && len(m.Ranks) < f.blamed
	}
	return false
}

func newEntry(j *job.Job, why Why, ended packet.Time) *Entry {
	e := &Entry{Token: j.Token, Job: j.Name, Tenant: j.Credential.Tenant, Size: j.Size, Began: min(j.Began, ended), Ended: ended, Why: why}
	e.Worth, e.Reporters = j.Worth()
	e.Worth.Rate = 0
	return e
}

func (f *farewell) entry(j *job.Job) *Entry {
	e := newEntry(j, whyOf[f.cause], f.at)
	e.Job, e.Tenant = cmp.Or(e.Job, f.job), cmp.Or(e.Tenant, f.tenant)
	e.Resumed = f.resumed
	// Silence at this switch alone may be a lost Farewell, and silence towards other ranks alone a pause.
	confirms := func(d job.Departure) bool { return d.Silent && slices.Contains(f.blame.Ranks, int(d.Rank)) }
	switch {
	case f.cause != 0:
		e.Blame = f.blame
	case slices.ContainsFunc(j.Departures(), confirms):
		e.Why, e.Blame = Vanished, f.blame
	case f.resumed:
		e.Why = Regrouped
	}
	return e
}

// unannounced is for a job of which no rank has said farewell: all were killed, or have gone on without this switch.
func unannounced(now packet.Time, j *job.Job, verdicts func(at packet.Time) []faulttol.Verdict) *Entry {
	last := now - evictionLag
	departures := j.Departures()
	for _, d := range departures {
		last = max(last, d.HeardAt)
	}
	silent := slices.DeleteFunc(departures, func(d job.Departure) bool { return !d.Silent || last-d.HeardAt > aftermath })
	if len(silent) == 0 {
		e := newEntry(j, LeftSwitch, last)
		e.Blame.Evidence = "its ranks stopped using this switch, and may have gone on"
		return e
	}
	e := newEntry(j, Vanished, last)
	e.Blame.Evidence = "its ranks went silent without Close: they exited or were killed together, or this switch is cut off"
	if standing := verdicts(last); len(standing) > 0 && standing[0].Kind.Stops() {
		e.Blame = standing[0]
		e.Blame.Kind, e.Blame.Evidence = "", fmt.Sprintf("the job was ended while it hung (%s): %s", standing[0].Kind, standing[0].Evidence)
	} else if v, ok := firstToGo(silent, last); ok && 2*len(v.Ranks) <= j.Size {
		e.Blame = v
	}
	return e
}

// firstToGo blames the ranks that went silent together, and well before the job's last sign of life.
func firstToGo(silent []job.Departure, last packet.Time) (faulttol.Verdict, bool) {
	first := slices.MinFunc(silent, func(a, b job.Departure) int { return cmp.Compare(a.HeardAt, b.HeardAt) }).HeardAt
	var ranks []wire.Rank
	names := map[wire.Rank]string{}
	for _, d := range silent {
		if d.HeardAt-first < headStart && last-d.HeardAt >= headStart {
			ranks, names[d.Rank] = append(ranks, d.Rank), d.Name
		}
	}
	if len(ranks) == 0 {
		return faulttol.Verdict{}, false
	}
	evidence := fmt.Sprintf("it went silent %v before the last of the others, and none called Close", (last - first).Round(100*time.Millisecond))
	return diagnosis.Blame(ranks, func(r wire.Rank) string { return names[r] }, evidence), true
}
