package paper

import (
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// framing is what every packet costs on the wire besides its UDP payload: UDP and IPv4, and Ethernet's
	// header, checksum, preamble and gap.
	framing = 8 + 20 + 38
	payload = 1024 // bytes of values in a full packet
	// longestDatagram is what links carry: the values, under the header of the largest job.
	longestDatagram = 1232

	picosPerByte = 80 // 100 Gbit/s
	latency      = 300 * time.Nanosecond
	lateBy       = time.Microsecond
)

// A frame is a packet on its way. It is small, and nested, so that the compiler keeps it in registers.
type frame struct {
	envelope
	item    uint32 // the sender's own
	arrives uint32 // at the end of its link: the low bits of the time
}

type envelope struct {
	from, to node
	size     uint16 // on the wire
	job      uint16
}

const crossJob = math.MaxUint16

func newFrame(from, to node, size, job, item int) frame {
	return frame{envelope: envelope{from, to, uint16(size), uint16(job)}, item: uint32(item)}
}

// A link is one direction of a cable, with the buffers at its two ends taken as one queue.
//
// Nothing is dropped. A frame that finds its next link full stays where it is, and so holds up all behind
// it; the links that wait for one link, and the node at its start, take turns by the frame.
type link struct {
	queue     packet.Queue[frame]
	bytes     int   // in the queue
	freeAt    int64 // when the wire is, in picoseconds
	nextAwake *link
	end       node

	turns packet.Queue[*link] // who waits for room; the link itself stands for its backlog
	// The backlog is what the node at the start has sent and the queue has had no room for. It is the
	// sender's own memory, and only the sender's window bounds it.
	backlog packet.Queue[frame]
	talker  *talker // if set, the backlog never runs dry
	late    float64 // the share of frames before which the sender pauses
}

// send has a node send a frame of its own.
func (n *network) send(f frame) {
	l := n.route(f.from, f.envelope)
	if l.bytes < n.Buffer && l.turns.Len() == 0 {
		n.admit(l, f)
		return
	}
	l.backlog.Push(f)
	if l.backlog.Len() == 1 {
		l.turns.Push(l)
	}
}

func (n *network) admit(l *link, f frame) {
	l.freeAt = max(l.freeAt, 1000*int64(n.now)) + picosPerByte*int64(f.size)
	if l.late > 0 && n.noise.Float64() < l.late {
		l.freeAt += 1000 * int64(lateBy)
	}
	f.arrives = uint32((l.freeAt+999)/1000 + int64(latency))
	l.bytes += int(f.size)
	l.queue.Push(f)
	if l.queue.Len() == 1 {
		n.wake(l, f.arrives)
	}
}

// arrive handles the oldest frame of a link, which has reached its end.
func (n *network) arrive(l *link) {
	e := l.queue.At(0).envelope
	if e.to == l.end {
		if f := n.take(l); f.job != crossJob {
			n.deliver(f)
		}
		return
	}
	if next := n.route(l.end, e); next.bytes < n.Buffer && next.turns.Len() == 0 {
		n.admit(next, n.take(l))
	} else {
		next.turns.Push(l)
	}
}

// take removes a link's oldest frame, and gives the room to those who wait.
func (n *network) take(l *link) frame {
	f := l.queue.Pop()
	l.bytes -= int(f.size)
	if l.queue.Len() > 0 {
		n.wake(l, l.queue.At(0).arrives)
	}
	n.fill(l)
	return f
}

// fill recurses against the flow of traffic, which goes up and then down, so it never meets a link twice.
func (n *network) fill(l *link) {
	for l.talker != nil && l.bytes < n.Buffer {
		n.admit(l, l.talker.next())
	}
	for l.turns.Len() > 0 && l.bytes < n.Buffer {
		if waiter := l.turns.Pop(); waiter != l {
			n.admit(l, n.take(waiter))
			continue
		}
		n.admit(l, l.backlog.Pop())
		if l.backlog.Len() > 0 {
			l.turns.Push(l)
		}
	}
}
