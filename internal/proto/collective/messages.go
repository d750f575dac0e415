package collective

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// maxAnnounced is how many of its oldest Recvs from one rank a receiver announces.
const maxAnnounced = 16

// A channel has the Sends to and Recvs from one peer. Each direction numbers them from 0, and ends them in order.
type channel struct {
	peer           wire.Rank
	sends, recvs   packet.Queue[*Operation]
	sent, received wire.Operation               // how many have ended
	begun          int                          // of sends, how many have met their Recv
	announced      int                          // of recvs
	ready          [maxAnnounced]wire.Signature // the peer's Recvs that no Send has met, by number
}

func (c *channel) idle() bool { return c.sends.Len() == 0 && c.recvs.Len() == 0 }

// Messages performs Sends and Recvs. A receiver announces its buffer, the sender compares signatures and transfers the
// values, and the receiver confirms. So nothing is ever held for a Recv that has not been called.
//
// Its methods return the fault that is to break the group, if they find one.
type Messages struct {
	cfg       *Config
	transfers *transfers
	channels  map[wire.Rank]*channel
	waiting   []*channel // those with Sends or Recvs
}

func (m *Messages) channel(r wire.Rank) *channel {
	if m.channels[r] == nil {
		m.channels[r] = &channel{peer: r}
	}
	return m.channels[r]
}

// Busy reports whether any are in flight.
func (m *Messages) Busy() bool { return len(m.waiting) > 0 }

// Awaits reports whether any are in flight with a rank.
func (m *Messages) Awaits(r wire.Rank) bool { return m.channels[r] != nil && !m.channels[r].idle() }

// Received is how many of a rank's Sends have arrived.
func (m *Messages) Received(r wire.Rank) wire.Operation {
	if c := m.channels[r]; c != nil {
		return c.received
	}
	return 0
}

// Start begins a Send or a Recv.
func (m *Messages) Start(now packet.Time, op *Operation) *wire.Fault {
	c := m.channel(op.Peer)
	if c.idle() {
		m.waiting = append(m.waiting, c)
	}
	op.progress = progress{startedAt: now, movedAt: now}
	if op.Signature.Collective == wire.Send {
		op.number = c.sent + wire.Operation(c.sends.Len())
		c.sends.Push(op)
	} else {
		op.number, op.expecting = c.received+wire.Operation(c.recvs.Len()), len(op.Dst)
		c.recvs.Push(op)
	}
	return m.match(c)
}

// match announces the Recvs and begins the Sends whose turn has come.
func (m *Messages) match(c *channel) *wire.Fault {
	for ; c.announced < min(c.recvs.Len(), maxAnnounced); c.announced++ {
		m.signal(wire.KindPartial, c.peer, *c.recvs.At(c.announced))
	}
	for ; c.begun < min(c.sends.Len(), maxAnnounced); c.begun++ {
		op := *c.sends.At(c.begun)
		theirs := c.ready[op.number%maxAnnounced]
		if theirs.Collective == 0 {
			return nil
		}
		if theirs.Count != op.Signature.Count || theirs.Type != op.Signature.Type {
			fault := m.fault(wire.Mismatched, op)
			fault.Calls = append(fault.Calls, wire.Call{Signature: theirs, Ranks: []wire.Rank{c.peer}})
			return fault
		}
		c.ready[op.number%maxAnnounced] = wire.Signature{}
		m.transfers.begin(op, c.peer, op.Src)
		if len(op.Src) == 0 {
			m.signal(wire.KindResult, c.peer, op)
		}
	}
	return nil
}

func (m *Messages) fault(cause wire.Cause, op *Operation, ranks ...wire.Rank) *wire.Fault {
	self := m.cfg.Self.Rank
	return &wire.Fault{
		Cause: cause, Origin: self, Operation: m.cfg.Queue.Completed(), Ranks: ranks,
		Calls: []wire.Call{{Signature: op.Signature, Ranks: []wire.Rank{self}}},
	}
}

