// Package relay is the switch's Machine: partials merge on their way to the leader, and results split on
// their way back. All that it knows it learns from its ranks and neighbours, and all of it may be lost at any time.
package relay

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxWaiting bounds the packets that a job has queued for one hop. Ranks' windows keep far below it unless little is
	// merged in a large job; what is dropped beyond it, the ranks repair directly.
	maxWaiting = 8192
	tidyEvery  = 250 * time.Millisecond
)

// Config configures a Switch.
type Config struct {
	Name    string
	Key     wire.Key // of the fabric, and of the jobs of no tenant
	Encrypt bool
	Limits  Limits
	Memory  int64            // for slots, and for all else that grows with traffic beyond the floors
	Scalar  bool             // no SIMD
	Buffer  int              // bytes of datagrams that the socket can hold
	Peers   []netip.AddrPort // neighbouring switches to ask for a link
	Static  bool             // packets keep to their default paths, whatever the load
	Reports bool             // it tells the judges of each job how its hops fare
	Random  *rand.Rand
	Log     *slog.Logger
	// QueueTarget is the queueing delay that is tolerated, and the scale of short timers; 0 for the default.
	QueueTarget time.Duration
	// Spread makes jobs use all shards from the start, and not only once the first is crowded.
	Spread bool
	// Collect, if set, is to return the heap's garbage to the OS, and then call done from any goroutine. Until
	// then the garbage counts against Memory.
	Collect   func(done func())
	ShareFrom int // hop.Port's, for tests; 0 for the default
}

// Switch implements packet.Machine. It must be closed.
type Switch struct {
	Config
	identity
	out       *packet.Outbox
	gate      *join.Gate
	directory *join.Directory
	port      *hop.Port
	slots     *aggregator.Table
	kernels   *kernel.Set
	fragments packet.Pool
	jobs      map[wire.Token]*job
	draining  bool
	policy    *qos.Policy

	joinsPaidUntil map[string]packet.Time // by tenant
	visitors       visitors

	fabric
	memory
	now             packet.Time // of the call in hand
	trip            trip        // of the packet in hand
	tidyAt, placeAt packet.Time
	busy            bool // it has had data, or lost a job, since it last tidied
	round           round
	stats           Stats
	data            wire.Reader // the packet in hand
	source          source
}

// New returns a Switch that knows no job.
func New(cfg Config, out *packet.Outbox) *Switch {
	return newShard(cfg, identity{id: wire.Nonce(cfg.Random.Uint64()), budget: new(budget)}, cfg.Random, out)
}

// newShard draws the secret of its cookies from secret.
func newShard(cfg Config, who identity, secret *rand.Rand, out *packet.Outbox) *Switch {
	s := &Switch{
		Config: cfg, identity: who, out: out, port: hop.NewPort(out, cfg.Buffer, cfg.QueueTarget),
		jobs: map[wire.Token]*job{}, placeAt: packet.Never, trip: freshTrip,
	}
	s.port.ShareFrom = cmp.Or(cfg.ShareFrom, s.port.ShareFrom)
	s.gate = join.NewGate(cfg.Key, secret, out, &s.stats.Drops)
	s.directory = join.NewDirectory(s.gate)
	s.Limits, s.joinsPaidUntil = cfg.Limits.orDefaults(), map[string]packet.Time{}
	s.directory.PerTenant = s.Limits.Jobs
	s.openMemory()
	if s.kernels = kernel.Best(); cfg.Scalar {
		s.kernels = kernel.Scalar()
	}
	s.openFabric()
	s.client.Encrypts = cfg.Encrypt
	return s
}

