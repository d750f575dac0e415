// Package relay is the switch's Machine: partials merge on their way to the leader, and results split on
// their way back. All that it knows it learns from its ranks and neighbours, and all of it may be lost at any time.
//
// A Switch only wires parts together. A data packet passes ingress, forward.Merger and forward.Sender, in that order.
//
//	budget   the memory limit, and each job's share of the packets that may wait
//	job      jobs, their members, and at which switch each rank is
//	link     sessions with neighbouring switches
//	nexthop  the choice of a packet's link, and the loads that it goes by
//	forward  merging partials, and queueing them and results on hops
//	report   how hops fare, for each job's judges
//	history  the jobs that have ended, and those that wait in Join
//
// The fabric's records and graph are in package route, and the slots in package aggregator.
package relay

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/forward"
	"github.com/braid-collectives/braid/internal/proto/relay/history"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/internal/proto/relay/report"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// The most heap that each thing takes.
const (
	recordBytes     = 768
	owedBytes       = 96 // for each record and link
	connectionBytes = 4 << 10
	entryBytes      = 400 // a block that the slots track
)

// drainQuiet is how long a draining switch must have carried nothing for its neighbours to have routed round it.
const drainQuiet = 100 * time.Millisecond

// Config configures a Switch.
type Config struct {
	Name      string
	Key       wire.Key // of the fabric, and of the jobs of no tenant
	Encrypt   bool
	Limits    job.Limits
	Memory    int64            // for slots, and for all else that grows with traffic beyond the floors
	Scalar    bool             // no SIMD
	Buffer    int              // bytes of datagrams that the socket can hold
	Peers     []netip.AddrPort // neighbouring switches to ask for a link
	Static    bool             // packets keep to their default paths, whatever the load
	Reports   bool             // it tells the judges of each job how its hops fare
	Overflows func() uint32    // of the socket, for those reports; may be nil
	Random    *rand.Rand
	Log       *slog.Logger
	// Spread makes jobs use all shards from the start, and not only once the first is crowded.
	Spread bool
	// QPs is how many each hop may have on each rail. With 0, all leaves from the main port.
	QPs int
	// NIC, if set, numbers the NIC that leads to an address, or returns 0. Shards call it at the same time.
	NIC func(netip.Addr) uint32
	// Collect, if set, is to return the heap's garbage to the OS, and then call done from any goroutine. Until
	// then the garbage counts against Memory.
	Collect   func(done func())
	ShareFrom int // hop.Port's, for tests; 0 for the default
}

// Switch implements packet.Machine. It must be closed.
type Switch struct {
	self      *shard.Self
	pool      *packet.Pool
	fabric    *route.Fabric
	links     *link.Set
	monitor   *nexthop.Monitor
	chooser   *nexthop.Chooser
	jobs      *job.Table
	members   *job.Members
	merger    *forward.Merger
	sender    *forward.Sender
	reporter  *report.Reporter
	chronicle *chronicle
	reception *reception
	ingress   *ingress
	frames    *frames
	placer    *placer
	upkeep    *upkeep

	connections       budget.Claim
	reports, draining bool
}

// New returns a Switch that knows no job.
func New(cfg Config, out *packet.Outbox) *Switch {
	return newShard(cfg, shard.New(wire.Nonce(cfg.Random.Uint64()), out, cfg.Buffer), new(budget.Budget), cfg.Random)
}

