package relay

import (
	"iter"

	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// The most heap that each thing takes, with what a Status makes of it.
const (
	jobBytes        = 6 << 10
	rankBytes       = 64 // for each rank of a job, attached or not
	memberBytes     = 4 << 10
	sealBytes       = 2 << 10
	recordBytes     = 768
	owedBytes       = 96 // for each record and link
	connectionBytes = 4 << 10
	plansBytes      = 64 << 10
	reportBytes     = 4 << 10
	entryBytes      = 400
)

// memory keeps all that a shard holds for its traffic within Config.Memory and the floors.
type memory struct {
	allowances
	buffer                                   buffer
	recordClaim, connectionClaim, entryClaim int64
}

func (s *Switch) openMemory() {
	s.allowances = newAllowances(s.budget, s.Memory)
	s.buffer = buffer{allowance: &s.packets, pool: &s.fragments, jobs: s.sortedJobs, shed: s.shed}
	s.slots = aggregator.New(aggregator.Config{
		Memory: s.Memory, Mapped: &s.budget.slots, Others: &s.budget.heap, Track: s.fitEntries, Scalar: s.Scalar, Emit: s.forward,
	})
}

func (s *Switch) fitEntries(n int) bool { return s.caches.resize(&s.entryClaim, int64(n)*entryBytes) }

func (s *Switch) fitRecords(n int) bool {
	return s.sessions.resize(&s.recordClaim, int64(n*(recordBytes+owedBytes*len(s.links))))
}

// FitConnections reports whether there is memory for so many TCP connections in all, and if so sets it aside.
func (s *Switch) FitConnections(n int) bool {
	return s.sessions.resize(&s.connectionClaim, int64(n)*connectionBytes)
}

func (s *Switch) fitJob(j *job, members int) bool {
	each := memberBytes
	if s.Encrypt {
		each += sealBytes
	}
	return s.sessions.resize(&j.sessionClaim, int64(jobBytes+rankBytes*j.size+each*members))
}

// forget lets go of all that is kept for a job which has gone.
func (s *Switch) forget(j *job) {
	s.shed(j)
	s.sessions.resize(&j.sessionClaim, 0)
	s.caches.resize(&j.planClaim, 0)
	s.caches.resize(&j.reportClaim, 0)
	delete(s.jobs, j.token)
}

// shed drops what a job has waiting.
func (s *Switch) shed(j *job) {
	before := s.fragments.Held()
	for _, l := range s.links {
		l.hop.Forget(j.token)
	}
	for _, m := range j.members {
		if m != nil {
			m.hop.Recall(false, func(*packet.Fragment) {})
		}
	}
	if len(j.homes) > 0 {
		s.stats.Drops[packet.Overflow] += uint64(before - s.fragments.Held())
	}
}

func (s *Switch) outOfMemory() *wire.Refusal {
	s.stats.Refused++
	return &wire.Refusal{Reason: "it has no memory for another rank (--memory); it will be asked again"}
}

func (s *Switch) hops() iter.Seq[*hop.Hop] {
	return func(yield func(*hop.Hop) bool) {
		for _, l := range s.links {
			if !yield(l.hop) {
				return
			}
		}
		for _, j := range s.jobs {
			for _, m := range j.members {
				if m != nil && !yield(m.hop) {
					return
				}
			}
		}
	}
}

// trimHops shrinks the hops' queues once their empty places add up.
func (s *Switch) trimHops() {
	spare := 0
	for h := range s.hops() {
		spare += h.Spare()
	}
	if int64(spare) > s.packets.size()/16 {
		for h := range s.hops() {
			h.Trim()
		}
	}
}

// settleMemory gives back what has not been needed for a while.
func (s *Switch) settleMemory() {
	repay := s.settle(s.now, s.fragments.Booked())
	if repay == nil {
		return
	}
	s.fragments.Trim()
	if s.Collect == nil {
		repay()
	} else {
		s.Collect(repay)
	}
}
