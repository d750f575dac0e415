package relay

import (
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const cachedPlans = 256 // as many as there are stripes in a window

// A plan says whom to wait for, on the way to a leader that is attached elsewhere.
type plan struct {
	operation wire.Operation
	leader    wire.Rank
	made      bool
	crossing  expectation // the ranks whose default path crosses this switch
	possible  expectation // those for which any shortest path does
	remote    bool        // some of crossing come by way of other switches, which may send them another way
}

type expectation struct {
	ranks wire.RankSet
	count int
}

func (e *expectation) add(h *home) {
	if e.ranks.Add(&h.ranks) {
		e.count += h.count
	}
}

func (e *expectation) covers(ranks *wire.RankSet) bool { return e.ranks.Shared(ranks) == ranks.Len() }

// keyOf picks a packet's default path. Consecutive stripes have consecutive leaders, and so take turns.
// Each job starts its turn somewhere else, or jobs in step would all want the same link at once.
func (j *job) keyOf(l *wire.Label) uint64 {
	return uint64(uint32(j.token)) + uint64(l.Operation) + uint64(l.Leader)
}

func (s *Switch) planFor(j *job, l *wire.Label, to *home) *plan {
	if j.plans == nil && s.caches.resize(&j.planClaim, plansBytes) {
		j.plans = new([cachedPlans]plan)
	}
	p := &j.lastPlan
	if j.plans != nil {
		p = &j.plans[j.keyOf(l)%cachedPlans]
	}
	if p.made && p.operation == l.Operation && p.leader == l.Leader {
		return p
	}
	*p = plan{operation: l.Operation, leader: l.Leader, made: true}
	for i := range j.homes {
		h := &j.homes[i]
		if !s.graph.Between(h.node, s.node, to.node) {
			continue
		}
		p.possible.add(h)
		if s.graph.Crosses(h.node, s.node, to.node, j.keyOf(l)) {
			p.crossing.add(h)
			p.remote = p.remote || h.way != nil
		}
	}
	return p
}

// deaf is a timer that learns nothing.
type deaf struct{ *congestion.FlushTimer }

func (deaf) Observe(packet.Time) {}

// merge takes in a partial.
func (s *Switch) merge(j *job, d *wire.Data) {
	l, payload, blocks := &d.Label, d.Payload, uint64(1)
	if first, rest := l.Cut(payload); len(rest) > 0 {
		blocks = uint64((len(payload) + len(first) - 1) / len(first))
	}
	s.stats.Partials += blocks
	j.partials += blocks
	to := j.home(l.Leader)
	if to == nil {
		s.stats.Drops[packet.Unreachable] += blocks
		return
	}
	if to.way == nil { // every path to the leader ends here
		expected := j.served - 1 - int(l.Bypass)
		if l.Short {
			expected = j.served
		}
		s.slots.Add(s.now, j.token, l, payload, expected)
		return
	}
	switch p := s.planFor(j, l, to); {
	case p.crossing.covers(&l.Ranks) && (s.Static || !p.remote):
		s.slots.Add(s.now, j.token, l, payload, p.crossing.count)
	case p.crossing.covers(&l.Ranks):
		s.slots.AddBriefly(s.now, j.token, l, payload, p.crossing.count, &s.flush)
	case p.possible.covers(&l.Ranks): // it was diverted, and what diverted it may have diverted others
		s.slots.AddBriefly(s.now, j.token, l, payload, p.possible.count, deaf{&s.flush})
	default:
		s.slots.Pass(j.token, l, payload)
	}
}

// forward sends what the slots give up on towards its leader.
func (s *Switch) forward(token wire.Token, l *wire.Label, payload []byte) {
	s.stats.Forwarded++
	j, arrival := s.jobs[token], s.trip
	j.forwarded++
	if arrival.job != j { // the packet in hand has evicted this sum, which has come no part of its way
		s.trip = freshTrip
	}
	if l.Short && l.Ranks.Len() == j.size && (l.Wide || len(payload) == 0) {
		s.trip = freshTrip
		s.finish(j, l, payload)
	} else {
		f := s.fragments.Copy(l, payload)
		s.sendUp(j, f)
		f.Release()
	}
	s.trip = arrival
}

// finish makes the result of a sum that has every rank, and spares it the way to the leader and back.
func (s *Switch) finish(j *job, l *wire.Label, sum []byte) {
	sig := l.Signature
	f := s.fragments.Get(l, len(sum)/sig.WideSize()*sig.Type.Size())
	if f.Kind, f.Wide, f.Bypass = wire.KindResult, false, 0; len(sum) > 0 {
		s.kernels.Of(sig).Finish(f.Payload, sum, j.size)
	}
	s.stats.Results++
	s.stats.Finished++
	s.sendDown(j, f)
	f.Release()
}

// sendUp may change f, which no hop may have waiting.
func (s *Switch) sendUp(j *job, f *packet.Fragment) {
	switch to, m := j.home(f.Leader), j.member(f.Leader); {
	case m != nil:
		s.queue(m.hop, j, f)
	case to == nil || to.way == nil || f.Ranks.Has(f.Leader): // a link may deliver twice, and a leader's values must exist once
		s.stats.Drops[packet.Unreachable]++
	default:
		if l := s.choose(to.way, j.keyOf(&f.Label)); l != nil {
			s.carry(l, j, f, to.way.distance)
		}
	}
}
