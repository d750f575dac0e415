package sim

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/wire"
)

// The links of braid-bench's networks.
const (
	linkBurst, linkQueue = 128 << 10, 1 << 20 // bytes
	linkLatency          = 50 * time.Microsecond
	framing              = 42 // bytes before a UDP payload
	fullDatagram         = 1472
)

// A pipe is one direction of a link: a token bucket behind a queue.
type pipe struct {
	mbit    float64       // 0 while it is cut
	foreign time.Duration // a queue that other traffic keeps
	freeAt  packet.Time
}

func (p *pipe) takes(bytes int) time.Duration { return time.Duration(8e3 * float64(bytes) / p.mbit) }

// A shaped network has links with rates and queues, so a job on it has a goodput, in simulated time.
// Its nodes have names. A rank's is its number, and a host that is not in a switch has a leaf for each rail.
type shaped struct {
	*world
	t       *testing.T
	random  *rand.Rand
	mbit    float64
	qps     int
	onePort bool // switches have no QPs
	static  bool
	bridged bool // servers cannot name their NICs
	reports bool
	job     string        // tells a second job, and its nodes, from the first
	seed    uint64        // of the routers' hash
	lag     time.Duration // of rank 0, at each sum
	buffer  int           // of every socket
	mates   int           // the other ranks on each one's host
	haul    haul          // of every link

	names    map[*host]string
	leaves   map[string][]string
	spines   []string // that routers hash onto between leaves
	pipes    map[[2]string]*pipe
	routes   map[flow][]*pipe
	switches map[string]*switchHost
	meeting  *host
	hosts    []*host // of the ranks
	nodes    []*rank.Node
	groups   []*rank.Group

	datagram  uint16 // that the ranks' interfaces allow
	overflows int    // packets that found a queue full
}

func newShaped(t *testing.T, mbit float64) *shaped {
	if testing.Short() {
		t.Skip("one goroutine simulates it all, and would take the race detector minutes")
	}
	s := &shaped{
		world: newWorld(), t: t, random: rand.New(rand.NewPCG(1, 2)), mbit: mbit, qps: 4, buffer: 4 << 20, datagram: fullDatagram, names: map[*host]string{},
		leaves: map[string][]string{}, pipes: map[[2]string]*pipe{}, routes: map[flow][]*pipe{}, switches: map[string]*switchHost{},
	}
	s.carry = func(f flow, datagram []byte) { s.forward(f, s.route(f), bytes.Clone(datagram)) }
	s.meeting = s.addHost()
	s.boot(s.meeting, join.NewRendezvous(nil, s.random, s.out), nil)
	return s
}

func (s *shaped) pipe(from, to string) *pipe {
	if s.pipes[[2]string{from, to}] == nil {
		s.pipes[[2]string{from, to}] = &pipe{mbit: s.mbit}
	}
	return s.pipes[[2]string{from, to}]
}

func (s *shaped) setRate(a, b string, mbit float64) {
	s.pipe(a, b).mbit, s.pipe(b, a).mbit = mbit, mbit
}

func (s *shaped) route(f flow) []*pipe {
	if pipes := s.routes[f]; pipes != nil || f.from == s.meeting || f.to == s.meeting || f.rail == loopback {
		return pipes
	}
	edge := func(name string) string {
		if leaves := s.leaves[name]; leaves != nil {
			return leaves[f.rail]
		}
		return name
	}
	from, to := s.names[f.from], s.names[f.to]
	path := []string{from, edge(from), edge(to), to}
	if path[1] != path[2] && path[1] != from && len(s.spines) > 0 {
		path = slices.Insert(path, 2, s.spines[f.uplink(s.seed, len(s.spines))])
	}
	for path = slices.Compact(path); len(path) > 1; path = path[1:] {
		s.routes[f] = append(s.routes[f], s.pipe(path[0], path[1]))
	}
	return s.routes[f]
}

func (s *shaped) forward(f flow, path []*pipe, datagram []byte) {
	if len(path) == 0 {
		s.after(0, func() { s.deliver(f, false, datagram) })
		return
	}
	p := path[0]
	if p.mbit == 0 || len(path) == 1 && s.haul.loses(s.random) {
		return
	}
	if p.freeAt > s.now+p.takes(linkQueue) {
		s.overflows++
		return
	}
	p.freeAt = max(p.freeAt, s.now-p.takes(linkBurst)) + p.takes(len(datagram)+framing)
	s.after(max(0, p.freeAt-s.now)+linkLatency+p.foreign+s.haul.takes(s.random), func() {
		if len(path) == 1 {
			s.deliver(f, false, datagram)
		} else {
			s.forward(f, path[1:], datagram)
		}
	})
}

