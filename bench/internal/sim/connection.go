package sim

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// tcpTimeout is how often a connection tries a path that is cut.
const tcpTimeout = 200 * time.Millisecond

// A mishap befalls one direction of a connection at some byte.
type mishap string

const (
	reset      mishap = "connection reset"
	blackholed mishap = "connection blackholed"
	corrupted  mishap = "connection corrupted"
)

var mishaps = []mishap{reset, blackholed, corrupted}

// An end is one side of a connection, with the bytes that are on their way to it.
type end struct {
	owner  *sockets
	stream *hop.Stream
	far    *end // nil until it is connected
	inward flow

	unread        []byte // from the byte numbered read on
	read, arrived int
	lastArrival   packet.Time
	mishap        mishap // or none
	mishapAt      int

	wakes  int  // one for each preamble that its Stream has had to write
	woken  bool // its Stream has something to write
	ended  bool // no more will arrive, and it knows
	closed bool
}

func (n *network) newEnd(owner *sockets, s *hop.Stream, inward flow) *end {
	e := &end{owner: owner, stream: s, inward: inward}
	if n.random.Float64() < n.ways.Mishaps {
		e.mishap, e.mishapAt = pick(n.random, mishaps...), n.random.IntN(n.ways.MishapWithin)
	}
	return e
}

func (e *end) written() int { return e.read + len(e.unread) }

// room is how much more may be written to e.
func (e *end) room() int { return e.owner.net.ways.Buffer - len(e.unread) }

// some is all of n bytes, or else any number of them but none.
func (n *network) some(bytes int) int {
	if bytes == 0 || n.random.IntN(3) > 0 {
		return bytes
	}
	return 1 + n.random.IntN(bytes)
}

// write takes what it can of a Stream's bytes, and returns how many.
func (e *end) write(parts [][]byte) int {
	n, far, offered := e.owner.net, e.far, 0
	for _, part := range parts {
		offered += len(part)
	}
	room := far.room()
	if n.tap != nil {
		n.tap(far, parts)
	}
	taken := n.some(min(offered, room))
	for left := taken; left > 0; parts = parts[1:] {
		part := parts[0][:min(left, len(parts[0]))]
		far.unread = append(far.unread, part...)
		left -= len(part)
	}
	if taken > 0 {
		upTo := far.written()
		far.inOrder(func() { far.arrive(upTo) })
	}
	return taken
}

// inOrder does something at e when what has been sent so far has got there.
func (e *end) inOrder(do func()) {
	n := e.owner.net
	delay := n.delay(e.inward)
	if n.random.Float64() < n.Loss { // and is soon sent again
		delay += 2 * n.Latency
	}
	e.lastArrival = max(e.lastArrival, n.now+delay)
	var try func()
	try = func() {
		switch {
		case e.closed || e.ended:
		case n.blocked(e.inward):
			n.after(tcpTimeout, try)
		default:
			do()
		}
	}
	n.after(e.lastArrival-n.now, try)
}

func (e *end) arrive(upTo int) {
	n := e.owner.net
	if e.mishap != "" && upTo > e.mishapAt {
		if !e.swallows() {
			n.counts[string(e.mishap)]++
		}
		switch e.mishap {
		case corrupted:
			e.unread[e.mishapAt-e.read] ^= byte(1 + n.random.IntN(255))
			e.mishap = ""
		case reset:
			upTo, e.ended = e.mishapAt, true
			e.tellFar()
		default:
			upTo = e.mishapAt
		}
	}
	e.arrived = max(e.arrived, upTo)
	e.owner.wake()
}

// swallows reports whether nothing more will arrive, without a word.
func (e *end) swallows() bool { return e.mishap == blackholed && e.arrived == e.mishapAt }

// tellFar tells the other end that e has gone.
func (e *end) tellFar() {
	if e.far != nil {
		e.far.hangUp()
	}
}

// hangUp tells e that the other end has gone.
func (e *end) hangUp() {
	upTo := e.written()
	e.inOrder(func() {
		e.arrive(upTo)
		e.ended = e.ended || !e.swallows()
	})
}

func (e *end) readable() bool { return e.arrived > e.read || e.ended }

// fill reads some of what has arrived into a Stream's space, and returns how much.
func (e *end) fill(payload, preamble []byte) int {
	n := e.owner.net
	from := e.unread[:n.some(e.arrived-e.read)]
	got := copy(payload, from)
	got += copy(preamble, from[got:])
	if e.room() <= 0 {
		n.after(n.Latency, e.far.owner.wake)
	}
	e.unread, e.read = e.unread[got:], e.read+got
	return got
}
