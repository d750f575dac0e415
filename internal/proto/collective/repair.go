package collective

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// The repairer recovers what hops cannot: whatever a switch took in and never passed on.
//
// A rank that gets no results asks each leader for those it lacks. The leader sends the ones that it has, and asks
// back for the partials that it lacks of that rank. Every rank that a leader lacks is itself waiting, so leaders need
// no timer, except on the short path. Answers go directly, where they cannot be lost, and so at most once.
type repairer struct {
	*Config
	timer  repairTimer
	window *window
	sender *sender
	leader *leader
	broken bool // the group is, so partials are of no use any more
}

func (p *repairer) deadline() packet.Time {
	if p.window.stripes.Len() == 0 {
		return packet.Never
	}
	return p.timer.deadline(p.Queue.ProgressAt())
}

func (p *repairer) expire(now packet.Time) {
	if now >= p.deadline() {
		p.timer.expire(p.Queue.ProgressAt())
		p.ask(now)
	}
}

func (p *repairer) ask(now packet.Time) {
	end := min(p.timer.ask(now, p.Queue.ProgressAt()), p.window.started())
	for place := p.window.completed; place < end; place++ {
		switch f := p.window.at(place); {
		case f.missing == 0:
		case f.leader != p.Self.Rank:
			p.Peers.At(f.leader).Request(now, &wire.Repair{Operation: f.op.number, Block: f.first, Datagrams: f.missing})
		case f.reduction.short.out != 0:
			p.askForPromises(now, f)
		}
	}
}

// askForPromises is the leader's request, when the switch's results do not come.
func (p *repairer) askForPromises(now packet.Time, f *inFlight) {
	for r := range p.Others.All() {
		m := &wire.Repair{Partials: true, Operation: f.op.number, Block: f.first}
		for missing := f.missing; missing != 0; {
			if i := pop(&missing); f.reduction.short.awaits(i, r) {
				m.Datagrams |= 1 << i
			}
		}
		if m.Datagrams != 0 {
			p.Peers.At(r).Request(now, m)
		}
	}
}

// serveResults answers a rank that lacks results of a stripe which this one leads.
func (p *repairer) serveResults(now packet.Time, to wire.Rank, m *wire.Repair) {
	lacking := m.Datagrams
	for r := range p.leader.all() {
		if r.number != m.Operation || r.first != m.Block || r.leader != p.Self.Rank {
			continue
		}
		for asked := m.Datagrams & r.all(); asked != 0; {
			i := pop(&asked)
			if r.results[i] != nil || r.every(i, func(block int) bool { return r.ledger.has(block, to) }) && !r.short.awaits(i, to) {
				lacking &^= 1 << i
			}
			p.resendResult(r, i, to)
		}
	}
	if lacking != 0 && !p.broken {
		p.Peers.At(to).Request(now, &wire.Repair{Partials: true, Operation: m.Operation, Block: m.Block, Datagrams: lacking})
	}
}

// servePartials answers a leader: with the results that this rank has from a switch, and otherwise with its values.
func (p *repairer) servePartials(leader wire.Rank, m *wire.Repair) {
	f := p.window.find(p.Queue.find(m.Operation), m.Block, leader)
	if f == nil {
		for r := range p.leader.all() {
			p.serveCopies(r, leader, m)
		}
		return
	}
	p.serveCopies(f.reduction, leader, m)
	if wanted := m.Datagrams & f.missing &^ f.direct; wanted != 0 && f.first == m.Block {
		p.sender.resend(f, wanted)
	}
}

func (p *repairer) serveCopies(r *reduction, leader wire.Rank, m *wire.Repair) {
	if r == nil || r.number != m.Operation || r.leader != leader {
		return
	}
	for asked := m.Datagrams & r.all(); asked != 0; {
		p.resendResult(r, pop(&asked), leader)
	}
}

// resendResult sends a result again, if there is one that may have been lost.
func (p *repairer) resendResult(r *reduction, datagram int, to wire.Rank) {
	if r.results[datagram] != nil && r.direct&(1<<datagram) == 0 && r.firstRepair(datagram, to) {
		p.Counters.Repaired++
		p.Peers.At(to).Hop.Send(r.results[datagram])
	}
}