// addSwitch starts a switchd that names some earlier ones as its peers.
func (s *shaped) addSwitch(name string, peers ...string) *switchHost {
	h := &switchHost{host: s.addHost()}
	cfg := relay.Config{Name: name, Memory: 64 << 20, Buffer: s.buffer, QPs: s.qps, Static: s.static, Reports: s.reports, Random: s.random, Log: slog.New(slog.DiscardHandler)}
	cfg.NIC = func(netip.Addr) uint32 {
		if s.leaves[name] != nil && !s.bridged {
			return 1
		}
		return 0
	}
	if s.onePort {
		cfg.QPs = 0
	}
	for _, peer := range peers {
		cfg.Peers = append(cfg.Peers, s.switches[peer].addr)
	}
	h.relay = shards{relay.New(cfg, s.out)}
	s.t.Cleanup(h.relay.Close)
	s.names[h.host], s.switches[name] = name, h
	s.boot(h.host, h.relay, nil)
	return h
}

// addRanks puts ranks of a job of the given size under some leaves, one for each rail.
func (s *shaped) addRanks(n, size int, leaves []string, switches ...netip.AddrPort) {
	for range n {
		h, number := s.addHost(), len(s.nodes)
		name := fmt.Sprint(s.job, number)
		cfg := rank.Config{
			Config: join.Config{
				Job: jobName + s.job, Rank: wire.Rank(number), Size: size, Random: s.random, Directories: []netip.AddrPort{s.meeting.addr},
				Card: wire.Card{Nonce: wire.Nonce(s.random.Uint64()), Host: uint64(number / (1 + s.mates)), Name: "gpu-" + name},
			},
			Kernels: kernel.Best(), Buffer: s.buffer, QPs: s.qps, Timeout: timeout, DeadAfter: deadAfter, Log: slog.New(slog.DiscardHandler),
			Joined: func(g *rank.Group, err error) {
				require.NoError(s.t, err)
				s.groups[number] = g
			},
		}
		for i := range leaves {
			cfg.Card.Rails = append(cfg.Card.Rails, wire.Rail{Addr: h.rail(i), Datagram: s.datagram})
		}
		if s.mates > 0 {
			cfg.Card.Rails = append(cfg.Card.Rails, wire.Rail{Addr: h.rail(loopback), Datagram: s.datagram})
		}
		for _, addr := range switches {
			cfg.Switches = append(cfg.Switches, wire.Rail{Addr: addr, Datagram: fullDatagram})
		}
		s.names[h], s.leaves[name] = name, leaves
		s.hosts, s.nodes, s.groups = append(s.hosts, h), append(s.nodes, rank.New(cfg, s.out)), append(s.groups, nil)
		s.boot(h, s.nodes[number], nil)
	}
}

func (s *shaped) wait(d time.Duration) {
	over := false
	s.after(d, func() { over = true })
	s.run(packet.Never, func() bool { return over })
}

// sum runs and checks one allreduce of so many MiB, and returns how long it took.
func (s *shaped) sum(mib int) time.Duration {
	s.t.Helper()
	return s.sumBytes(mib << 20)
}

func (s *shaped) sumBytes(size int) time.Duration {
	s.t.Helper()
	require.True(s.t, s.run(s.now+timeout, func() bool { return !slices.Contains(s.groups, nil) }), "the job did not join")
	began, left, count := s.now, len(s.groups), size/4
	words := func(value int) []byte {
		return bytes.Repeat(binary.LittleEndian.AppendUint32(nil, uint32(value)), count)
	}
	want := words(1<<len(s.groups) - 1)
	for r, g := range s.groups {
		tensor := words(1 << r)
		op := &collective.Operation{
			Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint32, Op: wire.Sum, Count: uint64(count)}, Dst: tensor, Src: tensor,
			Done: func(err error) {
				require.NoError(s.t, err)
				require.True(s.t, bytes.Equal(want, tensor), "rank %d has a wrong sum", r)
				left--
			},
		}
		start := func() { s.step(s.hosts[r], func() { g.Start(s.now, op) }) }
		if r == 0 && s.lag > 0 {
			s.after(s.lag, start)
		} else {
			start()
		}
	}
	require.True(s.t, s.run(s.now+timeout, func() bool { return left == 0 }), "the sum did not end")
	return s.now - began
}

// goodput times a sum after one to warm up, in Mbit/s.
func (s *shaped) goodput(mib int) float64 {
	s.t.Helper()
	s.sum(mib)
	return float64(mib<<23) / 1e6 / s.sum(mib).Seconds()
}

func (s *shaped) stats(name string) relay.Stats { return s.switches[name].relay.Stats() }
