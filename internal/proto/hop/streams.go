package hop

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/hop/streams"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A frame is a fragment whose blocks are too long for a datagram. It waits in the backlog like any other, and then goes
// whole on a stream, or else in segments. What a stream had not delivered when it ended waits again, so nothing depends on
// streams, and a frame may arrive twice.

// A Receiver takes in the frames of a Port's hops. Its methods may close the hop.
type Receiver interface {
	// Place returns a fragment for a stream to read the payload of a frame into, or nil to end the stream.
	Place(now packet.Time, h *Hop, head *wire.Data, length int) *packet.Fragment
	// Frame is given a frame that a stream has read.
	Frame(now packet.Time, h *Hop, d *wire.Data)
}

// DialStreams dials as many as the Port wants for this hop, on the rails that are not known to be dead or slow. Sending a
// frame does that too, but a switch cannot dial a rank that it has results for.
func (h *Hop) DialStreams(now packet.Time) {
	if h.port.Sockets == nil || !h.streams.MayDial(now) || !h.hasPath() {
		return
	}
	want := h.port.StreamsFor(h)
	if want == 0 {
		return
	}
	h.initRails()
	to := make([]netip.AddrPort, 0, wire.MaxRails)
	for i := range h.out.Rails.List {
		if h.out.Rails.Usable(now, i) {
			to = append(to, h.address(i))
		}
	}
	h.streams.Dial(streamConfig(h), want, to, h.Self, wire.Opening{To: h.Rank, Session: h.First})
}

// AcceptStream returns a Stream for a connection that the neighbour has dialled, or nil if that is for another session.
func (h *Hop) AcceptStream(now packet.Time, opening *wire.Opening) *Stream {
	if opening.Session != h.First || !h.Self.Switch && opening.To != h.Self.Rank || h.port.Sockets == nil {
		return nil
	}
	return h.streams.Accept(now, streamConfig(h))
}

// Streams is how many carry frames now.
func (h *Hop) Streams() int { return h.streams.Up() }

// streamsTake reports whether a frame is to go on a stream. TCP would fill the queue of a link whose rate is not
// stated, and leave a policy nothing to arbitrate.
func (h *Hop) streamsTake(now packet.Time, f *packet.Fragment) bool {
	if !f.Streamed || h.port.scheduler.egresses.Governed() && !h.egress.Paced() {
		return false
	}
	h.DialStreams(now)
	return h.Streams() > 0
}

// streamFrame hands the first fragment of a queue to a stream, if that is its way and one has room.
func (h *Hop) streamFrame(now packet.Time, q *backlog.Queue) volume {
	if q.Len() == 0 || h.backlog.Cutting().Fragment != nil {
		return volume{}
	}
	f := *q.At(0)
	if !segment.IsFrame(f) || !h.streamsTake(now, f) || !h.streams.Send(now, f) {
		return volume{}
	}
	h.backlog.Pop(q)
	h.backlog.EndTurn()
	sent := volume{h.segmentsOf(f), wire.PreambleLen + len(f.Payload)}
	h.level = f.Level
	h.out.Meter.Sent(now)
	h.Bytes.Sent += uint64(sent.bytes)
	h.countStreamed(sent.bytes)
	h.port.Sent++
	h.port.Frames++
	h.port.Streamed++
	return sent
}

func streamConfig(h *Hop) streams.Config {
	return streams.Config{Owner: streamOwner{h}, Sockets: h.port.Sockets, Pool: h.port.Pool, Seal: h.Seal}
}

// streamOwner implements streams.Owner, whose methods are not for a Hop's callers.
type streamOwner struct{ h *Hop }

func (o streamOwner) Header(f *packet.Fragment) (wire.HopHeader, int) { return o.h.headerFor(f) }

func (o streamOwner) Class() packet.Mark       { return o.h.port.Marks[o.h.level] }
func (o streamOwner) AckDelay() time.Duration  { return o.h.out.Rails.AckDelay() }
func (o streamOwner) RoundTrip() time.Duration { return o.h.Base() }
func (o streamOwner) Wake()                    { o.h.port.scheduler.wake(o.h) }

func (o streamOwner) Stirred() {
	if stirred := o.h.port.Stirred; stirred != nil {
		stirred()
	}
}

func (o streamOwner) Place(now packet.Time, head *wire.Data, length int) *packet.Fragment {
	return o.h.port.Receiver.Place(now, o.h, head, length)
}

func (o streamOwner) Receive(now packet.Time, frame *wire.Data) {
	bytes := wire.PreambleLen + len(frame.Payload)
	o.h.Bytes.Received += uint64(bytes)
	o.h.countStreamed(bytes)
	o.h.port.Receiver.Frame(now, o.h, frame)
}

func (o streamOwner) Delivered(now packet.Time, length int, took, held time.Duration) {
	m := &o.h.out.Meter
	m.Delivered += uint64(1 + length/max(1, o.h.Datagram))
	m.Observe(now, took, took-min(held, o.AckDelay()))
	m.Settled(now, 1)
}

func (o streamOwner) Resend(f *packet.Fragment) {
	o.h.port.Resent++
	o.h.out.Meter.Resent++
	o.h.Send(f)
}

func (o streamOwner) Lost(now packet.Time, frames int) {
	o.h.port.StreamsLost++
	o.h.out.Meter.Settled(now, frames)
}
