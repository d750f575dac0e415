package hop

import (
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// MaxStreams is the most that either end of a hop may dial.
	MaxStreams = 8
	// After a stream has failed, the pause before the next is dialled doubles between these.
	firstRedial, lastRedial = 250 * time.Millisecond, 30 * time.Second
	// A stream that has lasted so long clears that record.
	provenStream = 10 * time.Second
)

// Sockets give Streams their connections. No method may call a Stream before it returns.
type Sockets interface {
	// Dial asks for a connection. Later the Stream is told that it is Connected, or Lost.
	Dial(s *Stream, to netip.AddrPort, self wire.Sender, opening wire.Opening)
	// Wake says that a Stream has something to write.
	Wake(s *Stream)
	// Hangup closes its connection, or stops dialling. The Stream is not to be called again.
	Hangup(s *Stream)
}

// streams are those of one hop, whichever end has dialled them.
type streams struct {
	all      []*Stream
	dials    int // ever made
	redialAt packet.Time
	pause    time.Duration
}

func (ss *streams) count(dialled bool) (n int) {
	for _, s := range ss.all {
		if s.dialled == dialled {
			n++
		}
	}
	return n
}

// DialStreams dials as many as the Port wants for this hop, on the rails that are not known to be dead or slow. Sending a
// frame does that too, but a switch cannot dial a rank that it has results for.
func (h *Hop) DialStreams(now packet.Time) {
	p, ss := h.port, &h.streams
	if p.Sockets == nil || now < ss.redialAt || !h.hasPath() {
		return
	}
	want := p.StreamsFor(h)
	if want == 0 {
		return
	}
	h.initRails()
	var usable [wire.MaxRails]int
	rails := usable[:0]
	for i := range h.out.rails {
		if r := &h.out.rails[i]; !r.down && !h.out.outpaced(now, r) {
			rails = append(rails, i)
		}
	}
	for n := ss.count(true); len(rails) > 0 && n < min(max(want, len(rails)), MaxStreams); n++ {
		s := &Stream{hop: h, dialled: true}
		ss.all = append(ss.all, s)
		p.Sockets.Dial(s, h.railPath(rails[ss.dials%len(rails)]).Remote, h.Self, wire.Opening{To: h.Rank, Session: h.First})
		ss.dials++
	}
}

// AcceptStream returns a Stream for a connection that the neighbour has dialled, or nil if that is for another session.
// One too many takes the place of the oldest, which the neighbour has given up.
func (h *Hop) AcceptStream(now packet.Time, opening *wire.Opening) *Stream {
	if opening.Session != h.First || !h.Self.Switch && opening.To != h.Self.Rank || h.port.Sockets == nil {
		return nil
	}
	if ss := &h.streams; ss.count(false) >= MaxStreams {
		ss.all[slices.IndexFunc(ss.all, func(s *Stream) bool { return !s.dialled })].fail(now)
	}
	s := &Stream{hop: h}
	h.streams.all = append(h.streams.all, s)
	return s
}

// Streams is how many carry frames now.
func (h *Hop) Streams() (n int) {
	for _, s := range h.streams.all {
		if s.up {
			n++
		}
	}
	return n
}

// streamsTake reports whether a frame is to go on a stream. TCP would fill the queue of a link whose rate is not
// stated, and leave a policy nothing to arbitrate.
func (h *Hop) streamsTake(now packet.Time, f *packet.Fragment) bool {
	if !f.Streamed || h.port.scheduler.policy != nil && h.out.egress.rate == 0 {
		return false
	}
	h.DialStreams(now)
	return h.Streams() > 0
}

// streamFrame hands the first fragment of a queue to the least loaded stream, if that is its way and one has room.
func (h *Hop) streamFrame(now packet.Time, q *backlog.Queue) volume {
	if q.Len() == 0 || h.backlog.Cutting().Fragment != nil || !segment.IsFrame(*q.At(0)) || !h.streamsTake(now, *q.At(0)) {
		return volume{}
	}
	var best *Stream
	for _, s := range h.streams.all {
		if s.up && s.writer.roomy() && (best == nil || s.writer.unacknowledged() < best.writer.unacknowledged()) {
			best = s
		}
	}
	if best == nil {
		return volume{}
	}
	f := h.backlog.Pop(q)
	sent := volume{h.segmentsOf(f), wire.PreambleLen + len(f.Payload)}
	h.level = f.Level
	h.backlog.EndTurn()
	h.Bytes.Sent += uint64(sent.bytes)
	h.countStreamed(sent.bytes)
	h.port.Sent++
	h.port.Frames++
	h.port.Streamed++
	best.send(now, f)
	return sent
}

// forget follows the end of a stream.
func (ss *streams) forget(now packet.Time, s *Stream) {
	ss.all = slices.DeleteFunc(ss.all, func(other *Stream) bool { return other == s })
	if !s.dialled || now < ss.redialAt {
		return
	}
	if s.up && now-s.since >= provenStream {
		ss.pause = 0
	}
	ss.pause = min(max(2*ss.pause, firstRedial), lastRedial)
	ss.redialAt = now + ss.pause
}

func (ss *streams) deadline() packet.Time {
	deadline := packet.Never
	for _, s := range ss.all {
		deadline = min(deadline, s.ackAt(), s.stallAt())
	}
	return deadline
}

func (ss *streams) expire(now packet.Time) {
	for i := len(ss.all) - 1; i >= 0; i-- {
		ss.all[i].expire(now)
	}
}

// oldest is when the oldest frame that is unacknowledged was given to its stream, or Never.
func (ss *streams) oldest() packet.Time {
	oldest := packet.Never
	for _, s := range ss.all {
		for r := range s.writer.frames {
			oldest = min(oldest, r.at)
			break
		}
	}
	return oldest
}

func (ss *streams) close() {
	for _, s := range ss.all {
		s.end(func(*packet.Fragment) {})
	}
	*ss = streams{}
}
