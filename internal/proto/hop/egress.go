package hop

import (
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/recovery"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
)

const (
	// framing is what Ethernet, IPv4 and UDP add to a datagram, the gap between frames included.
	framing  = 66
	moreIPv6 = 20
	// paceFraction leaves room for control packets, which neither wait nor are counted, and lets a queue drain.
	paceFraction = 0.998
	// A paced egress sends at most paceRun's worth at once, and catches up on paceSlack if its timer is late.
	paceRun   = 500 * time.Microsecond
	paceSlack = 2 * time.Millisecond
	// contestLife is how long lanes count as competing after they last had data at the same time.
	contestLife = time.Second
	// guardLife is how long a link's queue is kept short after a high lane has used it.
	guardLife = time.Minute
	// A shard's claim on a paced link outlasts its next turn by claimLife. On another it is renewed with each
	// acknowledgement, and lasts for unpacedClaim queue targets.
	claimLife    = 2 * paceSlack
	unpacedClaim = 2
	// unpacedTurn is the longest turn, in bytes, that shards take on a link whose rate is unknown.
	unpacedTurn = 64 << 10
)

// An egress is the link to one machine, under a policy. Its lanes can only be arbitrated while the queue is here and
// not in the link, so it sends no faster than the link's rate. Where the policy states none, a congestion window
// finds it: the hop's own if there is one hop, and otherwise one for all. A window leaves a queue in the link, so
// while a high lane is in use the other lanes also keep to a shallow bound.
//
// Each shard has its own egress. They keep one pace, and while several have data their commonLink arbitrates.
type egress struct {
	policy  *qos.Policy
	addr    netip.Addr
	rate    float64  // bytes a second; 0 if unknown
	users   int      // hops
	members []member // the users that have data, during a transmit
	turn    int      // among the members

	arbiter qos.Arbiter
	recovery.LinkWindows
	contestedUntil packet.Time

	link    *commonLink
	shard   uint8
	awarded award // of the turn that is going on, if that is the link's and not the arbiter's
}

type member struct {
	hop     *Hop
	blocked bool // its own windows have let nothing go
}

func (e *egress) dismiss() { e.members = slices.Delete(e.members, 0, len(e.members)) }

// lanes returns those in which a hop has something to send, as a mask.
func (e *egress) lanes(h *Hop) (mask uint16) {
	levels := h.backlog.Levels()
	if levels == 0 && h.out.Lost() > 0 {
		levels = 1 << h.level
	}
	for ; levels != 0; levels &= levels - 1 {
		mask |= 1 << e.policy.Lanes[bits.TrailingZeros16(levels)]
	}
	return mask
}

// arbitrate chooses a lane, and then the next member that has data in it. A probe goes before all lanes.
func (e *egress) arbitrate(now packet.Time) turn {
	var ready uint16
	for _, m := range e.members {
		if m.hop.out.WantsProbe() {
			return turn{hop: m.hop}
		} else if !m.blocked {
			ready |= e.lanes(m.hop)
		}
	}
	a, at := e.choose(now, ready)
	if ready == 0 {
		return turn{}
	}
	if now < at {
		h := e.nextMember(ready)
		h.out.WakeAt(at)
		return turn{}
	}
	lane, bytes := a.lane, a.bytes
	if e.rate > 0 {
		bytes = min(bytes, e.quantum())
	}
	h, levels := e.nextMember(1<<lane), e.policy.LevelsIn(lane)
	waiting := h.backlog.Next(levels, backlog.Partials).Len()
	run := min(packet.RunLength(h.Datagram), (bytes+h.Datagram-1)/h.Datagram)
	window, bounded := e.bound(now, ready, waiting)
	if !bounded {
		return turn{h, levels, run, false}
	}
	room := window - e.inFlight()
	if room < min(run, max(1, waiting), window/2) {
		return turn{}
	}
	return turn{h, levels, min(run, room), true}
}

// choose returns which of the ready lanes is to send, and when.
func (e *egress) choose(now packet.Time, ready uint16) (a award, at packet.Time) {
	at = packet.Time(e.link.paidUntil.Load())
	r := e.request(now, ready, at)
	a, contested := e.link.ask(now, &r)
	e.awarded = a
	if !contested {
		lane, bytes, ok := e.arbiter.Next(r.tables, ready)
		if !ok { // another switch's policy has a level that this one lacks
			lane, bytes = bits.TrailingZeros16(ready), math.MaxInt32
		}
		a = award{lane, bytes, e.arbiter.Urgent()}
	}
	switch {
	case a.bytes == 0: // it is other shards' turn, and they will not say when that is over
		return a, max(at, now+paceRun/2)
	case a.urgent:
		return a, at - paceSlack // the other lanes then wait that much longer
	}
	return a, at
}

