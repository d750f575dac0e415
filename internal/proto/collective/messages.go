package collective

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// ErrWithdrawn ends a Recv that was taken back before it had met a Send.
var ErrWithdrawn = errors.New("the receive was withdrawn")

// Messages performs Sends and Recvs. A sender offers each Send, and the receiver matches the offers with its Recvs, both
// in the order that they were started. It accepts, the sender transfers the values, and the receiver confirms. A few
// short Sends bring their values with the offer; of any other, nothing but the offer is held until its Recv is called.
//
// Its methods return the fault that is to break the group, if they find one.
type Messages struct {
	cfg       *Config
	transfers *transfers
	channels  map[wire.Rank]*channel
	all       []*channel // the same, in the order of their first use
	offering  []*channel // those that may have a Send to offer
	anyRank   line       // the Recvs from any rank that have met no Send
	inFlight  int
	order     uint64 // of the latest offer or Recv
}

func (m *Messages) channel(r wire.Rank) *channel {
	if m.channels[r] == nil {
		m.channels[r] = newChannel(r)
		m.all = append(m.all, m.channels[r])
	}
	return m.channels[r]
}

// Busy reports whether any are in flight.
func (m *Messages) Busy() bool { return m.inFlight > 0 }

// Awaits reports whether any are in flight with a rank.
func (m *Messages) Awaits(r wire.Rank) bool {
	c := m.channels[r]
	return c != nil && len(c.sends.ops)+len(c.recvs.ops) > 0
}

// AwaitsAny reports whether a Recv waits for any rank.
func (m *Messages) AwaitsAny() bool { return len(m.anyRank.ops) > 0 }

// Received is how many of a rank's first Sends have all arrived.
func (m *Messages) Received(r wire.Rank) wire.Operation {
	if c := m.channels[r]; c != nil {
		return c.received()
	}
	return 0
}

// Start begins a Send or a Recv.
func (m *Messages) Start(now packet.Time, op *Operation) *wire.Fault {
	op.progress = progress{startedAt: now}
	m.inFlight++
	if op.Signature.Collective == wire.Recv {
		return m.post(now, op)
	}
	c := m.channel(op.Peer)
	op.number = c.started
	c.started++
	c.sends.push(now, op)
	if c.peer == m.cfg.Self.Rank {
		c.offered++
		return m.arrive(now, c, &offer{Envelope: Envelope{c.peer, op.Signature}, number: op.number, own: op})
	}
	m.wantOffer(c)
	return nil
}

func (m *Messages) wantOffer(c *channel) {
	if c.offered < len(c.sends.ops) && !slices.Contains(m.offering, c) {
		m.offering = append(m.offering, c)
	}
}

// feed queues a stripe's worth of offers at some hop that has room, and reports whether there was one.
func (m *Messages) feed() bool {
	grid := m.transfers.grid
	if grid == nil {
		return false
	}
	m.offering = slices.DeleteFunc(m.offering, func(c *channel) bool { return c.offered == min(len(c.sends.ops), maxOffers) })
	for _, c := range m.offering {
		if m.cfg.Peers.At(c.peer).Hop.Waiting() >= grid.stripe {
			continue
		}
		for end := min(c.offered+grid.stripe, len(c.sends.ops), maxOffers); c.offered < end; c.offered++ {
			m.offer(c, c.sends.ops[c.offered], min(grid.payload, eagerBytes))
		}
		return true
	}
	return false
}

// offer announces a Send, with its values if they have no more than so many bytes.
func (m *Messages) offer(c *channel, op *Operation, room int) {
	if len(op.Src) == 0 || len(op.Src) > room || c.eager == maxEager {
		op.transferring = len(op.Src) == 0
		m.transfers.signal(wire.KindPartial, c.peer, op.number, op.Signature)
		return
	}
	op.transferring, op.eager = true, true
	c.eager++
	m.transfers.sendWhole(c.peer, op)
}

// post gives a new Recv the oldest offer that it takes, or else lets it wait.
func (m *Messages) post(now packet.Time, op *Operation) *wire.Fault {
	m.order++
	op.order = m.order
	l, from := &m.anyRank, m.all
	if !op.Match.AnyRank {
		c := m.channel(op.Peer)
		l, from = &c.recvs, []*channel{c}
	}
	l.push(now, op)
	var oldest *offer
	for _, c := range from {
		if o := c.firstFor(op); o != nil && (oldest == nil || o.order < oldest.order) {
			oldest = o
		}
	}
	if oldest == nil {
		return nil
	}
	return m.meet(now, op, oldest)
}

