package hop

import (
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A frame is a fragment whose blocks are too long for a datagram. It waits in the backlog like any other, and then goes
// whole on a stream (streams.go), or else in segments (package segment). What a stream had not delivered when it ended
// waits again, so nothing depends on streams, and a frame may arrive twice.

// headerFor returns the job's size, and fills in what a fragment adds to a hop's own header.
func (h *Hop) headerFor(f *packet.Fragment) (header wire.HopHeader, size int) {
	header, size = wire.HopHeader{Sender: h.Self, Level: f.Level, HopLimit: f.HopLimit}, h.Size
	if f.Size != 0 {
		header.Token, size = f.Token, f.Size
	}
	return header, size
}

// datagramsReady is how many datagrams may be sent next from a queue, without a change between frames and others.
func (h *Hop) datagramsReady(now packet.Time, q *backlog.Queue) int {
	if c := h.backlog.Cutting(); c.Fragment != nil {
		run := SegmentRun(h.Datagram)
		return min(c.Count-c.Next, run-c.Next%run) // hops that share a frame keep to the same runs
	}
	for i := 0; h.backlog.Frames() > 0 && i < q.Len(); i++ {
		switch f := *q.At(i); {
		case !segment.IsFrame(f):
		case i > 0 || h.streamsTake(now, f):
			return i
		default:
			return min(h.segmentsOf(f), SegmentRun(h.Datagram))
		}
	}
	return q.Len()
}

// takeDatagram returns the next fragment that datagramsReady has counted, with a hold, and its place if it is a frame.
func (h *Hop) takeDatagram(q *backlog.Queue) (*packet.Fragment, segment.Part) {
	if h.backlog.Cutting().Fragment == nil {
		f := *q.At(0)
		if !segment.IsFrame(f) {
			return h.backlog.Pop(q), segment.Part{}
		}
		h.backlog.BeginCut(q, h.segmentsOf(f))
		h.port.Frames++
	}
	return h.backlog.NextSegment()
}
