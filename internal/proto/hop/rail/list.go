package rail

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// A List is a hop's rails, in the order of their addresses.
type List []Rail

// Of returns a QP's rail.
func (l List) Of(id QP) *Rail { return &l[id.Rail()] }

// Addr returns a QP's rail and present source port.
func (l List) Addr(id QP) Addr { return Addr{uint8(id.Rail()), l.Of(id).QPs.all[id.index()].source} }

// Base is the shortest recent round trip on the first rail; 0 if none was measured.
func (l List) Base() time.Duration {
	if len(l) == 0 {
		return 0
	}
	return l[0].window.Base()
}

// Usable reports whether a rail is not known to be dead or slow.
func (l List) Usable(now packet.Time, i int) bool { return !l[i].down && !l.outpaced(now, &l[i]) }

// after is the QP to try when one has failed: the next rail, and after the last of them the next QP.
func (l List) after(id QP) QP {
	for closed := true; closed; closed = l.Of(id).QPs.all[id.index()].closed {
		if id.Rail()+1 < len(l) {
			id = newQP(id.Rail()+1, id.index())
		} else {
			id = newQP(0, (id.index()+1)%l[0].QPs.cfg.QPs)
		}
	}
	return id
}

// takeDown stops using a rail, unless it is the last.
func (l List) takeDown(now packet.Time, r *Rail) {
	up := 0
	for i := range l {
		if !l[i].down {
			up++
		}
	}
	if !r.down && up > 1 {
		r.down, r.tested = true, false
		r.testLater(now)
	}
}

// DueTest returns a QP on a rail that is down, if it is time to send a copy of a packet there.
func (l List) DueTest(now packet.Time) (QP, bool) {
	for i := range l {
		if r := &l[i]; r.down && now >= r.testAt {
			r.tested = true
			r.QPs.advance()
			r.testLater(now)
			return r.CurrentQP(), true
		}
	}
	return 0, false
}

// Revive takes back the tested rails on which the neighbour has heard something. It is given those as a mask.
func (l List) Revive(heard uint8) {
	for i := range l {
		if r := &l[i]; r.tested && heard&(1<<i) != 0 {
			r.down, r.tested = false, false
			if r.testPause == MaxBackoff { // it was dead, and not slow
				r.spacing.forget()
			}
		}
	}
}

// Narrowed reports a rail that has stopped carrying the hop's datagrams: what it carries now, and what it did.
func (l List) Narrowed() (limit, before int, ok bool) {
	for i := range l {
		if mtu := &l[i].MTU; mtu.Fell() > 0 {
			return mtu.Limit(), mtu.Fell(), true
		}
	}
	return 0, 0, false
}

// QPReading is what one QP has done, under all the source ports that it has had.
type QPReading struct {
	Rail, Index          int
	Sent, Lost, Replaced uint64
	Queue                time.Duration // lately
}

// Readings returns those of all QPs.
func (l List) Readings(now packet.Time) (readings []QPReading) {
	for i := range l {
		for j := range l[i].QPs.all {
			q := &l[i].QPs.all[j]
			readings = append(readings, QPReading{i, j, q.counts.sent, q.counts.lost, q.counts.replaced, q.load.Queue(now)})
		}
	}
	return readings
}
