package rail

import (
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// spread is how many queue targets slower than the best a rail may be, and still be used.
	spread = 2
	// In a wideWindow the packets that the receiver has yet to count are too few to hold the sender up.
	wideWindow = 4 * ack.Every
)

// A Demand asks to send a run.
type Demand struct {
	Ready, Run      int  // packets that are waiting, and the most that one run may have
	Limit, InFlight int  // the most that the neighbour's credit lets be in flight on all rails, and how many are
	Governed        bool // an egress may keep to a narrower window than the rail's
}

// A Grant lets so many packets go on a rail. With AckNow the last asks to be acknowledged at once.
type Grant struct {
	Rail, Packets int
	AckNow        bool
}

// Allow grants a run on the quickest rail that has room for one. A rail gets only what it would deliver before the best rail
// alone had delivered all that is ready, so a slow one is never what an operation waits for.
//
// It also returns when a rail that only its pace has held back may send, or packet.Never.
func (l List) Allow(now packet.Time, d *Demand) (g Grant, pacedAt packet.Time) {
	if len(l) == 1 {
		return l[0].allow(now, d, d.Run)
	}
	alone := l.soonest(now, d.Ready)
	var allotted [wire.MaxRails]int
	best := packet.Never
	for i := range l {
		r := &l[i]
		if n := min(d.Run, l.allotment(now, r, d.Ready, alone)); !r.down && n >= min(d.Ready, d.Run, minTrain) {
			allotted[i] = n
			best = min(best, r.delay(now))
		}
	}
	limit := best + spread*l[0].target()
	pacedAt = packet.Never
	for i := range l {
		if r := &l[i]; allotted[i] > 0 && r.delay(now) < limit {
			offer, at := r.allow(now, d, allotted[i])
			pacedAt = min(pacedAt, at)
			if offer.Packets > 0 {
				g, limit = offer, r.delay(now)
			}
		}
	}
	return g, pacedAt
}

// allow waits for room for a long run rather than grant a short one.
func (r *Rail) allow(now packet.Time, d *Demand, run int) (g Grant, pacedAt packet.Time) {
	window := r.window.Size()
	run = min(run, r.window.Run())
	room := min(window-r.inFlight, d.Limit-d.InFlight)
	if window-r.inFlight < d.Ready && window < d.Limit {
		r.window.Filled()
	}
	if room < min(d.Ready, run, (min(window, d.Limit)+1)/2) {
		return Grant{}, packet.Never
	}
	if at := r.pacer.ReadyAt(); now < at {
		return Grant{}, at
	}
	n := min(d.Ready, run, room)
	filling := 2*(r.inFlight+n) > window || 2*(d.InFlight+n) > d.Limit
	// Acknowledgements take the link from data, and the receiver's own count serves a wide window that is fed in short
	// runs, as those to a rank and of a punctual hop are.
	trickle := (r.window.Downlink || r.target() < congestion.MaxTarget) && !d.Governed && n < ack.Every && min(window, d.Limit) >= wideWindow
	return Grant{r.index, n, filling && !trickle}, packet.Never
}

// outpaced reports whether another rail is known to be several times as fast.
func (l List) outpaced(now packet.Time, r *Rail) bool {
	for i := range l {
		if each := l[i].spacing.at(now); !l[i].down && each > 0 && 4*each < r.spacing.at(now) {
			return true
		}
	}
	return false
}

// soonest is how long the best rail alone would take to deliver n more packets.
func (l List) soonest(now packet.Time, n int) time.Duration {
	soonest := packet.Never
	for i := range l {
		if r := &l[i]; !r.down {
			soonest = min(soonest, r.finish(now, n))
		}
	}
	return soonest
}

// allotment is how many packets a rail may take, of a backlog that the best rail alone would deliver in the given time.
// Estimates are rough, so a rail that could add little leaves a margin.
func (l List) allotment(now packet.Time, r *Rail, backlog int, alone time.Duration) int {
	if r.finish(now, backlog) > alone && l.outpaced(now, r) {
		alone /= 2
	}
	each := r.spacing.at(now)
	if each == 0 || alone == packet.Never {
		return math.MaxInt // a rail that is not measured may try
	}
	return int((alone-r.window.Base())/each) - r.inFlight
}

// GiveUpSlow reports whether another rail would be far quicker about what one has in flight. If so it counts that against
// the slow one, and the caller is to send those packets again.
func (l List) GiveUpSlow(now packet.Time, i int) bool {
	r := &l[i]
	slow := r.inFlight > 0 && l.outpaced(now, r) && r.finish(now, 0) > 2*l.soonest(now, r.inFlight)
	if slow {
		r.spacing.setBack(now, now)
	}
	return slow
}
