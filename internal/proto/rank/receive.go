package rank

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// receive hands a packet of this epoch to the part that it is for.
func (g *Group) receive(now packet.Time, from packet.Path, kind wire.Kind, sender wire.Sender, datagram []byte) error {
	h, u := g.hopOf(from.Remote, sender)
	if h == nil {
		g.node.stats.Drops[packet.Unknown]++
		return nil
	}
	if kind <= wire.KindAck || kind == wire.KindSegment || kind == wire.KindNumbering || kind == wire.KindPiece {
		h.CountDatagrams(1, len(datagram))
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
	case kind == wire.KindSegment:
		return g.receiveSegment(now, h, from.Marked, datagram)
	case kind == wire.KindAck:
		var ack wire.Ack
		err = ack.Parse(datagram)
		if err == nil && h.Acknowledged(now, &ack) && u != nil {
			u.Heard(now)
		}
		return err
	case kind == wire.KindNumbering:
		if err = g.numbering.Parse(datagram); err == nil {
			h.Numbering(now, &g.numbering)
		}
		return err
	}
	m, err := wire.ParseControl(datagram)
	switch {
	case err != nil:
		return err
	case u != nil:
		return g.receiveFromSwitch(now, u, m)
	}
	return g.receiveFromRank(now, from, sender.Rank, m)
}

// hopOf returns the hop that a packet claims to have come over, if there is one, and its uplink if that is to a switch.
func (g *Group) hopOf(from netip.AddrPort, sender wire.Sender) (*hop.Hop, *steer.Uplink) {
	if sender.Switch {
		if u := g.uplinks.Session(g.uplinks.Origin(from, sender.Rank), sender.Shard); u != nil {
			return u.Hop, u
		}
	} else if int(sender.Rank) < g.Size() && sender.Rank != g.self.Rank {
		return g.peers.At(sender.Rank).Hop, nil
	}
	return nil, nil
}

func (g *Group) receiveData(now packet.Time, h *hop.Hop, marked bool, datagram []byte) error {
	d := &g.data.Data
	if err := g.data.Parse(datagram); err != nil {
		return err
	}
	if marked {
		h.Mark(now, &d.HopHeader)
	}
	switch {
	case !d.Within(g.Size()):
		return wire.ErrMalformed
	case !h.Accept(now, &d.HopHeader):
		return nil
	}
	return g.deliver(now, d)
}

func (g *Group) receiveSegment(now packet.Time, h *hop.Hop, marked bool, datagram []byte) error {
	var s wire.Segment
	if err := s.Parse(datagram); err != nil {
		return err
	}
	content, err := h.Assemble(now, &s, marked, nil, &g.frame)
	if content == nil {
		return err
	}
	defer content.Release()
	if !g.frame.Within(g.Size()) {
		return wire.ErrMalformed
	}
	return g.deliver(now, &g.frame)
}

// deliver takes in a partial or a result that its hop has accepted.
func (g *Group) deliver(now packet.Time, d *wire.Data) error {
	switch {
	case g.view.Broken():
		return nil
	case d.Signature.Collective < wire.Send:
		return g.engine.Receive(now, d)
	}
	g.savings.countDirect(d.Rank, len(d.Payload))
	fault, err := g.engine.Messages.Receive(now, d)
	g.breakFor(now, fault)
	return err
}

func (g *Group) receiveFromRank(now packet.Time, from packet.Path, r wire.Rank, m wire.Message) error {
	switch m := m.(type) {
	case *wire.Probe:
		return g.receiveProbe(now, from, r, m)
	case *wire.Repair:
		g.engine.Repair(now, r, m)
		return nil
	case *wire.Vote:
		return g.receiveVote(now, r, m)
	case *wire.Report:
		if m.From == (wire.Party{Rank: r}) {
			g.Monitor.hear(m)
			return nil
		}
	case *wire.Findings:
		return g.Monitor.post(now, m)
	}
	return wire.ErrMalformed
}

func (g *Group) receiveProbe(now packet.Time, from packet.Path, r wire.Rank, m *wire.Probe) error {
	if m.To != g.self.Rank {
		g.node.stats.Drops[packet.Unknown]++ // another host's private address led here
		return nil
	}
	if m.Fault != nil && !g.view.Plausible(m.Fault) {
		return wire.ErrMalformed
	}
	if m.Reply {
		sized, err := g.peers.At(r).Answered(now, m)
		if err != nil {
			return err
		}
		if sized || g.setup.ranging() {
			g.setup.advance(now)
		}
		g.timeout.Answered(r)
		g.split.PeerAnswered(now, r)
	}
	g.learn(now, r, m)
	if !m.Reply {
		g.peers.At(r).Reply(from, m)
	}
	g.checkLeft(now)
	return nil
}

// learn takes in how a peer stands.
func (g *Group) learn(now packet.Time, r wire.Rank, m *wire.Probe) {
	stopped := g.view.Learn(now, r, m.Status)
	g.engine.Messages.Confirm(now, r, m.Received)
	if m.Fault != nil {
		g.breakFor(now, g.watch.Heard(now, m.Fault))
	}
	if !stopped {
		return
	}
	g.watch.Stopped(r)
	g.breakFor(now, g.watch.Check(now))
	g.checkMessages(now, r)
	if g.regroup != nil {
		g.regroup.Hurry(now)
	}
}

func (g *Group) receiveFromSwitch(now packet.Time, u *steer.Uplink, m wire.Message) error {
	switch m := m.(type) {
	case *wire.Roster:
		news, err := u.Receive(now, m)
		g.followSwitch(now, u, news)
		return err
	case *wire.Report:
		if m.From.Switch != 0 {
			g.Monitor.hear(m)
			return nil
		}
	}
	return wire.ErrMalformed
}

func (g *Group) switchAnswered(now packet.Time, from netip.AddrPort, shard uint8, m wire.Message) {
	if u := g.uplinks.At(from, shard); u != nil {
		g.followSwitch(now, u, u.Answered(now, m))
	}
}

// followSwitch carries an uplink's news to the parts that it concerns.
func (g *Group) followSwitch(now packet.Time, u *steer.Uplink, news steer.News) {
	if news&steer.Polled != 0 {
		g.split.SwitchAnswered(now, u)
	}
	if news&steer.PathChanged != 0 && g.split.Uses(u) {
		g.engine.PathChanged(now)
	}
	if news&steer.LinkLost != 0 && g.split.Uses(u) {
		g.engine.LinkLost(now)
	}
	if news&steer.Changed != 0 {
		g.setup.advance(now)
	}
}
