// Package hop carries data packets to one neighbour and no further: it numbers them, keeps and resends
// what is unacknowledged, and keeps within the neighbour's credit and the path's window.
//
// A hop makes loss cheap; it is not what makes sums right. It delivers out of order, and a new session
// may deliver again what an old one did.
package hop

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// sharePeriod, in queue targets, is how long a hop counts as a sender after its last packet: between one and two of these.
const sharePeriod = 12

// minSources leaves even a single QP a fair choice of paths.
const minSources = 16

// Counters count data packets, and what befell them.
type Counters struct {
	Sent, Resent, Duplicates uint64
	Marked                   uint64 // acknowledgements that told of congestion marks
	Shared                   uint64 // of those sent, the ones whose bytes other hops sent too
	Replaced                 uint64 // QPs that were given a fresh source port
	Cut                      uint64 // of those sent or resent, the ones that went in pieces
}

// Add counts in another Port's.
func (c *Counters) Add(d *Counters) {
	c.Sent, c.Resent, c.Duplicates = c.Sent+d.Sent, c.Resent+d.Resent, c.Duplicates+d.Duplicates
	c.Marked, c.Shared, c.Replaced = c.Marked+d.Marked, c.Shared+d.Shared, c.Replaced+d.Replaced
	c.Cut += d.Cut
}

// Port is the hops that share one receive buffer and one outbox.
type Port struct {
	Counters
	// StaticQPs makes QPs take turns whatever their load. One that loses packets is still replaced.
	StaticQPs bool
	// Marks has the DSCP of each service level.
	Marks [wire.Levels]packet.Mark

	// ShareFrom is the least bytes of results that hops send as one shared run.
	ShareFrom int

	target, ackDelay time.Duration
	qps, sources     int // on each rail of a hop; source ports in all

	out    *packet.Outbox
	opened []byte // the packet in hand, decrypted
	whole  []byte // the packet that is being sent in pieces
	buffer int
	busy   []*Hop // every hop with something to send, or a timer
	turn   int    // which of them is served first

	policy   *qos.Policy
	egresses map[netip.Addr]*egress
	active   []*egress // reused
	written  int       // bytes of data
	nothing  backlog
	sharing
	reassembly reassembly

	period              int64 // counts sharePeriods, from 1
	senders, oldSenders int   // hops that sent to us in this period, and in the one before
}

// NewPort returns a Port whose socket can hold the given number of bytes of datagrams.
// The queue target is the queueing delay that its hops tolerate; 0 stands for congestion.DefaultTarget.
func NewPort(out *packet.Outbox, buffer int, queueTarget time.Duration) *Port {
	target := cmp.Or(queueTarget, congestion.DefaultTarget)
	return &Port{out: out, buffer: buffer, target: target, ackDelay: target * 5 / 8, qps: 1, sources: 1, ShareFrom: shareFrom}
}

// Spread gives each hop so many QPs on each rail, up to MaxQPs, before any is opened. They take their source
// ports from a pool that all hops share. Without it, or with 0, all that is sent leaves from the main port.
func (p *Port) Spread(qps int) {
	if qps > 0 {
		p.qps = min(qps, MaxQPs)
		p.sources = min(max(minSources, 4*p.qps), packet.MaxSources)
	}
}

// Sources is the number of source ports that may be used.
func (p *Port) Sources() int { return p.sources }

// QueueTarget is the queueing delay that the hops tolerate.
func (p *Port) QueueTarget() time.Duration { return p.target }

func (p *Port) wake(h *Hop) {
	if !h.busy {
		h.busy, p.busy = true, append(p.busy, h)
	}
}

func (p *Port) heard(now packet.Time, h *Hop) {
	if period := int64(now/(sharePeriod*p.target)) + 1; period != p.period {
		p.period, p.oldSenders, p.senders = period, p.senders, 0
	}
	if h.period != p.period {
		h.period = p.period
		p.senders++
	}
}

// credit is one sender's share of the receive buffer, in datagrams of the given size.
func (p *Port) credit(datagram int) uint16 {
	return uint16(min(max(1, p.buffer/max(1, p.senders, p.oldSenders)/datagram), maxSpan))
}

// Transmit sends acknowledgements, then results, then partials: a result frees window at every rank,
// and a partial only uses it. Hops take turns, a run at a time. It reports true if the outbox filled up.
func (p *Port) Transmit(now packet.Time) (more bool) {
	for _, h := range p.busy {
		h.acknowledge(now)
		h.rescue(now)
	}
	if p.policy != nil && p.arbitrate(now) || p.policy == nil && p.share(now) {
		return true
	}
	for class := results; p.policy == nil && class < classes; class++ {
		for idle := 0; idle < len(p.busy); p.turn++ {
			if !p.out.Roomy() {
				return true
			}
			if idle++; p.busy[p.turn%len(p.busy)].transmit(now, class) {
				idle = 0
			}
		}
	}
	p.busy = slices.DeleteFunc(p.busy, func(h *Hop) bool {
		h.busy = !h.idle()
		return !h.busy
	})
	return false
}

// Expire finds the packets that are to be sent again.
func (p *Port) Expire(now packet.Time) {
	for _, h := range p.busy {
		h.acknowledge(now)
		h.out.expire(now)
	}
}

// Deadline is when Expire is next wanted.
func (p *Port) Deadline() packet.Time {
	deadline := packet.Never
	for _, h := range p.busy {
		if h.routed() {
			deadline = min(deadline, h.in.due, h.out.deadline())
		}
	}
	return deadline
}
