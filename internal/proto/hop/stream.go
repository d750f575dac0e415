package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// streamStall is how long a stream may bring nothing while it owes an acknowledgement. TCP keeps to a dead path for
// minutes. This leaves it two timeouts of its own.
const streamStall = time.Second

// shareAmong so many hops, it pays to give the kernel a result once for all of them.
const shareAmong = 3

// A Stream is one reliable connection of a hop, as bytes to write and room to read into. The connection orders and
// resends. Each end only says how much it has had, so that the other knows what to send anew if the connection ends.
//
// Unsent, Space and Filled do the passes over payloads and change nothing outside the Stream, so different Streams
// may be in them on different goroutines, while nothing else calls the Machine.
type Stream struct {
	hop     *Hop
	dialled bool
	// A Stream is connected, and then up once the neighbour's first preamble has shown that it knows the session.
	connected, up, ended bool
	since, heardAt       packet.Time
	untoldSince          packet.Time // of the first payload that the neighbour has not been told of
	writer               streamWriter
	reader               streamReader
}

// Connected gives the Stream its connection. The salt is the dialler's, and then the listener's.
func (s *Stream) Connected(now packet.Time, salt []byte) {
	s.stir()
	s.connected, s.since, s.heardAt = true, now, now
	s.writer.cipher, s.reader.cipher = s.hop.Seal.Stream(salt)
	s.push(entry{})
}

// Lost says that the connection has ended, or could not be made.
func (s *Stream) Lost(now packet.Time) {
	s.stir()
	s.fail(now)
}

func (s *Stream) stir() {
	if stirred := s.hop.port.Stirred; stirred != nil {
		stirred()
	}
}

// Class is the DSCP to send with.
func (s *Stream) Class() packet.Mark { return s.hop.port.Marks[s.hop.level] }

func (s *Stream) push(r entry) {
	s.writer.push(r)
	s.hop.port.Sockets.Wake(s)
	s.hop.port.scheduler.wake(s.hop)
}

// send takes over the caller's hold.
func (s *Stream) send(now packet.Time, f *packet.Fragment) {
	r := entry{fragment: f, length: len(f.Payload), at: now}
	if s.writer.cipher != nil {
		r.sealed = sealedRoom(s.hop.port.Pool, r.length)
	} else if !f.Borrowed() {
		f.SetChecksum(f.Checksum()) // other streams may send it too
	}
	if s.writer.unacknowledged() == 0 {
		s.heardAt = now
	}
	s.hop.out.beginBusy(now)
	s.hop.out.streamed++
	s.push(r)
}

// Unsent appends what is to be written next. It is valid until the Machine is next called.
func (s *Stream) Unsent(now packet.Time, parts [][]byte) [][]byte {
	return s.writer.unsent(parts, s.hop, wire.Preamble{Received: s.reader.received, Held: now - s.reader.latest})
}

// NextResult names the payload that follows the first part of that, if it is a result which several hops send unsealed.
// Otherwise it is 0.
func (s *Stream) NextResult() (order uint64) {
	w := &s.writer
	if !w.pending() || w.cipher != nil || w.offset >= wire.PreambleLen {
		return 0
	}
	if f := w.entries.At(w.written).fragment; f != nil && f.Copies >= shareAmong {
		return f.Order
	}
	return 0
}

// Wrote says how much of that the connection has taken, and reports whether more is waiting.
func (s *Stream) Wrote(n int) (more bool) {
	s.stir()
	s.hop.port.scheduler.wake(s.hop) // an acknowledgement may have been waiting for this
	return s.writer.wrote(n)
}

// Space returns where the next bytes are to be read to, in order. Either may be empty.
func (s *Stream) Space() (payload, preamble []byte) { return s.reader.space() }

// Filled says how many have been.
func (s *Stream) Filled(n int) { s.reader.filled(n) }

