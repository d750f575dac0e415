package paper

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/wire"
)

const (
	// The defaults of switchd and of the client.
	slotMemory   = 256 << 20
	socketBuffer = 8 << 20
	timeout      = 10 * time.Minute
	deadAfter    = 10 * time.Second

	settleFor  = time.Second // for routes, before the first rank starts; and for rosters and jitter, after the last has joined
	joinLimit  = 30 * time.Second
	warmUpSize = 1 << 20
	sampleEach = time.Microsecond // of the switches' memory

	key = "the key of a simulated job"
)

// A cluster is Braid on a stage: a switch in every leaf and spine, and a rank on each host of a job.
type cluster struct {
	*stage
	machines *machines
	random   *rand.Rand
	switches []*relay.Switch
	members  [][]*member // by job and rank
	joining  int
	inputs   inputs
	results  []byte
	memory   int64 // the most so far
	err      error // the first
}

type member struct {
	driver *driver
	node   *rank.Node
	group  *rank.Group
	dst    []byte
}

// runBraid joins on the quiet network, since that takes simulated seconds. The operation that warms up
// windows and estimates of load meets the same cross traffic as the timed one that follows it.
func runBraid(s *stage) (Outcome, error) {
	results, err := mapResults(s.Jobs * s.Ranks * s.Bytes)
	if err != nil {
		return Outcome{}, err
	}
	c := &cluster{stage: s, machines: newMachines(s.net), random: s.random(forMachines), results: results}
	defer c.close()
	c.inputs = newInputs(s.Bytes, 2*s.Hosts(), c.random)
	c.bootSwitches()
	if err := c.join(); err != nil {
		return Outcome{}, fmt.Errorf("joining: %w", err)
	}
	s.disturb()
	c.sampleMemory()
	if _, err := c.allreduce(min(s.Bytes, warmUpSize), s.Hosts()); err != nil {
		return Outcome{}, fmt.Errorf("warming up: %w", err)
	}
	o, err := c.allreduce(s.Bytes, 0)
	o.Memory = c.memory
	return o, err
}

func (c *cluster) close() {
	for _, sw := range c.switches {
		sw.Close()
	}
	_ = unix.Munmap(c.results) // it fails only for memory that is not mapped
}

func (c *cluster) newRandom() *rand.Rand { return rand.New(rand.NewPCG(c.random.Uint64(), 0)) }

func (c *cluster) bootSwitches() {
	var spines []netip.AddrPort
	for i := range node(c.Radix) {
		spines = append(spines, (c.net.firstSpine + i).address())
	}
	for at := c.net.firstLeaf; int(at) < len(c.net.links); at++ {
		cfg := relay.Config{
			Name: fmt.Sprint("switch", at), Key: wire.Key(key), Memory: slotMemory, Buffer: socketBuffer,
			Static: c.Algorithm == StaticBraid, Random: c.newRandom(), Log: slog.New(slog.DiscardHandler),
		}
		if at < c.net.firstSpine {
			cfg.Peers = spines
		}
		sw := relay.New(cfg, c.machines.out)
		c.switches = append(c.switches, sw)
		c.machines.boot(at, sw)
	}
	c.net.wait(settleFor)
}

func (c *cluster) join() error {
	c.members = make([][]*member, c.Jobs)
	for job, hosts := range c.jobs {
		for r, host := range hosts {
			c.members[job] = append(c.members[job], c.bootRank(job, r, host))
		}
	}
	if !c.net.run(joinLimit, func() bool { return c.joining == 0 || c.err != nil }) {
		return fmt.Errorf("%d ranks were not ready after a simulated %v", c.joining, joinLimit)
	}
	c.net.wait(settleFor)
	return c.err
}

func (c *cluster) bootRank(job, r int, host node) *member {
	m := &member{dst: c.results[(job*c.Ranks+r)*c.Bytes:][:c.Bytes]}
	leaf := c.net.leafOf[host].address()
	card := wire.Card{
		Nonce: wire.Nonce(c.random.Uint64()), Host: uint64(host), Name: fmt.Sprint("host", host),
		Rails: []wire.Rail{{Addr: host.address(), Datagram: longestDatagram}},
	}
	c.joining++
	m.node = rank.New(rank.Config{
		Config: join.Config{
			Job: fmt.Sprint("job", job), Rank: wire.Rank(r), Size: c.Ranks, Card: card,
			Directories: []netip.AddrPort{leaf}, Key: wire.Key(key), Random: c.newRandom(),
		},
		Switches: []wire.Rail{{Addr: leaf, Datagram: longestDatagram}},
		Geometry: collective.Geometry{Datagram: wire.DataHeaderLen(c.Ranks) + payload},
		Kernels:  kernel.Best(), Buffer: socketBuffer, Timeout: timeout, DeadAfter: deadAfter,
		Log: slog.New(slog.DiscardHandler),
		Joined: func(g *rank.Group, err error) {
			m.group = g
			c.err = cmp.Or(c.err, err)
			c.joining--
		},
	}, c.machines.out)
	m.driver = c.machines.boot(host, m.node)
	return m
}

// allreduce times one operation in every job, on the inputs from the given one on, and checks every byte
// that every rank gets.
func (c *cluster) allreduce(size, firstInput int) (Outcome, error) {
	o, err := c.time(func() {
		for job := range c.members {
			c.start(job, size, firstInput+job*c.Ranks)
		}
	})
	if err = cmp.Or(c.err, err); err != nil {
		return o, err
	}
	for job, members := range c.members {
		want := c.inputs.sum(firstInput+job*c.Ranks, c.Ranks, size)
		for r, m := range members {
			if !bytes.Equal(m.dst[:size], want) {
				return o, fmt.Errorf("rank %d of job %d has a wrong sum", r, job)
			}
		}
	}
	return o, nil
}

func (c *cluster) start(job, size, firstInput int) {
	left := c.Ranks
	done := func(err error) {
		c.err = cmp.Or(c.err, err)
		left--
		if left == 0 {
			c.finish(job)
		}
	}
	sig := wire.Signature{Collective: wire.AllReduce, Type: wire.Float32, Op: wire.Sum, Count: uint64(size / elementSize)}
	for r, m := range c.members[job] {
		m.group.Start(c.net.now, &collective.Operation{Signature: sig, Dst: m.dst[:size], Src: c.inputs.window(firstInput+r, size), Done: done})
		m.driver.step()
	}
}

// sampleMemory counts a switch's slots, and the packets that it has yet to send or to have acknowledged.
func (c *cluster) sampleMemory() {
	for _, sw := range c.switches {
		stats := sw.Stats()
		c.memory = max(c.memory, stats.Slots.Bytes+int64(stats.Fragments)*payload)
	}
	c.net.at(c.net.now+sampleEach, c.sampleMemory)
}
