package rank

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxAnnounced is how many of its oldest Recvs from one rank a receiver announces.
const maxAnnounced = 16

// A mailbox has the Sends to and Recvs from one peer. Each direction numbers them from 0, and ends them in
// order. A receiver announces its buffer, the sender compares signatures and transfers the values, and the
// receiver confirms. So nothing is ever held for a Recv that has not been called.
type mailbox struct {
	peer           wire.Rank
	sends, recvs   packet.Queue[*Operation]
	sent, received wire.Operation               // how many have ended
	begun          int                          // of sends, how many have met their Recv
	announced      int                          // of recvs
	ready          [maxAnnounced]wire.Signature // the peer's Recvs that no Send has met, by number
}

type mail struct {
	mailboxes map[wire.Rank]*mailbox
	waiting   []*mailbox // those with Sends or Recvs
}

func (m *mailbox) idle() bool { return m.sends.Len() == 0 && m.recvs.Len() == 0 }

// stalest returns the first in line that has made no progress for longest.
func (m *mailbox) stalest() *Operation {
	if m.recvs.Len() == 0 || m.sends.Len() > 0 && (*m.sends.At(0)).movedAt < (*m.recvs.At(0)).movedAt {
		return *m.sends.At(0)
	}
	return *m.recvs.At(0)
}

func (g *Group) mailbox(r wire.Rank) *mailbox {
	if g.mailboxes[r] == nil {
		if g.mailboxes == nil {
			g.mailboxes = map[wire.Rank]*mailbox{}
		}
		g.mailboxes[r] = &mailbox{peer: r}
	}
	return g.mailboxes[r]
}

func (g *Group) startMail(now packet.Time, op *Operation) {
	m := g.mailbox(op.Peer)
	if m.idle() {
		g.waiting = append(g.waiting, m)
	}
	if op.movedAt = now; op.Signature.Collective == wire.Send {
		op.number = m.sent + wire.Operation(m.sends.Len())
		m.sends.Push(op)
	} else {
		op.number, op.expecting = m.received+wire.Operation(m.recvs.Len()), len(op.Dst)
		m.recvs.Push(op)
	}
	g.matchMail(now, m)
	g.checkMailDeserted(now, op.Peer)
}

// matchMail announces the Recvs and begins the Sends whose turn has come.
func (g *Group) matchMail(now packet.Time, m *mailbox) {
	for ; m.announced < min(m.recvs.Len(), maxAnnounced); m.announced++ {
		g.signal(wire.KindPartial, m.peer, *m.recvs.At(m.announced))
	}
	for ; m.begun < min(m.sends.Len(), maxAnnounced); m.begun++ {
		op := *m.sends.At(m.begun)
		theirs := m.ready[op.number%maxAnnounced]
		if theirs.Collective == 0 {
			return
		}
		if theirs.Count != op.Signature.Count || theirs.Type != op.Signature.Type {
			fault := g.ownFault(wire.Mismatched)
			fault.Calls = []wire.Call{{Signature: op.Signature, Ranks: []wire.Rank{g.self.Rank}}, {Signature: theirs, Ranks: []wire.Rank{m.peer}}}
			g.breakNow(now, fault)
			return
		}
		m.ready[op.number%maxAnnounced] = wire.Signature{}
		if g.beginTransfer(op, m.peer, op.Src); len(op.Src) == 0 {
			g.signal(wire.KindResult, m.peer, op)
		}
	}
}

// signal sends a message's empty block 0: as a Partial it announces a Recv, and as a Result it confirms
// one, or is the whole of an empty Send.
func (g *Group) signal(kind wire.Kind, to wire.Rank, op *Operation) {
	fragment := g.node.fragments.Copy(&wire.Label{
		Kind: kind, Operation: op.number, Signature: op.Signature, Width: 1, Leader: g.self.Rank, Ranks: wire.Only(to),
	}, nil)
	g.peers[to].hop.Send(fragment)
	fragment.Release()
}

