package hop

import (
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/egress"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// minSources leaves even a single QP a fair choice of paths.
const minSources = 16

// Port is the hops that share one receive buffer and one outbox.
type Port struct {
	Endpoint
	// StaticQPs makes QPs take turns whatever their load. One that loses packets is still replaced.
	StaticQPs bool
	// ShareFrom is the least bytes of results that hops send as one shared run.
	ShareFrom int
	// Jitter is that of the process, for its driver to measure.
	Jitter *congestion.Jitter
	// Pool has the memory for frames.
	Pool *packet.Pool
	// With Sockets hops may have streams. StreamsFor then says how many each is to dial, and the Receiver gets their frames.
	Sockets    Sockets
	StreamsFor func(*Hop) int
	Receiver   Receiver
	// Stirred, if set, is called whenever a connection acts on its Stream, which it does without calling the Machine.
	Stirred func()

	rails      rail.Config
	scheduler  scheduler
	buffer     int // bytes that the socket holds
	senders    *Senders
	retargeted bool
}

// NewPort returns a Port whose socket can hold the given number of bytes of datagrams.
func NewPort(out *packet.Outbox, buffer int) *Port {
	p := &Port{
		Endpoint: Endpoint{out: out}, ShareFrom: shareFrom, Jitter: new(congestion.Jitter), buffer: buffer, senders: new(Senders),
		scheduler: scheduler{out: out, shared: sharedSender{out: out}, egresses: egress.NewTable(new(Common), 0)},
	}
	p.rails = rail.Config{QPs: 1, Sources: 1, Counters: &p.Counters}
	return p
}

// CountSendersIn is for Ports that receive on one socket. It is called before any hop is opened.
func (p *Port) CountSendersIn(s *Senders) { p.senders = s }

// Spread gives each hop so many QPs on each rail, up to MaxQPs, before any is opened. They take their source
// ports from a pool that all hops share. Without it, or with 0, all that is sent leaves from the main port.
func (p *Port) Spread(qps int) {
	if qps > 0 {
		p.rails.QPs = min(qps, MaxQPs)
		p.rails.Sources = SourcesFor(qps)
	}
}

// SpreadValidated is Spread for a switch: data leaves from no port but the main one until the neighbour has heard it.
func (p *Port) SpreadValidated(qps int) {
	p.Spread(qps)
	p.rails.Validate = qps > 0
}

// SourcesFor is the number of source ports that a Port with so many QPs may use.
func SourcesFor(qps int) int {
	if qps <= 0 {
		return 1
	}
	return min(max(minSources, 4*qps), packet.MaxSources)
}

// Sources is the number of source ports that may be used.
func (p *Port) Sources() int { return p.rails.Sources }

// Join makes the Port one shard among those that have c in common. It comes before Govern.
func (p *Port) Join(c *Common, shard uint8) { p.scheduler.egresses = egress.NewTable(c, shard) }

// Govern makes the Port serve lanes as a policy says; or with nil, all hops alike.
func (p *Port) Govern(policy *qos.Policy) {
	p.scheduler.egresses.Govern(policy)
	clear(p.Marks[:])
	for level := 0; policy != nil && level < wire.Levels; level++ {
		p.Marks[level] = packet.MarkOf(policy.DSCP[level])
	}
}

// Transmit sends what the hops may. It reports true if the outbox filled up.
func (p *Port) Transmit(now packet.Time) (more bool) { return p.scheduler.transmit(now) }

// Expire finds the packets that are to be sent again.
func (p *Port) Expire(now packet.Time) {
	for _, h := range p.scheduler.busy {
		h.acknowledge(now)
		h.out.Expire(now)
		h.streams.Expire(now)
	}
}

// Deadline is when Expire is next wanted.
func (p *Port) Deadline() packet.Time {
	deadline := packet.Never
	for _, h := range p.scheduler.busy {
		if h.hasPath() {
			deadline = min(deadline, h.in.Due(), h.out.Deadline())
		}
		deadline = min(deadline, h.streams.Deadline())
	}
	return deadline
}

// Retargeted reports whether the Target of any hop has changed since it was last called.
func (p *Port) Retargeted() bool {
	changed := p.retargeted
	p.retargeted = false
	return changed
}
