package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

const (
	// A rank's first Wait comes after a second in Join, and the next each half second.
	firstWait = time.Second
	waitLease = 3 * time.Second
	// The word of a rank that has been silent for so long gives way to any other's.
	staleWord = 1200 * time.Millisecond

	maxJoining, maxJoiningOfTenant = 512, 128
)

// A Joining is a job whose ranks wait in Join.
type Joining struct {
	Job, Tenant string
	Node        string // of the rank whose word this is
	Size        int
	Began       packet.Time
	Blame       faulttol.Verdict // on the ranks that it lacks

	speaker wire.Nonce
	rank    wire.Rank
	heardAt packet.Time // from the speaker
}

type jobName struct{ tenant, job string }

// A Lobby has the jobs that are joining. It enters those that give up in a History.
type Lobby struct {
	history *History
	joining map[jobName]*Joining
	held    map[string]int // by tenant
	sweepAt packet.Time
}

// NewLobby returns an empty Lobby.
func NewLobby(h *History) *Lobby {
	return &Lobby{history: h, joining: map[jobName]*Joining{}, held: map[string]int{}}
}

// Heard takes in a Wait. The lowest rank speaks for its job, since rank 0 knows best who has come.
func (l *Lobby) Heard(now packet.Time, tenant string, from wire.Nonce, w *wire.Wait) {
	if w.Over {
		l.Joined(tenant, w.Job, from)
		return
	}
	name := jobName{tenant, w.Job}
	j := l.joining[name]
	switch {
	case j == nil && (len(l.joining) >= maxJoining || l.held[tenant] >= maxJoiningOfTenant):
		return
	case j == nil:
		j = &Joining{Job: w.Job, Tenant: tenant, Began: now - firstWait}
		l.joining[name] = j
		l.held[tenant]++
	case from != j.speaker && w.Rank >= j.rank && now-j.heardAt < staleWord:
		return
	}
	j.speaker, j.rank, j.heardAt = from, w.Rank, now
	j.Node, j.Size = w.Node, w.Size
	j.Blame = faulttol.Verdict{Evidence: w.Words}
	if len(w.Missing) > 0 {
		j.Blame.Culprit = ranklist.Format(w.Missing)
	}
	for _, r := range w.Missing[:min(len(w.Missing), maxRanks)] {
		j.Blame.Ranks = append(j.Blame.Ranks, int(r))
	}
}

// Joined is for a process that has got past the waiting.
func (l *Lobby) Joined(tenant, job string, process wire.Nonce) {
	if j := l.joining[jobName{tenant, job}]; j != nil && j.speaker == process {
		l.remove(j)
	}
}

func (l *Lobby) remove(j *Joining) {
	delete(l.joining, jobName{j.Tenant, j.Job})
	l.held[j.Tenant]--
	if l.held[j.Tenant] == 0 {
		delete(l.held, j.Tenant)
	}
}

// Joining lists the jobs, longest waiting first.
func (l *Lobby) Joining() []*Joining {
	return slices.SortedFunc(maps.Values(l.joining), func(a, b *Joining) int {
		return cmp.Or(cmp.Compare(a.Began, b.Began), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Job, b.Job))
	})
}

// Expire ends the jobs whose ranks have all stopped waiting.
func (l *Lobby) Expire(now packet.Time) {
	if now < l.Deadline() {
		return
	}
	l.sweepAt = now + waitLease/4
	for _, j := range l.Joining() {
		if now-j.heardAt > waitLease {
			l.remove(j)
			l.history.Counts[NeverJoined]++
			l.history.put(&Entry{Job: j.Job, Tenant: j.Tenant, Size: j.Size, Began: j.Began, Ended: j.heardAt, Why: NeverJoined, Blame: j.Blame})
		}
	}
}

// Deadline is when Expire is next wanted.
func (l *Lobby) Deadline() packet.Time {
	if len(l.joining) == 0 {
		return packet.Never
	}
	return l.sweepAt
}