func (g *Group) receiveMail(now packet.Time, d *wire.Data) error {
	if d.Switch {
		return wire.ErrMalformed
	}
	m := g.mailbox(d.Rank)
	switch {
	case d.Signature.Collective == wire.Send:
		return g.deliver(now, m, d)
	case d.Kind == wire.KindResult:
		g.confirm(now, m, d.Operation+1)
	default:
		// An announcement can overtake the confirmation that made room for it.
		g.confirm(now, m, max(d.Operation+1, maxAnnounced)-maxAnnounced)
		if d.Operation < m.sent+wire.Operation(m.begun) || d.Operation >= m.sent+maxAnnounced {
			return wire.ErrMalformed
		}
		m.ready[d.Operation%maxAnnounced] = d.Signature
		g.matchMail(now, m)
	}
	return nil
}

func (g *Group) deliver(now packet.Time, m *mailbox, d *wire.Data) error {
	i := d.Operation - m.received
	if i >= wire.Operation(m.announced) || d.Kind != wire.KindResult {
		return wire.ErrMalformed
	}
	op := *m.recvs.At(int(i))
	if d.Signature.Count != op.Signature.Count || d.Signature.Type != op.Signature.Type {
		return wire.ErrMalformed
	}
	if len(op.Dst) > 0 {
		if err := g.takeTransfer(now, op, op.Dst, d); err != nil {
			return err
		}
	}
	op.exchanging = true
	for m.recvs.Len() > 0 && (*m.recvs.At(0)).exchanging && (*m.recvs.At(0)).expecting == 0 {
		g.signal(wire.KindResult, m.peer, *m.recvs.At(0))
		m.received++
		m.announced--
		g.endMail(now, m, &m.recvs)
	}
	g.matchMail(now, m)
	return nil
}

// confirm ends the Sends that the peer has received, of which there are so many.
func (g *Group) confirm(now packet.Time, m *mailbox, received wire.Operation) {
	for m.sent < received && m.begun > 0 && (*m.sends.At(0)).sending == 0 {
		m.sent++
		m.begun--
		g.endMail(now, m, &m.sends)
	}
}

func (g *Group) endMail(now packet.Time, m *mailbox, queue *packet.Queue[*Operation]) {
	op := queue.Pop()
	if queue.Len() > 0 {
		(*queue.At(0)).movedAt = now
	} else if m.idle() {
		g.waiting = slices.DeleteFunc(g.waiting, func(other *mailbox) bool { return other == m })
	}
	op.Done(nil)
}

// checkMailDeserted breaks the group if a peer that has stopped is waited for. It ended all that it began
// first, and its status came with the count that confirms this rank's Sends.
func (g *Group) checkMailDeserted(now packet.Time, r wire.Rank) {
	switch s, m := g.peers[r].status, g.mailboxes[r]; {
	case m == nil || m.idle() || s.Broken:
	case s.Leaving:
		g.breakNow(now, g.ownFault(wire.Left, r))
	case s.Regrouping:
		g.breakNow(now, g.ownFault(wire.Regrouped, r))
	}
}

// expireMail runs at the failure detector's pace. This process has just not run for the given time.
func (g *Group) expireMail(now, stopped packet.Time) {
	for _, m := range g.waiting {
		for _, queue := range [...]*packet.Queue[*Operation]{&m.sends, &m.recvs} {
			if queue.Len() > 0 {
				op := *queue.At(0)
				op.movedAt = min(now, op.movedAt+stopped)
			}
		}
		if op := m.stalest(); now-op.movedAt >= g.node.Timeout && !g.detector.Suspect(m.peer) {
			fault := g.ownFault(wire.Late, m.peer)
			fault.Calls = []wire.Call{{Signature: op.Signature, Ranks: []wire.Rank{g.self.Rank}}}
			g.breakNow(now, fault)
			return
		}
	}
}

func (g *Group) failMail(err error) {
	for _, m := range g.waiting {
		m.begun, m.announced = 0, 0
		for _, queue := range [...]*packet.Queue[*Operation]{&m.sends, &m.recvs} {
			for queue.Len() > 0 {
				queue.Pop().Done(err)
			}
		}
	}
	g.waiting = nil
}