// request claims the ready lanes of a paced link. On another, it is as a rule the link that fills a hop's window, so
// those lanes are claimed too, unless it is the neighbour that holds them back.
func (e *egress) request(now packet.Time, ready uint16, paidUntil packet.Time) request {
	r := request{
		shard: e.shard, tables: &e.policy.Tables, claimed: ready, ready: ready, until: max(now, paidUntil) + claimLife,
		datagram: 1, quantum: e.quantum(), paced: e.rate > 0,
	}
	if !r.paced {
		r.until = now + unpacedClaim*congestion.MaxTarget
	}
	for _, m := range e.members {
		r.datagram = max(r.datagram, m.hop.Datagram)
		if o := &m.hop.out; !r.paced && !o.Timer.TimedOut() && 2*o.InFlight() < o.Limit() {
			r.claimed |= e.lanes(m.hop)
		}
	}
	return r
}

// quantum is the longest turn, in bytes.
func (e *egress) quantum() int {
	if e.rate == 0 {
		return unpacedTurn
	}
	return int(e.rate*paceRun.Seconds()) + 1
}

func (e *egress) nextMember(lanes uint16) *Hop {
	for ; ; e.turn++ {
		if m := e.members[e.turn%len(e.members)]; !m.blocked && e.lanes(m.hop)&lanes != 0 {
			return m.hop
		}
	}
}

// endTurn is told what the member that arbitrate chose has sent.
func (e *egress) endTurn(now packet.Time, sent volume) {
	if sent.packets == 0 {
		e.members[e.turn%len(e.members)].blocked = true
		return
	}
	if e.awarded.bytes > 0 {
		e.link.spend(e.shard, e.awarded.lane, sent.bytes)
	} else {
		e.arbiter.Charge(sent.bytes)
	}
	e.pay(now, sent)
	e.turn++
}

// bound returns how many packets the egress may have in flight, and notes whether that keeps some waiting. It reports false
// unless lanes compete for an unknown rate, or a high lane might.
func (e *egress) bound(now packet.Time, ready uint16, waiting int) (packets int, bounded bool) {
	if e.rate > 0 {
		return 0, false
	}
	guards := e.guards(now, ready)
	if !guards && !e.contested(now) {
		return 0, false
	}
	packets, wanted := e.Window.Size(), e.inFlight()+waiting
	if guards {
		shallow := e.Shallow.Size(&e.Window)
		if shallow < min(packets, wanted) {
			e.Shallow.Filled()
		}
		if ready&e.policy.Tables.HighLanes() != 0 { // a high lane is not to wait for the others' acknowledgements
			shallow *= 2
		}
		if shallow < packets {
			return shallow, true
		}
	}
	if packets < wanted {
		e.Window.Filled()
	}
	return packets, true
}

// guards reports whether other lanes are ready, and must keep the link's queue short for a high one. A long path is paced
// by its own window.
func (e *egress) guards(now packet.Time, ready uint16) bool {
	high := e.policy.Tables.HighLanes()
	if ready&high != 0 {
		e.link.guardedUntil.Store(int64(now + guardLife))
	}
	return ready&^high != 0 && now < packet.Time(e.link.guardedUntil.Load()) && !e.Window.Long()
}

// contested reports whether the lanes of several hops have lately had data at the same time.
func (e *egress) contested(now packet.Time) bool {
	if e.users == 1 {
		return false
	}
	var lanes uint16
	for _, m := range e.members {
		if !m.hop.out.Timer.TimedOut() {
			lanes |= e.lanes(m.hop)
		}
	}
	if bits.OnesCount16(lanes) > 1 {
		e.contestedUntil = now + contestLife
	}
	return now < e.contestedUntil
}

// inFlight leaves out the packets to a neighbour that has timed out, so that they hold up nobody else.
func (e *egress) inFlight() (packets int) {
	for _, m := range e.members {
		if o := &m.hop.out; !o.Timer.TimedOut() || e.users == 1 {
			packets += o.InFlight()
		}
	}
	return packets
}

// pay counts datagrams against the link's rate.
func (e *egress) pay(now packet.Time, sent volume) {
	bytes := sent.bytes + sent.packets*framing
	if e.addr.Is6() {
		bytes += sent.packets * moreIPv6
	}
	if e.rate > 0 {
		e.link.pay(now, time.Duration(float64(bytes)/e.rate*float64(time.Second)))
	}
}
