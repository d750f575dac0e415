// Package streams carries frames over the reliable connections of one hop. It has no sockets: whoever has them asks a
// Stream for the bytes to write, and gives it those that were read.
package streams

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// stallAfter is how long a stream may bring nothing while it owes an acknowledgement. TCP keeps to a dead path for
// minutes. This leaves it two timeouts of its own.
const stallAfter = time.Second

// shareAmong so many hops, it pays to give the kernel a result once for all of them.
const shareAmong = 3

// A Stream is one reliable connection of a hop, as bytes to write and room to read into. The connection orders and
// resends. Each end only says how much it has had, so that the other knows what to send anew if the connection ends.
//
// Unsent, Space and Filled do the passes over payloads and change nothing outside the Stream, so different Streams
// may be in them on different goroutines, while nothing else calls the Machine.
type Stream struct {
	cfg     Config
	set     *Set
	dialled bool
	// A Stream is connected, and then up once the neighbour's first preamble has shown that it knows the session.
	connected, up, ended bool
	since, heardAt       packet.Time
	untoldSince          packet.Time // of the first payload that the neighbour has not been told of
	writer               writer
	reader               reader
}

// Connected gives the Stream its connection. The salt is the dialler's, and then the listener's.
func (s *Stream) Connected(now packet.Time, salt []byte) {
	s.cfg.Owner.Stirred()
	s.connected = true
	s.since, s.heardAt = now, now
	s.writer.cipher, s.reader.cipher = s.cfg.Seal.Stream(salt)
	s.push(entry{})
}

// Lost says that the connection has ended, or could not be made.
func (s *Stream) Lost(now packet.Time) {
	s.cfg.Owner.Stirred()
	s.fail(now)
}

// Class is the DSCP to send with.
func (s *Stream) Class() packet.Mark { return s.cfg.Owner.Class() }

func (s *Stream) push(r entry) {
	s.writer.push(r)
	s.cfg.Sockets.Wake(s)
	s.cfg.Owner.Wake()
}

// send takes over the caller's hold.
func (s *Stream) send(now packet.Time, f *packet.Fragment) {
	r := entry{fragment: f, length: len(f.Payload), at: now}
	if s.writer.cipher != nil {
		r.sealed = sealedRoom(s.cfg.Pool, r.length)
	} else if !f.Borrowed() {
		f.SetChecksum(f.Checksum()) // other streams may send it too
	}
	if s.writer.unacknowledged() == 0 {
		s.heardAt = now
	}
	s.push(r)
}

// Unsent appends what is to be written next. It is valid until the Machine is next called.
func (s *Stream) Unsent(now packet.Time, parts [][]byte) [][]byte {
	return s.writer.unsent(parts, s.cfg.Owner, wire.Preamble{Received: s.reader.received, Held: now - s.reader.latest})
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
	s.cfg.Owner.Stirred()
	s.cfg.Owner.Wake() // an acknowledgement may have been waiting for this
	return s.writer.wrote(n)
}

// Space returns where the next bytes are to be read to, in order. Either may be empty.
func (s *Stream) Space() (payload, preamble []byte) { return s.reader.space() }

// Filled says how many have been.
func (s *Stream) Filled(n int) { s.reader.filled(n) }

// Deliver follows Filled, and acts on what has come. An error has ended the Stream.
func (s *Stream) Deliver(now packet.Time) (err error) {
	s.cfg.Owner.Stirred()
	r := &s.reader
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
		s.cfg.Owner.Wake()
	}
	return err
}

func (s *Stream) deliverFrame(now packet.Time, f *packet.Fragment) {
	r := &s.reader
	f.Park() // if its memory is the caller's tensor, that is not to be copied out now
	r.head.Payload, r.head.Buffer = f.Payload, f
	if r.cipher == nil {
		f.SetChecksum(r.preamble.CRC)
	}
	s.cfg.Owner.Receive(now, &r.head)
	r.head.Payload, r.head.Buffer = nil, nil
	f.Unpark()
	f.Release()
}

func (s *Stream) beginFrame(now packet.Time) error {
	r := &s.reader
	if err := r.parsePreamble(); err != nil {
		return err
	}
	s.up = true
	delivered := func(e *entry) { s.cfg.Owner.Delivered(now, e.length, now-e.at, r.preamble.Held) }
	if !s.writer.acknowledged(r.preamble.Received, delivered) {
		return wire.ErrMalformed
	}
	if r.preamble.Length == 0 {
		return nil
	}
	f := s.cfg.Owner.Place(now, &r.head, r.preamble.Length)
	switch {
	case f == nil:
		return errRefused
	case s.ended:
		f.Release()
	default:
		r.begin(f, s.cfg.Pool)
	}
	return nil
}

// ackAt is when a preamble is to go by itself, since none with a frame has said what has come.
func (s *Stream) ackAt() packet.Time {
	if s.reader.received == s.writer.told || s.writer.pending() {
		return packet.Never
	}
	return s.untoldSince + s.cfg.Owner.AckDelay()
}

func (s *Stream) stallAt() packet.Time {
	if !s.connected || s.up && s.writer.unacknowledged() == 0 && s.reader.frame == nil {
		return packet.Never
	}
	return s.heardAt + stallAfter + 4*s.cfg.Owner.RoundTrip()
}

func (s *Stream) expire(now packet.Time) {
	switch {
	case now >= s.stallAt():
		s.fail(now)
	case now >= s.ackAt():
		s.push(entry{})
	}
}

// fail ends the Stream, and has its Owner send anew what may not have arrived.
func (s *Stream) fail(now packet.Time) {
	if s.ended {
		return
	}
	s.set.remove(now, s)
	frames := s.end(s.cfg.Owner.Resend)
	s.cfg.Owner.Lost(now, frames)
}

// end hangs up, and shows undelivered the frames that are unacknowledged and still wanted. It returns how many were
// unacknowledged.
func (s *Stream) end(undelivered func(*packet.Fragment)) (frames int) {
	s.ended = true
	s.cfg.Sockets.Hangup(s)
	frames = s.writer.abandon(undelivered)
	s.reader.abandon()
	return frames
}