// signal sends a message's empty block 0: as a Partial it announces a Recv, and as a Result it confirms
// one, or is the whole of an empty Send.
func (m *Messages) signal(kind wire.Kind, to wire.Rank, op *Operation) {
	fragment := m.cfg.Pool.Copy(&wire.Label{
		Kind: kind, Operation: op.number, Signature: op.Signature, Width: 1, Leader: m.cfg.Self.Rank, Ranks: wire.Only(to),
	}, nil)
	m.cfg.Peers.At(to).Hop.Send(fragment)
	fragment.Release()
}

// Receive takes in a data packet of a Send or a Recv.
func (m *Messages) Receive(now packet.Time, d *wire.Data) (*wire.Fault, error) {
	if d.Switch {
		return nil, wire.ErrMalformed
	}
	c := m.channel(d.Rank)
	switch {
	case d.Signature.Collective == wire.Send:
		if err := m.deliver(now, c, d); err != nil {
			return nil, err
		}
	case d.Kind == wire.KindResult:
		m.Confirm(now, d.Rank, d.Operation+1)
		return nil, nil
	default:
		// An announcement can overtake the confirmation that made room for it.
		m.Confirm(now, d.Rank, max(d.Operation+1, maxAnnounced)-maxAnnounced)
		if d.Operation < c.sent+wire.Operation(c.begun) || d.Operation >= c.sent+maxAnnounced {
			return nil, wire.ErrMalformed
		}
		c.ready[d.Operation%maxAnnounced] = d.Signature
	}
	return m.match(c), nil
}

func (m *Messages) deliver(now packet.Time, c *channel, d *wire.Data) error {
	if d.Frame && d.Operation < c.received { // sent again, after a stream was lost
		return nil
	}
	i := d.Operation - c.received
	if i >= wire.Operation(c.announced) || d.Kind != wire.KindResult {
		return wire.ErrMalformed
	}
	op := *c.recvs.At(int(i))
	if d.Signature.Count != op.Signature.Count || d.Signature.Type != op.Signature.Type {
		return wire.ErrMalformed
	}
	if len(op.Dst) > 0 {
		if err := m.transfers.take(now, op, op.Dst, d); err != nil {
			return err
		}
	}
	op.transferring = true
	for c.recvs.Len() > 0 && (*c.recvs.At(0)).transferring && (*c.recvs.At(0)).expecting == 0 {
		m.signal(wire.KindResult, c.peer, *c.recvs.At(0))
		c.received++
		c.announced--
		m.end(now, c, &c.recvs)
	}
	return nil
}

// Confirm ends the Sends that a rank has received, of which there are so many.
func (m *Messages) Confirm(now packet.Time, r wire.Rank, received wire.Operation) {
	for c := m.channels[r]; c != nil && c.sent < received && c.begun > 0 && (*c.sends.At(0)).sending == 0; {
		c.sent++
		c.begun--
		m.end(now, c, &c.sends)
	}
}

func (m *Messages) end(now packet.Time, c *channel, queue *packet.Queue[*Operation]) {
	op := queue.Pop()
	if queue.Len() > 0 {
		(*queue.At(0)).movedAt = now
	} else if c.idle() {
		m.waiting = slices.DeleteFunc(m.waiting, func(other *channel) bool { return other == c })
	}
	op.Done(nil)
}

// Expire finds a message that has waited for the timeout, less the time for which this process has just been frozen.
// A peer that is suspected of being dead is not called late.
func (m *Messages) Expire(now packet.Time, frozen, timeout time.Duration, suspect func(wire.Rank) bool) *wire.Fault {
	for _, c := range m.waiting {
		var stalest *Operation
		for _, queue := range [...]*packet.Queue[*Operation]{&c.recvs, &c.sends} {
			if queue.Len() == 0 {
				continue
			}
			op := *queue.At(0)
			op.movedAt = min(now, op.movedAt+frozen)
			if stalest == nil || op.movedAt < stalest.movedAt {
				stalest = op
			}
		}
		if now-stalest.movedAt >= timeout && !suspect(c.peer) {
			return m.fault(wire.Late, stalest, c.peer)
		}
	}
	return nil
}

func (m *Messages) fail(err error) {
	for _, c := range m.waiting {
		c.begun, c.announced = 0, 0
		for _, queue := range [...]*packet.Queue[*Operation]{&c.sends, &c.recvs} {
			for queue.Len() > 0 {
				queue.Pop().Done(err)
			}
		}
	}
	m.waiting = nil
}
