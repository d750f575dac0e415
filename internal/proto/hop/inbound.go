package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxSpan bounds the numbers in use at once, from the oldest unacknowledged to the newest.
	maxSpan = 4096
	// A receiver acknowledges after ackEvery packets, or its ackDelay after the first, whichever is sooner.
	ackEvery = 16
)

// inbound is the receiving half of a hop.
type inbound struct {
	next, end wire.Seq              // all before next have arrived, and none from end on
	arrived   *[maxSpan / 64]uint64 // for those between, by number modulo maxSpan; nil until there is a gap
	shared    *[sharedRuns]arrivals // nil until there are any
	unacked   int
	latest    packet.Time
	due       packet.Time // of the next acknowledgement

	// Since the last acknowledgement:
	heard            uint8 // the sender's rails that packets came on
	marked, markedQP uint8
	probed           bool // a duplicate asked to be acknowledged
}

func (in *inbound) has(seq wire.Seq) bool { return in.arrived[seq%maxSpan/64]>>(seq%64)&1 != 0 }

func (in *inbound) flip(seq wire.Seq) { in.arrived[seq%maxSpan/64] ^= 1 << (seq % 64) }

func (in *inbound) accept(now packet.Time, link *wire.HopHeader, ackDelay time.Duration) (fresh bool) {
	seq := link.Seq
	inOrder := seq == in.next && in.next == in.end
	if inOrder {
		in.next++
		in.end++
	}
	fresh = inOrder || in.acceptOutOfOrder(seq)
	in.unacked++
	in.latest = now
	in.heard |= 1 << route(link.QP).rail()
	in.probed = in.probed || link.AckNow && !fresh
	if link.AckNow || !inOrder || in.unacked >= ackEvery {
		in.due = now
	} else {
		in.due = min(in.due, now+ackDelay)
	}
	return fresh
}

func (in *inbound) acceptOutOfOrder(seq wire.Seq) bool {
	if in.arrived == nil {
		in.arrived = new([maxSpan / 64]uint64)
	}
	if ahead := seq.Since(in.next); ahead < 0 || ahead >= maxSpan || in.has(seq) {
		return false
	}
	in.flip(seq)
	if seq.Since(in.end) >= 0 {
		in.end = seq + 1
	}
	for ; in.has(in.next); in.next++ {
		in.flip(in.next)
	}
	return true
}

// report fills in what has arrived. With more gaps than an Ack can tell, the oldest are told.
func (in *inbound) report(now packet.Time, ack *wire.Ack) {
	ack.Next, ack.Delay, ack.Stamp = in.next, now-in.latest, uint32(now)
	for i := 1; i < in.end.Since(in.next); i++ {
		switch {
		case !in.has(in.next + wire.Seq(i)):
		case ack.Count > 0 && int(ack.Ranges[ack.Count-1].End) == i:
			ack.Ranges[ack.Count-1].End++
		case ack.Count < wire.MaxAckRanges:
			ack.Ranges[ack.Count].Start, ack.Ranges[ack.Count].End = uint16(i), uint16(i+1)
			ack.Count++
		}
	}
	ack.Heard, ack.Marked, ack.QP = in.heard, in.marked, in.markedQP
	in.unacked, in.due, in.heard, in.marked, in.markedQP, in.probed = 0, packet.Never, 0, 0, 0, false
}