// Receive implements packet.Machine.
func (s *Switch) Receive(now packet.Time, from packet.Path, datagram []byte) {
	s.now = now
	kind, sender, err := wire.Peek(datagram)
	if err == nil && sender.Shard != s.shard { // one that this switch lacks, and that a neighbour with more keeps asking for
		return
	}
	if err != nil || kind.Handshake() {
		s.handshake(from, kind, datagram)
		return
	}
	if s.Encrypt || hop.Absorbs(kind) {
		h := s.hopOf(from, sender)
		if h == nil {
			s.stats.Drops[packet.Stranger]++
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
		err = s.receiveData(from, datagram)
	case kind == wire.KindAck:
		err = s.receiveAck(from, datagram)
	default:
		err = s.receiveControl(from, sender, datagram)
	}
	if err != nil {
		s.stats.Drops.Unparsed(err)
	}
}

// hopOf returns the hop that a packet claims to have come over, if there is one.
func (s *Switch) hopOf(from packet.Path, sender wire.Sender) *hop.Hop {
	if l := s.linkAt[from.Remote]; l != nil && sender.Switch {
		return l.hop
	}
	if j := s.jobs[sender.Token]; j != nil && !sender.Switch && j.member(sender.Rank) != nil {
		return j.member(sender.Rank).hop
	}
	return nil
}

// neighbour returns the hop that a packet came over, and its link if that is to a switch; or counts a stranger.
func (s *Switch) neighbour(from packet.Path, sender wire.Sender) (*hop.Hop, *link) {
	if l := s.linkAt[from.Remote]; l != nil && sender.Switch {
		return l.hop, l
	}
	if _, m := s.member(sender); m != nil {
		return m.hop, nil
	}
	return nil, nil
}

func (s *Switch) receiveAck(from packet.Path, datagram []byte) error {
	var ack wire.Ack
	if err := ack.Parse(datagram); err != nil {
		return err
	}
	switch h, l := s.neighbour(from, ack.Sender); {
	case h == nil:
	case ack.Token != h.Self.Token || !h.Acknowledged(s.now, &ack):
		s.stats.Drops[packet.Stranger]++
	case l != nil:
		l.alive(s.now)
	}
	return nil
}

func (s *Switch) receiveControl(from packet.Path, sender wire.Sender, datagram []byte) error {
	l := s.linkAt[from.Remote]
	if sender.Switch && (l == nil || sender.Token != l.hop.Self.Token) {
		s.stats.Drops[packet.Stranger]++
		return nil
	}
	message, err := wire.ParseControl(datagram)
	if err != nil {
		return err
	}
	if poll, ok := message.(*wire.Poll); ok && !sender.Switch {
		s.polled(from, sender, poll)
	} else if pulse, ok := message.(*wire.Pulse); ok && sender.Switch {
		s.pulsed(l, pulse)
	} else if flood, ok := message.(*wire.Flood); ok && sender.Switch {
		s.flooded(l, flood)
	} else if report, ok := message.(*wire.Report); ok {
		s.reported(sender, report)
	} else if findings, ok := message.(*wire.Findings); ok {
		s.found(sender, findings)
	} else {
		return wire.ErrMalformed
	}
	return nil
}

// tell sends a control packet over a hop, on every rail.
func (s *Switch) tell(h *hop.Hop, m wire.Message) {
	for path := range h.Paths() {
		s.port.Control(h.Seal, path, wire.AppendControl(s.out.Tail(), h.Self, m))
	}
}

// queue gives a hop a fragment, unless too many of its job wait there or memory is short.
func (s *Switch) queue(h *hop.Hop, j *job, f *packet.Fragment) {
	f.Level = j.service.Level
	if h.Ahead(f) >= maxWaiting || s.drops(f.Level) || !s.buffer.book(s.now, j, f) {
		s.stats.Drops[packet.Overflow]++
		return
	}
	h.Send(f)
}

// Expire implements packet.Machine.
func (s *Switch) Expire(now packet.Time) {
	s.now = now
	s.port.Expire(now)
	s.slots.Expire(now)
	s.directory.Expire(now)
	if now >= s.tidyAt {
		s.tidyAt = now + tidyEvery
		s.evictSilent()
		s.sizeLinks()
		s.trimHops()
		s.report()
		if !s.busy || len(s.jobs) == 0 {
			s.fragments.Trim()
		}
		s.busy = false
	}
	if now >= s.settleAt {
		s.settleMemory()
	}
	if s.records.Expire(now) {
		s.placeSoon()
	}
	if now >= s.loadAt {
		s.watchLoad()
	}
	if now >= s.linksAt {
		s.tendLinks()
	}
	if now >= s.placeAt {
		s.place()
	}
}

// Transmit implements packet.Machine.
func (s *Switch) Transmit(now packet.Time) bool { return s.port.Transmit(now) }

// Deadline implements packet.Machine.
func (s *Switch) Deadline() packet.Time {
	deadline := min(s.port.Deadline(), s.slots.Deadline(), s.directory.Deadline(), s.records.Deadline(), s.placeAt, s.linksAt, s.loadAt)
	deadline = min(deadline, s.allowances.deadline())
	if len(s.jobs) > 0 || s.busy {
		deadline = min(deadline, s.tidyAt)
	}
	return deadline
}

// Close gives the slots' memory back.
func (s *Switch) Close() { s.slots.Close() }
