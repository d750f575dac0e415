package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxSpan bounds the numbers in use at once, from the oldest unacknowledged to the newest.
	maxSpan = 1<<15 - 1
	// A receiver acknowledges after ackEvery packets, or its ackDelay after the first, whichever is sooner.
	ackEvery = 16
	// In a wideWindow the packets that it has yet to count are too few to hold the sender up.
	wideWindow = 4 * ackEvery
)

// A hop counts as a sender for one to two creditPeriods after its last packet, or over a pause of all for idlePeriods.
const (
	creditPeriod = 12 * congestion.MaxTarget
	idlePeriods  = 8
)

// credit divides a socket's receive buffer among the hops that have lately sent to it.
type credit struct {
	buffer  int // bytes
	senders *Senders
}

// Senders counts the hops that have lately sent to one socket. The zero value is ready.
type Senders struct {
	period      int64 // its number, from 1
	now, before int   // in that period, and in the one before
}

// CountSendersIn is for Ports that receive on one socket. It is called before any hop is opened.
func (p *Port) CountSendersIn(s *Senders) { p.credit.senders = s }

// heard counts a sender that was last heard in the given period, and returns the current one.
func (c *credit) heard(now packet.Time, last int64) int64 {
	s := c.senders
	if period := int64(now/creditPeriod) + 1; period != s.period {
		if period-s.period > idlePeriods {
			s.now = 0
		}
		*s = Senders{period: period, before: s.now}
	}
	if last != s.period {
		s.now++
	}
	return s.period
}

// each is one sender's part of the buffer, in datagrams of the given size.
func (c *credit) each(datagram int) uint16 {
	return uint16(min(max(1, c.buffer/max(1, c.senders.now, c.senders.before)/datagram), maxSpan))
}

// inbound is the receiving half of a hop.
type inbound struct {
	next, end wire.Seq              // all before next have arrived, and none from end on
	arrived   ranges                // those between
	shared    *[sharedRuns]arrivals // nil until there are any
	leads     *[sharedRuns]lead     // likewise
	latest    packet.Time
	due       packet.Time // of the next acknowledgement
	news      news
}

// news is what has happened since the last acknowledgement.
type news struct {
	packets          int
	rails            uint8 // the sender's, on which they came, as a mask
	marked, markedQP uint8
	probed           bool // a duplicate asked to be acknowledged
}

func (in *inbound) accept(now packet.Time, header *wire.HopHeader, ackDelay time.Duration) (fresh bool) {
	seq := header.Seq
	inOrder := seq == in.next && in.next == in.end
	if inOrder {
		in.next++
		in.end++
	}
	fresh = inOrder || in.acceptOutOfOrder(seq)
	in.news.packets++
	in.latest = now
	in.news.rails |= 1 << qpID(header.QP).rail()
	in.news.probed = in.news.probed || header.AckNow && !fresh
	if header.AckNow || !inOrder || in.news.packets >= ackEvery {
		in.due = now
	} else {
		in.due = min(in.due, now+ackDelay)
	}
	return fresh
}

func (in *inbound) acceptOutOfOrder(seq wire.Seq) bool {
	if ahead := seq.Since(in.next); ahead < 0 || ahead >= maxSpan || !in.arrived.add(seq) {
		return false
	}
	if seq.Since(in.end) >= 0 {
		in.end = seq + 1
	}
	in.next = in.arrived.advance(in.next)
	return true
}

// report fills in what has arrived. With more news than an Ack can tell, another is due at once.
func (in *inbound) report(now packet.Time, ack *wire.Ack) {
	ack.Next, ack.Delay, ack.Stamp = in.next, now-in.latest, uint32(now)
	ack.Heard, ack.Marked, ack.QP = in.news.rails, in.news.marked, in.news.markedQP
	in.due = packet.Never
	if in.arrived.report(ack) {
		in.due = now
	}
	in.news = news{}
}
