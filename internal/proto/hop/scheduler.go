package hop

import (
	"math"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
)

// A scheduler decides which hop sends next. Acknowledgements go first. Then hops take turns, a run each, until none
// can send or the outbox is full.
//
// A policy only narrows the choice: the hops to one machine then have one turn between them, and their egress says
// which takes it, and with how much.
type scheduler struct {
	out    *packet.Outbox
	busy   []*Hop // every hop with something to send, or a timer
	turn   int
	shared sharedSender

	policy   *qos.Policy // or nil
	egresses map[netip.Addr]*egress
	heads    []*Hop // the first member of each egress, during transmit
	common   *Common
	shard    uint8
}

// A turn lets a hop send one run.
type turn struct {
	hop          *Hop   // nil if none may send
	levels       uint16 // the service levels that it may serve, as a mask
	packets      int    // at most
	egressWindow bool   // the egress's congestion window has allowed them, in place of the hop's own
}

func (s *scheduler) wake(h *Hop) {
	if !h.scheduled {
		h.scheduled = true
		s.busy = append(s.busy, h)
	}
}

// transmit reports true if the outbox filled up.
func (s *scheduler) transmit(now packet.Time) (more bool) {
	for _, h := range s.busy {
		h.acknowledge(now)
		if h.backlog.Len() == 0 {
			h.out.Reinject(now)
		}
		if h.port.rails.Validate {
			h.prober.explore(now, h.backlog.Len())
		}
	}
	if s.policy == nil {
		// All results go before any partial: a result frees window at every rank, and a partial only uses it.
		more = s.shared.transmit(now, s.busy) || s.shared.transmitSegments(now, s.busy) ||
			s.rotate(now, s.busy, backlog.Results) || s.rotate(now, s.busy, backlog.Partials)
	} else {
		more = s.rotate(now, s.gather(), backlog.Partials)
		for _, h := range s.heads {
			h.egress.dismiss()
		}
		clear(s.heads)
	}
	if !more {
		s.busy = slices.DeleteFunc(s.busy, func(h *Hop) bool {
			h.scheduled = !idle(h)
			return !h.scheduled
		})
	}
	return more
}

// idle reports whether a hop has nothing to send, and no timer.
func idle(h *Hop) bool {
	return !h.Busy() && h.in.Due() == packet.Never && h.streams.Deadline() == packet.Never
}

// rotate gives out turns until a whole round has been of no use. It reports true if the outbox filled up first.
func (s *scheduler) rotate(now packet.Time, hops []*Hop, lastClass backlog.Class) (more bool) {
	for wasted := 0; wasted < len(hops); s.turn++ {
		if !s.out.Roomy() {
			return true
		}
		wasted++
		if s.serve(now, hops[s.turn%len(hops)], lastClass) {
			wasted = 0
		}
	}
	return false
}

// serve gives a turn to a hop, or under a policy to its egress, and reports whether another may be of use.
func (s *scheduler) serve(now packet.Time, h *Hop, lastClass backlog.Class) (again bool) {
	t := turn{hop: h, levels: backlog.AllLevels, packets: math.MaxInt}
	if s.policy != nil {
		t = h.egress.arbitrate(now)
	}
	h = t.hop
	if h == nil || h.backlog.Len() == 0 && h.out.Lost() == 0 && !h.out.Timer.Due() || !h.hasPath() {
		return false
	}
	if h.out.WantsProbe() {
		h.sendProbe(now)
		return true
	}
	sent := h.sendRun(now, h.backlog.Next(t.levels, lastClass), t.packets, t.egressWindow)
	if s.policy != nil {
		h.egress.endTurn(now, sent)
		return true // if this hop was blocked, another of the egress may not be
	}
	return sent.packets > 0
}

// gather tells each egress which of its hops have data, and returns the first of each.
func (s *scheduler) gather() []*Hop {
	s.heads = s.heads[:0]
	for _, h := range s.busy {
		// A hop with no data may have been closed, and would then never be detached again.
		if h.hasPath() && h.Busy() {
			e := s.attach(h)
			if len(e.members) == 0 {
				s.heads = append(s.heads, h)
			}
			e.members = append(e.members, member{hop: h})
		}
	}
	return s.heads
}

// attach returns the egress that a hop's Path leads to now, and makes the hop one of its users.
func (s *scheduler) attach(h *Hop) *egress {
	addr := h.Path.Remote.Addr()
	e := s.egresses[addr]
	if e == nil {
		e = &egress{policy: s.policy, addr: addr, link: s.common.hold(addr), shard: s.shard}
		s.egresses[addr] = e
	}
	if h.egress != e {
		s.detach(h)
		h.egress, h.out.Link = e, &e.LinkWindows
		e.users++
		e.rate = paceFraction * float64(s.policy.Rate(h.Name, addr.String())) / 8
	}
	return e
}

// detach ends a hop's use of its egress, which may be left over from an earlier policy.
func (s *scheduler) detach(h *Hop) {
	if e := h.egress; e != nil && s.egresses[e.addr] == e {
		e.users--
		if e.users == 0 {
			delete(s.egresses, e.addr)
			s.common.release(e.addr)
		}
	}
	h.egress, h.out.Link = nil, nil
}