// Deliver follows Filled, and acts on what has come. An error has ended the Stream.
func (s *Stream) Deliver(now packet.Time) (err error) {
	s.stir()
	r, h := &s.reader, s.hop
	s.heardAt = now
	if r.received == s.writer.told {
		s.untoldSince = now
	}
	if f := r.progress(now); f != nil {
		s.deliverFrame(now, f)
	}
	err = r.err
	if err == nil && !s.ended && r.hasPreamble() {
		err = s.beginFrame(now)
	}
	if err != nil {
		s.fail(now)
	} else if !s.ended {
		h.port.scheduler.wake(h)
	}
	return err
}

func (s *Stream) deliverFrame(now packet.Time, f *packet.Fragment) {
	r, h := &s.reader, s.hop
	f.Park() // if its memory is the caller's tensor, that is not to be copied out now
	r.head.Payload, r.head.Buffer = f.Payload, f
	if r.cipher == nil {
		f.SetChecksum(r.preamble.CRC)
	}
	h.Bytes.Received += uint64(wire.PreambleLen + len(f.Payload))
	h.countStreamed(wire.PreambleLen + len(f.Payload))
	h.port.Receiver.Frame(now, h, &r.head)
	r.head.Payload, r.head.Buffer = nil, nil
	f.Unpark()
	f.Release()
}

func (s *Stream) beginFrame(now packet.Time) error {
	r, h := &s.reader, s.hop
	if err := r.parsePreamble(); err != nil {
		return err
	}
	s.up = true
	if !s.writer.acknowledged(r.preamble.Received, func(sent *entry) { s.delivered(now, sent) }) {
		return wire.ErrMalformed
	}
	if r.preamble.Length == 0 {
		return nil
	}
	f := h.port.Receiver.Place(now, h, &r.head, r.preamble.Length)
	switch {
	case f == nil:
		return ErrRefused
	case s.ended:
		f.Release()
	default:
		r.begin(f, h.port.Pool)
	}
	return nil
}

func (s *Stream) delivered(now packet.Time, r *entry) {
	o := &s.hop.out
	o.meter.total.Delivered += uint64(1 + r.length/max(1, s.hop.Datagram))
	o.meter.observe(max(0, now-r.at-min(s.reader.preamble.Held, o.ackDelay())))
	o.meter.time(now, now-r.at)
	o.streamed--
	o.endBusy(now)
}

// ackAt is when a preamble is to go by itself, since none with a frame has said what has come.
func (s *Stream) ackAt() packet.Time {
	if s.reader.received == s.writer.told || s.writer.pending() {
		return packet.Never
	}
	return s.untoldSince + s.hop.out.ackDelay()
}

func (s *Stream) stallAt() packet.Time {
	if !s.connected || s.up && s.writer.unacknowledged() == 0 && s.reader.frame == nil {
		return packet.Never
	}
	return s.heardAt + streamStall + 4*s.hop.Base()
}

func (s *Stream) expire(now packet.Time) {
	switch {
	case now >= s.stallAt():
		s.fail(now)
	case now >= s.ackAt():
		s.push(entry{})
	}
}

// fail ends the Stream, and has its hop send anew what may not have arrived.
func (s *Stream) fail(now packet.Time) {
	if s.ended {
		return
	}
	h := s.hop
	h.streams.forget(now, s)
	h.port.StreamsLost++
	wasBusy := h.out.busy()
	s.end(func(f *packet.Fragment) {
		h.port.Resent++
		h.out.meter.total.Resent++
		h.Send(f)
	})
	if wasBusy {
		h.out.endBusy(now)
	}
}

// end hangs up, and shows undelivered the frames that are unacknowledged and still wanted.
func (s *Stream) end(undelivered func(*packet.Fragment)) {
	s.ended = true
	s.hop.port.Sockets.Hangup(s)
	s.hop.out.streamed -= s.writer.abandon(undelivered)
	s.reader.abandon()
}
