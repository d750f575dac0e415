package hop

import (
	"math"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/egress"
	"github.com/braid-collectives/braid/internal/proto/packet"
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

	egresses egress.Table
	heads    []*Hop // the first member of each egress, during transmit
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
	if !s.egresses.Governed() {
		// All results go before any partial: a result frees window at every rank, and a partial only uses it.
		more = s.shared.transmit(now, s.busy) || s.shared.transmitSegments(now, s.busy) ||
			s.rotate(now, s.busy, backlog.Results) || s.rotate(now, s.busy, backlog.Partials)
	} else {
		more = s.rotate(now, s.gather(), backlog.Partials)
		for _, h := range s.heads {
			h.egress.Dismiss()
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
	t := egress.Turn{Levels: backlog.AllLevels, Packets: math.MaxInt}
	governed := s.egresses.Governed()
	if governed {
		var ok bool
		t, ok = h.egress.Arbitrate(now)
		if !ok {
			return false
		}
		h = s.busy[t.ID]
	}
	if h.backlog.Len() == 0 && h.out.Lost() == 0 && !h.out.Timer.Due() || !h.hasPath() {
		return false
	}
	if h.out.WantsProbe() {
		h.sendProbe(now)
		return true
	}
	sent := h.sendRun(now, h.backlog.Next(t.Levels, lastClass), t.Packets, t.Windowed)
	if governed {
		h.egress.EndTurn(now, sent.packets, sent.bytes)
		return true // if this hop was blocked, another of the egress may not be
	}
	return sent.packets > 0
}

// gather tells each egress which of its hops have data, and returns the first of each.
func (s *scheduler) gather() []*Hop {
	s.heads = s.heads[:0]
	for i, h := range s.busy {
		// A hop with no data may have been closed, and would then never be detached again.
		if !h.hasPath() || !h.Busy() {
			continue
		}
		h.egress = s.egresses.Attach(h.egress, h.Path.Remote.Addr(), h.Name)
		h.out.Link = &h.egress.LinkWindows
		first := h.egress.Enlist(egress.Member{ID: i, Backlog: &h.backlog, Sender: &h.out, Datagram: h.Datagram, Level: &h.level})
		if first {
			s.heads = append(s.heads, h)
		}
	}
	return s.heads
}

// detach ends a hop's use of its egress.
func (s *scheduler) detach(h *Hop) {
	s.egresses.Detach(h.egress)
	h.egress, h.out.Link = nil, nil
}