// arrive gives a channel's next offer to the oldest Recv that takes it, or else lets it wait.
func (m *Messages) arrive(now packet.Time, c *channel, o *offer) *wire.Fault {
	m.order++
	o.order = m.order
	c.heard++
	c.unmatched = append(c.unmatched, o)
	for {
		op := c.recvs.firstFor(o)
		if other := m.anyRank.firstFor(o); other != nil && (op == nil || other.order < op.order) {
			op = other
		}
		if op == nil {
			return nil
		}
		peeks := op.Match.Peek
		fault := m.meet(now, op, o)
		if !peeks {
			return fault
		}
	}
}

// meet joins a Recv that waits with an unmatched offer.
func (m *Messages) meet(now packet.Time, op *Operation, o *offer) *wire.Fault {
	op.Envelope, op.line.movedAt = o.Envelope, now
	if op.Match.Peek {
		m.end(now, op, nil)
		return nil
	}
	if !op.fits(o) {
		fault := m.fault(wire.Mismatched, op)
		fault.Calls = slices.Insert(fault.Calls, 0, wire.Call{Signature: o.Signature, Ranks: []wire.Rank{o.From}})
		return fault
	}
	c := m.channels[o.From]
	c.unmatched = without(c.unmatched, slices.Index(c.unmatched, o))
	op.number, op.transferring = o.number, true
	switch {
	case o.own != nil:
		copy(op.Dst, o.own.Src)
		m.end(now, op, nil)
		m.endSend(now, c, o.own)
	case o.values != nil || o.Signature.Count == 0:
		c.held -= min(1, copy(op.Dst, o.values))
		m.confirm(now, c, op)
	default:
		m.accept(now, c, op)
	}
	return nil
}

func (m *Messages) accept(now packet.Time, c *channel, op *Operation) {
	if op.Match.AnyRank {
		m.anyRank.remove(op)
		c.recvs.push(now, op)
	}
	op.expecting = int(op.Envelope.Signature.Count) * op.Signature.Type.Size()
	c.receiving[op.number] = op
	m.transfers.signal(wire.KindPartial, c.peer, op.number, op.Signature)
}

func (m *Messages) confirm(now packet.Time, c *channel, op *Operation) {
	m.transfers.signal(wire.KindResult, c.peer, op.number, op.Signature)
	m.end(now, op, nil)
}

func (m *Messages) fault(cause wire.Cause, op *Operation, ranks ...wire.Rank) *wire.Fault {
	self := m.cfg.Self.Rank
	return &wire.Fault{
		Cause: cause, Origin: self, Operation: m.cfg.Queue.Completed(), Ranks: ranks,
		Calls: []wire.Call{{Signature: op.Signature, Ranks: []wire.Rank{self}}},
	}
}

// Receive takes in a data packet of a Send or a Recv.
func (m *Messages) Receive(now packet.Time, d *wire.Data) (*wire.Fault, error) {
	if d.Switch {
		return nil, wire.ErrMalformed
	}
	c := m.channel(d.Rank)
	switch {
	case d.Signature.Collective == wire.Recv:
		return nil, m.receiveAnswer(now, c, d)
	case c.receiving[d.Operation] != nil:
		return nil, m.receiveValues(now, c, d)
	case d.Frame && d.Operation < c.heard: // sent again, after a stream was lost
		return nil, nil
	}
	return m.receiveOffer(now, c, d)
}

func (m *Messages) receiveOffer(now packet.Time, c *channel, d *wire.Data) (*wire.Fault, error) {
	bare := d.Kind == wire.KindPartial && d.Block == 0
	whole := d.Block == 1 && uint64(len(d.Payload)) == d.Signature.Count*uint64(d.Signature.Type.Size())
	if !bare && !whole || d.Frame || d.Signature.Tag > wire.MaxMessageTag || !c.admits(d.Operation, d.Payload) {
		return nil, wire.ErrMalformed
	}
	o := &offer{Envelope: Envelope{c.peer, d.Signature}, number: d.Operation}
	if whole {
		o.values = bytes.Clone(d.Payload)
		c.held++
	}
	c.early[o.number] = o
	for next := c.early[c.heard]; next != nil; next = c.early[c.heard] {
		delete(c.early, c.heard)
		if fault := m.arrive(now, c, next); fault != nil {
			return fault, nil
		}
	}
	return nil, nil
}

func (m *Messages) receiveValues(now packet.Time, c *channel, d *wire.Data) error {
	op := c.receiving[d.Operation]
	if d.Signature != op.Envelope.Signature || d.Kind != wire.KindResult || d.Block == 0 {
		return wire.ErrMalformed
	}
	if err := m.transfers.take(now, op, op.Dst, d); err != nil {
		return err
	}
	if op.expecting == 0 {
		delete(c.receiving, op.number)
		m.confirm(now, c, op)
	}
	return nil
}

