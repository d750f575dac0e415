package rank

import (
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// Origin says how a Group came from the one before. It is zero for a Node's first.
type Origin struct {
	Ranks      []int  // each rank's number there; -1 for a newcomer
	Incomplete uint64 // the first of the user's operations there that some survivor had not completed
}

// Group is one rank's state in one epoch.
type Group struct {
	Origin Origin

	node     *Node
	table    *join.Table
	self     wire.Sender
	size     int
	others   wire.RankSet
	peers    []peer // by rank; this rank's own is unused
	uplinks  []*uplink
	attempts uint32 // sessions asked of switches
	status   wire.Status

	setup
	sender
	lender
	sharing
	leader
	delegate
	mail
	repairer
	prober
	health
	journal
	diagnosing
	regrouping *regrouping
	agreement  *member.Agreement
	leaving    *leaving
}

func newGroup(now packet.Time, n *Node, table *join.Table) *Group {
	self, _ := table.Find(n.Card.Nonce)
	g := &Group{node: n, table: table, size: len(table.Cards), self: wire.Sender{Token: n.Key.Token(table.Epoch), Rank: self}}
	only := wire.Only(self)
	g.others = wire.Everyone(g.size)
	g.others.Remove(&only)
	g.peers = make([]peer, g.size)
	for r := range g.peers {
		g.peers[r].rails = join.Rails(&n.Card, &table.Cards[r])
		g.peers[r].sizer = newSizer(g.peers[r].rails)
		g.peers[r].hop = n.port.Open(hop.Config{Self: g.self, Size: g.size, Datagram: wire.MinDatagram, ToRank: true, Rank: wire.Rank(r)})
		if a, b := uint64(self), uint64(r); n.Encrypt {
			g.peers[r].hop.Seal = seal.New(n.Key, seal.Ranks, a < b, uint64(table.Epoch), min(a, b), max(a, b))
		}
	}
	for _, known := range n.switches {
		g.uplinks = append(g.uplinks, newUplink(now, g, known))
	}
	g.judgeAt, g.reportAt, g.tiers = packet.Never, packet.Never, newTiers(table.Cards)
	g.health = newHealth(now, g)
	g.agreement = member.NewAgreement(self, g.size, func(to wire.Rank, v *wire.Vote) { g.tell(to, v) })
	g.hurry(now)
	g.startEngine()
	g.beginSetup(now)
	return g
}

// Rank is this process's number in the group.
func (g *Group) Rank() int { return int(g.self.Rank) }

// Size is the number of ranks.
func (g *Group) Size() int { return g.size }

// Epoch names the group.
func (g *Group) Epoch() wire.Epoch { return g.table.Epoch }

// send sends a control packet to the far end of a hop.
func (g *Group) send(h *hop.Hop, to packet.Path, m wire.Message) {
	g.node.port.Control(h.Seal, to, wire.AppendControl(g.node.out.Tail(), h.Self, m))
}

func (g *Group) receive(now packet.Time, from packet.Path, kind wire.Kind, sender wire.Sender, datagram []byte) error {
	var h *hop.Hop
	var u *uplink
	if !sender.Switch && int(sender.Rank) < g.size && sender.Rank != g.self.Rank {
		h = g.peers[sender.Rank].hop
	} else if u = g.sessionAt(from.Remote, sender.Shard); u != nil && sender.Switch {
		h = u.hop
	}
	if h == nil {
		g.node.stats.Drops[packet.Stranger]++
		return nil
	}
	datagram, err := h.Open(datagram)
	if err == nil && hop.Absorbs(kind) {
		kind, datagram, err = h.Absorb(now, kind, datagram)
	}
	switch {
	case err != nil || datagram == nil:
		return err
	case kind == wire.KindPartial || kind == wire.KindResult:
		return g.receiveData(now, h, from.Marked, datagram)
	case kind == wire.KindAck:
		var ack wire.Ack
		err = ack.Parse(datagram)
		if err == nil && h.Acknowledged(now, &ack) && u != nil {
			u.alive(now)
		}
		return err
	case kind == wire.KindNumbering:
		if err = g.node.numbering.Parse(datagram); err == nil {
			h.Numbering(now, &g.node.numbering)
		}
		return err
	}
	m, err := wire.ParseControl(datagram)
	if err != nil {
		return err
	}
	if report, ok := m.(*wire.Report); ok && u != nil && report.From.Switch != 0 {
		g.reported(report)
		return nil
	}
	if u != nil {
		return u.receive(now, m)
	}
	return g.receiveControl(now, from, sender.Rank, m)
}

func (g *Group) receiveData(now packet.Time, h *hop.Hop, marked bool, datagram []byte) error {
	d := &g.node.data.Data
	if err := g.node.data.Parse(datagram); err != nil {
		return err
	}
	if marked {
		h.Mark(now, &d.HopHeader)
	}
	switch {
	case !d.Within(g.size):
		return wire.ErrMalformed
	case !h.Accept(now, &d.HopHeader) || g.status.Broken:
		return nil
	case d.Signature.Collective >= wire.Send:
		return g.receiveMail(now, d)
	case d.Kind == wire.KindResult && d.Signature.Pairwise() && d.Block > 0:
		return g.collectExchange(now, d)
	case d.Kind == wire.KindResult:
		return g.collect(now, d)
	case d.Leader != g.self.Rank:
		return g.relayPartial(now, d)
	}
	return g.lead(now, d)
}

func (g *Group) receiveControl(now packet.Time, from packet.Path, r wire.Rank, m wire.Message) error {
	switch m := m.(type) {
	case *wire.Probe:
		return g.probed(now, from, r, m)
	case *wire.Repair:
		g.repair(now, r, m)
	case *wire.Vote:
		return g.voted(now, r, m)
	case *wire.Report:
		if m.From != (wire.Party{Rank: r}) {
			return wire.ErrMalformed
		}
		g.reported(m)
	case *wire.Findings:
		g.found(now, m)
	default:
		return wire.ErrMalformed
	}
	return nil
}

// stripesPerTurn bounds the work of one Transmit, so that a large operation cannot keep probes unanswered.
const stripesPerTurn = 32

func (g *Group) transmit(now packet.Time) (more bool) {
	if g.sweep(now) {
		return true
	}
	for budget := stripesPerTurn; budget > 0; {
		before := budget
		for budget > 0 && g.openStripe(now) {
			budget--
		}
		for budget > 0 && g.feedTransfer(now) {
			budget--
		}
		sent := g.node.port.Sent
		if g.node.port.Transmit(now) {
			return true
		}
		if budget == before && sent == g.node.port.Sent {
			return false
		}
	}
	return true
}

func (g *Group) expire(now packet.Time) {
	for _, u := range g.uplinks {
		u.expire(now)
		for _, shard := range u.further {
			shard.expire(now)
		}
	}
	g.expireSetup(now)
	g.expireDelegate(now)
	g.expireRepair(now)
	g.expireVerdict(now)
	g.expireHealth(now)
	g.expireProbes(now)
	g.expireDiagnosis(now)
	g.expireLeave(now)
	g.expireRegroup(now) // last, because it may retire g
}

func (g *Group) deadline() packet.Time {
	deadline := min(g.setupDeadline(), g.repairDeadline(), g.delegateDeadline(), g.judgeAt, g.healthDeadline(), g.probeDeadline(), g.reportAt)
	for _, u := range g.uplinks {
		deadline = min(deadline, u.deadline())
		for _, shard := range u.further {
			deadline = min(deadline, shard.deadline())
		}
	}
	if g.regrouping != nil {
		deadline = min(deadline, g.regrouping.stepAt)
	}
	if g.leaving != nil {
		deadline = min(deadline, g.leaving.checkAt)
	}
	return deadline
}

// release ends the epoch, and lets go of all that it holds.
func (g *Group) release() {
	g.failOperations(ErrClosed)
	g.releaseEngine()
	for g.kept.Len() > 0 {
		g.recycle(g.kept.Pop())
	}
	for r := range g.peers {
		g.peers[r].hop.Close()
	}
	for _, u := range g.uplinks {
		u.detach()
	}
}
