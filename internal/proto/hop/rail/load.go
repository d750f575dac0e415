package rail

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// leastAhead packets keep a link busy from one acknowledgement to the next, and through some error in its rate.
const leastAhead = ack.Every + ack.Every/2

// A Load is what a hop has yet to deliver.
type Load struct {
	Packets int // waiting, lost or in flight
	Limit   int // as in a Demand
	// When the oldest packet and the oldest frame on a stream were first sent; packet.Never for none.
	OldestPacket, OldestFrame packet.Time
}

// Delay is the queueing, beyond the base round trip, that one more packet would meet on the best rail, with a penalty for
// recent losses and marks.
func (s *Set) Delay(now packet.Time, load Load) time.Duration {
	best, windows := &s.List[0], 0
	for i := range s.List {
		if r := &s.List[i]; !r.down {
			windows += r.window.Size()
			if best.down || r.delay(now) < best.delay(now) {
				best = r
			}
		}
	}
	base, queue := best.window.Base(), best.load.Queue(now)
	if load.OldestPacket != packet.Never {
		queue = max(queue, now-load.OldestPacket-base-s.AckDelay()-s.reverse.Queued())
	}
	if load.OldestFrame != packet.Never {
		queue = max(queue, now-load.OldestFrame-base-s.AckDelay())
	}
	// What does not fit the window leaves at one window for each round trip.
	limit := min(load.Limit, windows)
	behind := max(0, load.Packets-limit)
	return queue + (base+queue)*time.Duration(behind)/time.Duration(limit) + best.load.Penalty(now)
}

// Overfills reports whether so many packets are more than keep the rails busy, by more than a margin for each rail. It is
// false on a long path, which is paced.
func (s *Set) Overfills(packets, margin int) bool {
	for i := range s.List {
		r := &s.List[i]
		if r.window.Long() {
			return false
		}
		packets -= max(margin, ack.Every) + r.pipe.Size(r.window.Floor()+s.reverse.Queued(), ack.MaxSpan)
	}
	return packets > 0
}

// RefillAt is when more must follow so many packets, to keep a link busy though the sender may pause for a time. It is known
// only for one rail that is not long.
func (l List) RefillAt(packets int, busySince packet.Time, pause time.Duration) (at packet.Time, known bool) {
	if len(l) != 1 || l[0].window.Long() {
		return 0, false
	}
	drain := &l[0].drain
	return drain.EmptyAt(packets, busySince) - max(pause, drain.Takes(leastAhead)), true
}