// receiveAnswer takes in an acceptance, or a confirmation, which a probe may have overtaken.
func (m *Messages) receiveAnswer(now packet.Time, c *channel, d *wire.Data) error {
	op := c.send(d.Operation)
	switch {
	case d.Kind == wire.KindResult && op == nil && d.Operation < c.started:
	case d.Kind == wire.KindResult && op != nil && op.sent():
		m.endSend(now, c, op)
	case d.Kind == wire.KindPartial && op != nil && !op.transferring:
		op.transferring, c.sends.movedAt = true, now
		op.flow = m.flowFor(c, op)
		m.transfers.begin(op, op.Signature, c.peer, op.Src)
	default:
		return wire.ErrMalformed
	}
	return nil
}

// flowFor returns what chooses the Way of a Send and times it, or nil if that is not large.
func (m *Messages) flowFor(c *channel, op *Operation) *steer.Flow {
	grid := m.transfers.grid
	if len(op.Src) < grid.large {
		return nil
	}
	if c.flow == nil {
		c.flow = steer.NewFlow(grid.transports, grid.run)
	}
	return c.flow
}

// place returns the part of a Recv's buffer that a frame is for, to be read straight into; or nil.
func (m *Messages) place(head *wire.Data) *packet.Fragment {
	c := m.channels[head.Rank]
	if c == nil || head.Switch || head.Kind != wire.KindResult || head.Block == 0 {
		return nil
	}
	op := c.receiving[head.Operation]
	if op == nil || head.Signature != op.Envelope.Signature || op.arrived.has(head.Rank, head.Block) {
		return nil
	}
	size, width := head.Signature.Type.Size(), int(head.Width)
	if grid := m.transfers.grid; op.handles == nil && grid != nil && width*size >= grid.payload/2 { // which bounds the handles
		op.handles = make(frameHandles, ceil(int(head.Signature.Count), width))
	}
	handle := op.handles.of(head.Block)
	if handle == nil {
		return nil
	}
	handle.Return() // the frame is sent again, and the stream that had begun it may not have ended here yet
	offset, elements := head.Signature.Span(head.Block, 1, width)
	return m.cfg.Pool.Borrow(&head.Label, op.Dst[int(offset)*size:][:elements*size], handle)
}

// sent reports whether all of a Send's values are at its hop, or beyond.
func (op *Operation) sent() bool { return op.transferring && op.sending == 0 }

// Confirm ends the first so many Sends to a rank, which it has received.
func (m *Messages) Confirm(now packet.Time, r wire.Rank, received wire.Operation) {
	for c := m.channels[r]; c != nil && c.offered > 0 && c.sends.ops[0].number < received && c.sends.ops[0].sent(); {
		m.endSend(now, c, c.sends.ops[0])
	}
}

func (m *Messages) endSend(now packet.Time, c *channel, op *Operation) {
	c.offered--
	if op.eager {
		c.eager--
	}
	if op.flow != nil {
		op.flow.End(now, op.leftAt, op.way, len(op.Src))
	}
	m.end(now, op, nil)
	m.wantOffer(c)
}

func (m *Messages) end(now packet.Time, op *Operation, err error) {
	op.line.remove(op)
	if err == nil {
		op.line.movedAt = now
	}
	op.line = nil
	m.inFlight--
	op.handles.takeBackAll()
	op.Done(err)
}

// Withdraw ends a Recv with ErrWithdrawn, and reports true, if it is in flight and has met no Send.
func (m *Messages) Withdraw(now packet.Time, op *Operation) bool {
	waits := op.Signature.Collective == wire.Recv && op.line != nil && !op.transferring
	if waits {
		m.end(now, op, ErrWithdrawn)
	}
	return waits
}

// Expire finds a message that has waited for the timeout, less the time for which this process has just been frozen.
// A peer that is suspected of being dead is not called late. Nor is any, where no single one is awaited.
func (m *Messages) Expire(now packet.Time, frozen, timeout time.Duration, suspect func(wire.Rank) bool) *wire.Fault {
	late := func(l *line) bool {
		l.movedAt = min(now, l.movedAt+frozen)
		return len(l.ops) > 0 && now-l.movedAt >= timeout
	}
	for _, c := range m.all {
		for _, l := range [...]*line{&c.recvs, &c.sends} {
			if late(l) && !suspect(c.peer) {
				return m.fault(wire.Late, l.ops[0], c.peer)
			}
		}
	}
	if !late(&m.anyRank) {
		return nil
	}
	for r := range m.cfg.Others.All() {
		if suspect(r) {
			return nil
		}
	}
	return m.fault(wire.Late, m.anyRank.ops[0])
}

// fail keeps what Received tells, since that still confirms Sends.
func (m *Messages) fail(err error) {
	ops := m.anyRank.ops
	for _, c := range m.all {
		ops = append(append(ops, c.sends.ops...), c.recvs.ops...)
		received := c.received()
		*c = *newChannel(c.peer)
		c.heard = received
	}
	m.anyRank, m.offering, m.inFlight = line{}, nil, 0
	for _, op := range ops {
		op.line = nil
		op.handles.takeBackAll()
		op.Done(err)
	}
}
