package sim

import (
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const dialLimit = 5 * time.Second

// sockets are the hop.Sockets of one process. They drive its Streams as package stream does: all connections are read
// before any frame is delivered, and all are written before any Stream is told so.
type sockets struct {
	*run
	host   *host
	accept func(from wire.Sender, opening *wire.Opening) *hop.Stream
	ends   []*end
	due    bool // to be served
}

func (r *run) newSockets(h *host, accept func(wire.Sender, *wire.Opening) *hop.Stream) *sockets {
	s := &sockets{run: r, host: h, accept: accept}
	r.listening[h] = s
	return s
}

// closeSockets follows the end of a host's process. Half of the time the host has gone with it, and tells nobody.
func (r *run) closeSockets(h *host) {
	s := r.listening[h]
	if s == nil {
		return
	}
	delete(r.listening, h)
	told := r.net.random.IntN(2) == 0
	for _, e := range s.ends {
		e.closed = true
		if told {
			e.tellFar()
		}
	}
}

// step calls the process, unless it has ended.
func (s *sockets) step(do func()) {
	if s.listening[s.host] == s {
		s.net.step(s.host, do)
	}
}

func (s *sockets) Dial(stream *hop.Stream, to netip.AddrPort, self wire.Sender, opening wire.Opening) {
	n := s.net
	out := n.flowTo(s.host, packet.Path{Remote: to, Source: uint8(n.random.IntN(256))})
	e := n.newEnd(s, stream, flow{out.to, out.from, out.rail, out.source})
	s.ends = append(s.ends, e)
	refuse := func() {
		s.step(func() {
			if !e.closed && e.far == nil {
				stream.Lost(n.now)
			}
		})
	}
	n.after(dialLimit, refuse)
	n.after(n.delay(out), func() {
		switch listener := s.listening[out.to]; {
		case n.blocked(out) || n.blocked(e.inward):
		case listener == nil || n.happens(s.Ways.Mishaps/4, "connection refused"):
			n.after(n.Latency, refuse)
		default:
			listener.step(func() {
				if accepted := listener.accept(self, &opening); accepted != nil {
					connect(e, n.newEnd(listener, accepted, out))
				} else {
					n.after(n.Latency, refuse)
				}
			})
		}
	})
}

// connect is called in the listener's step. The dialler hears of it before the first byte.
func connect(dialler, listener *end) {
	n := listener.owner.net
	salt := make([]byte, 2*wire.SaltLen)
	for i := range salt {
		salt[i] = byte(n.random.Uint32())
	}
	n.counts["connection made"]++
	listener.far = dialler
	listener.owner.ends = append(listener.owner.ends, listener)
	listener.stream.Connected(n.now, salt)
	dialler.lastArrival = n.now + n.Latency
	n.after(n.Latency, func() {
		if dialler.closed {
			listener.hangUp()
			return
		}
		dialler.owner.step(func() {
			if !dialler.closed {
				dialler.far = listener
				dialler.stream.Connected(n.now, salt)
			}
		})
	})
}

func (s *sockets) endOf(stream *hop.Stream) int {
	i := slices.IndexFunc(s.ends, func(e *end) bool { return e.stream == stream })
	if i < 0 {
		panic("a stream that has been hung up is still used")
	}
	return i
}

func (s *sockets) Wake(stream *hop.Stream) {
	e := s.ends[s.endOf(stream)]
	e.woken = true
	e.wakes++
	s.wake()
}

func (s *sockets) Hangup(stream *hop.Stream) {
	i := s.endOf(stream)
	e := s.ends[i]
	s.ends = slices.Delete(s.ends, i, i+1)
	e.closed = true
	e.tellFar()
}

// wake has the connections served: at once, or after datagrams and timers have had a turn.
func (s *sockets) wake() {
	if s.due {
		return
	}
	s.due = true
	s.net.after(pick(s.net.random, 0, 0, s.net.upTo(s.net.Latency/4)), func() {
		s.step(func() {
			s.due = false
			s.read()
			s.write()
			if slices.ContainsFunc(s.ends, func(e *end) bool { return e.far != nil && e.readable() || e.writable() }) {
				s.wake()
			}
		})
	})
}

func (e *end) writable() bool { return e.woken && e.far.room() > 0 }

type moved struct {
	*end
	bytes int
}

func (s *sockets) read() {
	var batch []moved
	for _, e := range s.ends {
		if e.far == nil || !e.readable() {
			continue
		}
		payload, preamble := e.stream.Space()
		got := e.fill(payload, preamble)
		if got > 0 {
			e.stream.Filled(got)
		}
		if len(payload) > 0 && got >= len(payload) && s.buffers.holds(payload) {
			s.net.counts["result read in place"]++
		}
		batch = append(batch, moved{e, got})
	}
	for _, m := range batch {
		switch {
		case m.closed:
		case m.bytes == 0 && !m.ended:
			s.violate("a stream has no space to read into")
		case m.bytes == 0 || m.stream.Deliver(s.net.now) != nil:
			m.stream.Lost(s.net.now)
		}
	}
}

func (s *sockets) write() {
	var batch []moved
	for _, e := range s.ends {
		if e.writable() {
			batch = append(batch, moved{e, e.write(e.stream.Unsent(s.net.now, make([][]byte, 0, pick(s.net.random, 2, 32))))})
		}
	}
	for _, m := range batch {
		m.woken = m.stream.Wrote(m.bytes)
	}
}
