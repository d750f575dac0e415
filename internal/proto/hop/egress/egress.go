// Package egress shares out the link to a machine among lanes, as a policy says, and across the shards of a switch. It
// chooses which hop sends next and how much, and sends nothing itself.
package egress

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

// An Egress is the link to one machine, under a policy. Its lanes can only be arbitrated while the queue is here and
// not in the link, so it sends no faster than the link's rate. Where the policy states none, a congestion window
// finds it: the hop's own if there is one hop, and otherwise one for all. A window leaves a queue in the link, so
// while a high lane is in use the other lanes also keep to a shallow bound.
//
// Each shard has its own Egress. They keep one pace, and while several have data their commonLink arbitrates.
type Egress struct {
	recovery.LinkWindows // for the Senders of its hops to feed

	policy  *qos.Policy
	addr    netip.Addr
	rate    float64  // bytes a second; 0 if unknown
	users   int      // hops
	members []Member // the users that have data, during a transmit
	turn    int      // among the members

	arbiter        qos.Arbiter
	contestedUntil packet.Time

	link    *commonLink
	shard   uint8
	awarded award // of the turn that is going on, if that is the link's and not the arbiter's
}

// A Member is a hop that has data for an Egress.
type Member struct {
	ID       int // the caller's name for it
	Backlog  *backlog.Backlog
	Sender   *recovery.Sender
	Datagram int
	Level    *uint8 // of the latest data that it sent, in which it resends

	blocked bool // its own windows have let nothing go
}

// A Turn lets a Member send one run.
type Turn struct {
	ID       int
	Levels   uint16 // the service levels that it may serve, as a mask
	Packets  int    // at most
	Windowed bool   // the Egress's congestion window has allowed them, in place of the hop's own
}

// Enlist adds a Member until Dismiss, and reports whether it is the first.
func (e *Egress) Enlist(m Member) (first bool) {
	e.members = append(e.members, m)
	return len(e.members) == 1
}

// Dismiss removes all Members.
func (e *Egress) Dismiss() { e.members = slices.Delete(e.members, 0, len(e.members)) }

// Paced reports whether the policy states the link's rate.
func (e *Egress) Paced() bool { return e.rate > 0 }

// lanes returns those in which a hop has something to send, as a mask.
func (e *Egress) lanes(m *Member) (mask uint16) {
	levels := m.Backlog.Levels()
	if levels == 0 && m.Sender.Lost() > 0 {
		levels = 1 << *m.Level
	}
	for ; levels != 0; levels &= levels - 1 {
		mask |= 1 << e.policy.Lanes[bits.TrailingZeros16(levels)]
	}
	return mask
}

// Arbitrate chooses a lane, and then the next Member that has data in it. A probe goes before all lanes. It reports false if
// none may send.
func (e *Egress) Arbitrate(now packet.Time) (Turn, bool) {
	var ready uint16
	for i := range e.members {
		m := &e.members[i]
		if m.Sender.WantsProbe() {
			return Turn{ID: m.ID}, true
		} else if !m.blocked {
			ready |= e.lanes(m)
		}
	}
	a, at := e.choose(now, ready)
	if ready == 0 {
		return Turn{}, false
	}
	if now < at {
		e.nextMember(ready).Sender.WakeAt(at)
		return Turn{}, false
	}
	lane, bytes := a.lane, a.bytes
	if e.rate > 0 {
		bytes = min(bytes, e.quantum())
	}
	m, levels := e.nextMember(1<<lane), e.policy.LevelsIn(lane)
	waiting := m.Backlog.Next(levels, backlog.Partials).Len()
	run := min(packet.RunLength(m.Datagram), (bytes+m.Datagram-1)/m.Datagram)
	window, bounded := e.bound(now, ready, waiting)
	if !bounded {
		return Turn{m.ID, levels, run, false}, true
	}
	room := window - e.inFlight()
	if room < min(run, max(1, waiting), window/2) {
		return Turn{}, false
	}
	return Turn{m.ID, levels, min(run, room), true}, true
}

// choose returns which of the ready lanes is to send, and when.
func (e *Egress) choose(now packet.Time, ready uint16) (a award, at packet.Time) {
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
func (e *Egress) request(now packet.Time, ready uint16, paidUntil packet.Time) request {
	r := request{
		shard: e.shard, tables: &e.policy.Tables, claimed: ready, ready: ready, until: max(now, paidUntil) + claimLife,
		datagram: 1, quantum: e.quantum(), paced: e.rate > 0,
	}
	if !r.paced {
		r.until = now + unpacedClaim*congestion.MaxTarget
	}
	for i := range e.members {
		m := &e.members[i]
		r.datagram = max(r.datagram, m.Datagram)
		if s := m.Sender; !r.paced && !s.Timer.TimedOut() && 2*s.InFlight() < s.Limit() {
			r.claimed |= e.lanes(m)
		}
	}
	return r
}

// quantum is the longest turn, in bytes.
func (e *Egress) quantum() int {
	if e.rate == 0 {
		return unpacedTurn
	}
	return int(e.rate*paceRun.Seconds()) + 1
}

func (e *Egress) nextMember(lanes uint16) *Member {
	for ; ; e.turn++ {
		if m := &e.members[e.turn%len(e.members)]; !m.blocked && e.lanes(m)&lanes != 0 {
			return m
		}
	}
}

// EndTurn is told what the Member that Arbitrate chose has sent.
func (e *Egress) EndTurn(now packet.Time, packets, bytes int) {
	if packets == 0 {
		e.members[e.turn%len(e.members)].blocked = true
		return
	}
	if e.awarded.bytes > 0 {
		e.link.spend(e.shard, e.awarded.lane, bytes)
	} else {
		e.arbiter.Charge(bytes)
	}
	e.Pay(now, packets, bytes)
	e.turn++
}

// bound returns how many packets the egress may have in flight, and notes whether that keeps some waiting. It reports false
// unless lanes compete for an unknown rate, or a high lane might.
func (e *Egress) bound(now packet.Time, ready uint16, waiting int) (packets int, bounded bool) {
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
func (e *Egress) guards(now packet.Time, ready uint16) bool {
	high := e.policy.Tables.HighLanes()
	if ready&high != 0 {
		e.link.guardedUntil.Store(int64(now + guardLife))
	}
	return ready&^high != 0 && now < packet.Time(e.link.guardedUntil.Load()) && !e.Window.Long()
}

// contested reports whether the lanes of several hops have lately had data at the same time.
func (e *Egress) contested(now packet.Time) bool {
	if e.users == 1 {
		return false
	}
	var lanes uint16
	for i := range e.members {
		m := &e.members[i]
		if !m.Sender.Timer.TimedOut() {
			lanes |= e.lanes(m)
		}
	}
	if bits.OnesCount16(lanes) > 1 {
		e.contestedUntil = now + contestLife
	}
	return now < e.contestedUntil
}

// inFlight leaves out the packets to a neighbour that has timed out, so that they hold up nobody else.
func (e *Egress) inFlight() (packets int) {
	for i := range e.members {
		if s := e.members[i].Sender; !s.Timer.TimedOut() || e.users == 1 {
			packets += s.InFlight()
		}
	}
	return packets
}

// Pay counts datagrams against the link's rate.
func (e *Egress) Pay(now packet.Time, packets, bytes int) {
	bytes += packets * framing
	if e.addr.Is6() {
		bytes += packets * moreIPv6
	}
	if e.rate > 0 {
		e.link.pay(now, time.Duration(float64(bytes)/e.rate*float64(time.Second)))
	}
}
