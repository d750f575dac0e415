package hop

import (
	"math"
	"math/bits"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
)

const (
	// framing is what Ethernet, IPv4 and UDP add to a datagram, the gap between frames included.
	framing  = 66
	moreIPv6 = 20
	// paceShare leaves room for control packets, which neither wait nor are counted, and lets a queue drain.
	paceShare = 0.998
	// A paced egress sends at most paceRun's worth at once, and catches up on paceSlack if its timer is late.
	paceRun   = 500 * time.Microsecond
	paceSlack = 2 * time.Millisecond
	// contestLife is how long lanes count as competing after they last had data at the same time.
	contestLife = time.Second

	allLanes = math.MaxUint16
)

// An egress is the hops to one machine, which share a link. Its lanes can only be arbitrated while the queue
// is here and not in the link, so it sends no faster than the link's rate. Where nobody has said what that
// is, a congestion window finds it: the hop's own if there is one hop, and otherwise one for all.
type egress struct {
	addr  netip.Addr
	rate  float64 // bytes a second; 0 if unknown
	users int
	busy  []*Hop // in this Transmit
	turn  int

	arbiter        qos.Arbiter
	paidUntil      packet.Time // when the link will have carried what was sent
	window         congestion.Window
	contestedUntil packet.Time
}

// Govern makes the Port serve lanes as a policy says; or with nil, all hops alike.
func (p *Port) Govern(policy *qos.Policy) {
	p.policy, p.egresses = policy, map[netip.Addr]*egress{}
	for level := range p.Marks {
		if p.Marks[level] = 0; policy != nil {
			p.Marks[level] = packet.MarkOf(policy.DSCP[level])
		}
	}
}

func (p *Port) laneBit(level uint8) uint16 {
	if p.policy == nil {
		return 1
	}
	return 1 << p.policy.Lanes[level]
}

func (h *Hop) enter() *egress {
	p, addr := h.port, h.Path.Remote.Addr()
	e := p.egresses[addr]
	if e == nil {
		e = &egress{addr: addr, window: congestion.Window{Target: p.target}}
		p.egresses[addr] = e
	}
	if h.out.egress != e {
		h.leave()
		h.out.egress = e
		e.users++
		e.rate = paceShare * float64(p.policy.Rate(h.Name, addr.String())) / 8
	}
	return e
}

func (h *Hop) leave() {
	if e := h.out.egress; e != nil && h.port.egresses[e.addr] == e {
		if e.users--; e.users == 0 {
			delete(h.port.egresses, e.addr)
		}
	}
	h.out.egress = nil
}

// arbitrate is Transmit under a policy. Egresses take turns, a run at a time.
func (p *Port) arbitrate(now packet.Time) (more bool) {
	p.active = p.active[:0]
	for _, h := range p.busy {
		// One with no data may have been closed, and would then never leave again.
		if h.held = false; h.routed() && h.waiting+h.out.sent.Len() > 0 {
			e := h.enter()
			if len(e.busy) == 0 {
				p.active = append(p.active, e)
			}
			e.busy = append(e.busy, h)
		}
	}
	for idle := 0; idle < len(p.active) && !more; p.turn++ {
		if more = !p.out.Roomy(); !more {
			if idle++; p.active[p.turn%len(p.active)].transmit(now, p) {
				idle = 0
			}
		}
	}
	for _, e := range p.active {
		clear(e.busy)
		e.busy = e.busy[:0]
	}
	return more
}

// lanes returns the mask of those in which a hop has something to send.
func (h *Hop) lanes() (mask uint16) {
	for _, b := range h.backlogs {
		if b.len() > 0 {
			mask |= h.port.laneBit(b.level)
		}
	}
	if mask == 0 && h.out.lost > 0 {
		return h.port.laneBit(h.level)
	}
	return mask
}

// transmit sends at most one run, and reports whether it is worth calling again.
func (e *egress) transmit(now packet.Time, p *Port) bool {
	var ready uint16
	for _, h := range e.busy {
		if h.sendProbe(now) {
			return true
		}
		if !h.held {
			ready |= h.lanes()
		}
	}
	if ready == 0 {
		return false
	}
	lane, bytes, ok := e.arbiter.Next(&p.policy.Tables, ready)
	at := e.paidUntil
	if e.arbiter.Urgent() {
		at -= paceSlack // the others make up for it
	}
	if now < at {
		h := e.hopWith(ready)
		h.out.pacedAt = min(h.out.pacedAt, at)
		return false
	}
	if !ok { // another switch's policy has a level that this one lacks
		lane, bytes = bits.TrailingZeros16(ready), math.MaxInt32
	}
	if e.rate > 0 {
		bytes = min(bytes, int(e.rate*paceRun.Seconds())+1)
	}
	h := e.hopWith(1 << lane)
	queue := h.nextBacklog(1 << lane).first(partials)
	run, room := min(packet.RunLength(h.Datagram), (bytes+h.Datagram-1)/h.Datagram), e.room(now)
	if room < queue.Len() {
		e.window.Filled()
	}
	if room < min(run, max(1, queue.Len()), e.window.Size()/2) {
		return false
	}
	written, sent := p.written, p.Sent+p.Resent
	if h.held = !h.sendRun(now, queue, min(run, room), room != math.MaxInt); !h.held {
		e.arbiter.Charge(p.written - written)
		e.pay(now, p.written-written, int(p.Sent+p.Resent-sent))
		e.turn++
	}
	return true
}

func (e *egress) hopWith(lanes uint16) *Hop {
	for ; ; e.turn++ {
		if h := e.busy[e.turn%len(e.busy)]; !h.held && h.lanes()&lanes != 0 {
			return h
		}
	}
}

// room is how many more packets may be in flight. Those to a neighbour that has gone quiet hold up nobody.
func (e *egress) room(now packet.Time) int {
	if e.rate > 0 || e.users == 1 {
		return math.MaxInt
	}
	var lanes uint16
	room := e.window.Size()
	for _, h := range e.busy {
		if h.out.timeouts == 0 {
			room -= h.out.inFlight
			lanes |= h.lanes()
		}
	}
	if bits.OnesCount16(lanes) > 1 {
		e.contestedUntil = now + contestLife
	}
	if now >= e.contestedUntil {
		return math.MaxInt
	}
	return room
}

// pay counts datagrams against the link's rate.
func (e *egress) pay(now packet.Time, bytes, packets int) {
	if bytes += packets * framing; e.addr.Is6() {
		bytes += packets * moreIPv6
	}
	if e.rate > 0 {
		e.paidUntil = max(e.paidUntil, now-paceSlack) + time.Duration(float64(bytes)/e.rate*float64(time.Second))
	}
}