// newShard completes self from cfg, and draws the secret of its cookies from secret.
func newShard(cfg Config, self *shard.Self, shared *budget.Budget, secret *rand.Rand) *Switch {
	self.Name, self.Encrypt, self.Random, self.Log = cfg.Name, cfg.Encrypt, cfg.Random, cfg.Log
	self.Port.ShareFrom = cmp.Or(cfg.ShareFrom, self.Port.ShareFrom)
	self.Port.SpreadValidated(cfg.QPs)
	memory := budget.NewAllowances(shared, cfg.Memory)
	records, entries := &budget.Claim{Of: &memory.Sessions}, &budget.Claim{Of: &memory.Caches}
	// Links and members tell the placer of changes, so it exists before them and is filled in last.
	s := &Switch{self: self, pool: new(packet.Pool), placer: new(placer), connections: budget.Claim{Of: &memory.Sessions}, reports: cfg.Reports}

	s.fabric = route.NewFabric(self.ID, func(now packet.Time) { s.links.Wake(now) })
	s.fabric.Records.Fits = func(n int) bool { return records.Resize(n * (recordBytes + owedBytes*len(s.links.All()))) }
	s.links = link.NewSet(self, cfg.Key, s.fabric.Records, s.placer)
	routes := &nexthop.Routes{Fabric: s.fabric, Links: s.links.All, Loads: nexthop.NewLoads(congestion.MaxTarget)}
	s.monitor = nexthop.NewMonitor(self, s.links, routes, cfg.Static)
	s.chooser = &nexthop.Chooser{Loads: routes.Loads, Static: cfg.Static}

	policy := new(job.Policy)
	s.jobs = job.NewTable(memory, policy, cfg.Encrypt)
	s.members = job.NewMembers(self, s.jobs, cfg.Limits, cfg.Spread, s.placer.soon)
	s.members.NIC = cfg.NIC
	s.reporter = report.New(self, s.links.All, &memory.Caches, cfg.Buffer)
	s.reporter.Intake.Overflows = cfg.Overflows
	s.chronicle = &chronicle{self, s.links, s.reporter, history.New()}
	s.members.Arrived = s.chronicle.history.Returned

	buffer := &budget.Buffer{Room: &memory.Packets, Pool: s.pool, Holdings: s.jobs.Holdings}
	s.sender = &forward.Sender{
		Jobs: s.jobs, Policy: policy, Links: s.links.All, Chooser: s.chooser, Monitor: s.monitor, Buffer: buffer, Pool: s.pool, Drops: self.Drops,
	}
	buffer.Shed = s.sender.Shed
	s.merger = forward.NewMerger(aggregator.Config{
		Memory: cfg.Memory, Mapped: &shared.Slots, Others: &shared.Heap, Scalar: cfg.Scalar,
		Track: func(n int) bool { return entries.Resize(n * entryBytes) },
	}, s.sender, s.fabric, congestion.MaxTarget)
	policy.WeighSlots = s.merger.Weigh

	s.reception = newReception(self, join.NewGate(cfg.Key, secret, self.Out, self.Drops), s.fabric, s.links, s.members, history.NewLobby(s.chronicle.history))
	s.upkeep = &upkeep{memory: memory, pool: s.pool, links: s.links, jobs: s.jobs, collect: cfg.Collect}
	s.ingress = &ingress{
		links: s.links, jobs: s.jobs, members: s.members, policy: policy, buffer: buffer, merger: s.merger, placer: s.placer, upkeep: s.upkeep, drops: self.Drops,
	}
	s.frames = &frames{ingress: s.ingress, pool: s.pool, key: cfg.Key}
	self.Port.Pool, self.Port.Receiver, self.Port.StreamsFor = s.pool, s.frames, s.frames.wanted
	*s.placer = placer{
		fabric: s.fabric, links: s.links, routes: routes, monitor: s.monitor, jobs: s.jobs, members: s.members, policy: policy,
		merger: s.merger, sender: s.sender, reporter: s.reporter, upkeep: s.upkeep, chronicle: s.chronicle, dueAt: packet.Never,
	}
	s.links.SetPeers(0, cfg.Peers)
	return s
}

// Receive implements packet.Machine.
func (s *Switch) Receive(now packet.Time, from packet.Path, datagram []byte) {
	kind, sender, err := wire.Peek(datagram)
	if err == nil && sender.Shard != s.self.Index { // one that this switch lacks, and that a neighbour with more keeps asking for
		return
	}
	if err != nil || kind.Handshake() {
		s.reception.receive(now, from, kind, datagram)
		return
	}
	s.reporter.Intake.Bytes += uint64(len(datagram))
	if sender.Switch {
		from.Remote = s.links.Origin(from.Remote, sender.Rank)
	}
	if s.self.Encrypt || hop.Absorbs(kind) {
		h := s.ingress.hopOf(from, sender)
		if h == nil {
			s.self.Drops[packet.Unknown]++
			return
		}
		datagram, err = h.Open(datagram)
		if err == nil && hop.Absorbs(kind) {
			kind, datagram, err = h.Absorb(now, kind, datagram)
		}
	}
	switch {
	case err != nil || datagram == nil:
	case kind == wire.KindPartial || kind == wire.KindResult:
		err = s.ingress.data(now, from, datagram)
	case kind == wire.KindSegment:
		err = s.frames.segment(now, from, datagram)
	case kind == wire.KindAck:
		err = s.ingress.ack(now, from, datagram)
	default:
		err = s.control(now, from, sender, datagram)
	}
	if err != nil {
		s.self.Drops.Unparsed(err)
	}
}

// control hands a control packet to the parts that it is for.
func (s *Switch) control(now packet.Time, from packet.Path, sender wire.Sender, datagram []byte) error {
	l := s.links.At(from.Remote)
	if sender.Switch && (l == nil || sender.Token != l.Hop.Self.Token) {
		s.self.Drops[packet.Unknown]++
		return nil
	}
	message, err := wire.ParseControl(datagram)
	if err != nil {
		return err
	}
	if poll, ok := message.(*wire.Poll); ok && !sender.Switch {
		s.members.Polled(now, from, sender, poll)
	} else if pulse, ok := message.(*wire.Pulse); ok && sender.Switch {
		s.links.Pulsed(now, l, pulse)
		s.monitor.Pulsed(now, l, pulse)
	} else if flood, ok := message.(*wire.Flood); ok && sender.Switch {
		if s.links.Flooded(now, l, flood) {
			s.placer.soon(now)
		}
	} else if r, ok := message.(*wire.Report); ok {
		if j := s.ingress.subject(now, sender, r.Job); j != nil {
			s.reporter.Reported(now, j, sender, r)
		}
	} else if findings, ok := message.(*wire.Findings); ok {
		if j := s.ingress.subject(now, sender, findings.Job); j != nil {
			s.reporter.Found(now, j, findings)
		}
	} else if farewell, ok := message.(*wire.Farewell); ok && s.self.Index == 0 {
		if j := s.ingress.subject(now, sender, farewell.Job); j != nil {
			return s.chronicle.farewell(now, j, sender, farewell)
		}
	} else {
		return wire.ErrMalformed
	}
	return nil
}

// Expire implements packet.Machine.
func (s *Switch) Expire(now packet.Time) {
	s.self.Port.Expire(now)
	s.merger.Expire(now)
	s.reception.directory.Expire(now)
	s.reception.lobby.Expire(now)
	if now >= s.upkeep.dueAt {
		s.members.EvictSilent(now)
		s.jobs.Mark(now)
		s.links.Resize(s.jobs.Datagram())
		if s.reports {
			s.reporter.EndRound(now, s.jobs, s.merger.Counters.Partials, s.merger.Slots().Declined)
		}
		s.upkeep.trim(now)
	}
	s.upkeep.settle(now)
	if s.fabric.Records.Expire(now) {
		s.placer.soon(now)
	}
	s.monitor.Hedge(now, func(f *packet.Fragment, trip nexthop.Trip) { s.sender.Forward(now, f, trip) })
	s.monitor.Expire(now, s.pool.Held() > 0, func(recalled []*packet.Fragment) { s.sender.Resend(now, recalled, true) })
	s.links.Expire(now)
	if now >= s.placer.dueAt {
		s.placer.place(now)
	}
}

// Transmit implements packet.Machine.
func (s *Switch) Transmit(now packet.Time) bool {
	if s.self.Port.Retargeted() && s.monitor.Rescale(s.links.Target()) {
		s.merger.Rescale(s.links.Target())
	}
	return s.self.Port.Transmit(now)
}

// Jitter is for its driver to measure.
func (s *Switch) Jitter() *congestion.Jitter { return s.self.Port.Jitter }

// Deadline implements packet.Machine.
func (s *Switch) Deadline() packet.Time {
	return min(s.self.Port.Deadline(), s.merger.Deadline(), s.reception.directory.Deadline(), s.reception.lobby.Deadline(), s.upkeep.deadline(),
		s.fabric.Records.Deadline(), s.monitor.Deadline(), s.links.Deadline(), s.placer.dueAt)
}

// UseStreams lets its hops have streams, from sockets that show its key. It is called before the Switch is started.
func (s *Switch) UseStreams(sockets func(wire.Key) hop.Sockets) {
	s.self.Port.Sockets = sockets(s.frames.key)
}

// AcceptStream returns a Stream for a connection that has shown a key, or nil if that is for no hop of this shard.
func (s *Switch) AcceptStream(now packet.Time, key wire.Key, from wire.Sender, opening *wire.Opening) *hop.Stream {
	return s.frames.accept(now, key, from, opening)
}

// SetPeers changes the neighbours that the Switch asks for a link.
func (s *Switch) SetPeers(now packet.Time, peers []netip.AddrPort) { s.links.SetPeers(now, peers) }

// SetPolicy replaces the policy, which may be nil.
func (s *Switch) SetPolicy(now packet.Time, policy *qos.Policy) {
	s.self.Port.Govern(policy)
	s.members.SetPolicy(now, policy)
}

// SetTenants replaces the keys that are accepted beside the Switch's own. Jobs whose key is gone lose the
// switch, and go on without it.
func (s *Switch) SetTenants(now packet.Time, tenants []join.Credential) {
	s.reception.gate.Trust(tenants)
	s.members.SetTenants(now, tenants)
}

// FitConnections reports whether there is memory for so many TCP connections in all, and if so sets it aside.
func (s *Switch) FitConnections(n int) bool { return s.connections.Resize(n * connectionBytes) }

// Crowd tells the first shard that its core is busy. It asks the jobs that are sending to use all shards from now
// on. Until then they keep to one, whose batches are longer and whose windows are alone on their links.
func (s *Switch) Crowd(packet.Time) { s.members.Crowd() }

// Drain tells all ranks to move off and all neighbours to route round, and takes no new ranks.
func (s *Switch) Drain(now packet.Time) {
	if !s.draining {
		s.draining = true
		s.links.Drain(now)
		s.members.Drain()
		s.placer.relink(now)
	}
}

// Drained reports whether the Switch can stop without costing any job time.
func (s *Switch) Drained(now packet.Time) bool {
	return s.members.Ranks == 0 && (len(s.links.All()) == 0 || s.links.Idle(now) >= drainQuiet && s.pool.Held() == 0)
}

// Close gives the slots' memory back.
func (s *Switch) Close() { s.merger.Close() }
