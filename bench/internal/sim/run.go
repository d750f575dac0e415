package sim

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"runtime/debug"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/wire"
)

const (
	runLimit = 5 * time.Minute
	quietFor = 15 * time.Second // longer than any lease or tally
	jobName  = "simulated"
)

// Counts has how often each thing happened.
type Counts map[string]int

func (c Counts) add(more Counts) {
	for name, n := range more {
		c[name] += n
	}
}

const malformed = "packet dropped as malformed by a rank"

// A run is one playing of a Scenario.
type run struct {
	Scenario
	net *network
	key wire.Key
	log *slog.Logger

	switches   []*switchHost
	rendezvous []netip.AddrPort   // none or one
	ranks      []*process         // the job's first members, by rank
	processes  []*process         // all that were ever started
	listening  map[*host]*sockets // of the processes that run, if the scenario has Ways
	running    int                // of those, the ones that the end waits for

	waiting   []Fault // that have not begun
	completed int     // operations, over all ranks
	widest    int     // the most blocks in a datagram of any call so far
	shrinking bool
	buffers   callerMemory
	tensors   tensors
	window    int   // Scenario.window
	scale     uint8 // the most that any rank has asked for it to be doubled
	checker
}

type switchHost struct {
	*host
	relay shards // nil while it is down
}

// Run plays a Scenario, and returns what happened in it and the first promise that was broken, if any.
// The Machines write to log, which may be nil.
func Run(s Scenario, log *slog.Logger) (Counts, error) {
	r := newRun(s, log)
	if err := r.guard(r.play); err != nil {
		return nil, err
	}
	return r.net.counts, r.violation
}

func newRun(s Scenario, log *slog.Logger) *run {
	r := &run{Scenario: s, key: wire.Key("the key of a simulated job"), waiting: slices.Clone(s.Faults), checker: newChecker(), tensors: tensors{}, window: s.window()}
	r.net = &network{world: newWorld(), Weather: s.Weather, random: rand.New(rand.NewPCG(s.Seed, 1)), counts: Counts{}, cuts: map[[2]*host]int{}, slow: map[[2]*host]int{}}
	r.listening = map[*host]*sockets{}
	r.net.replayAll, r.net.ways = s.Encrypt, s.Ways
	r.net.mtus.interfaces = s.MTUs
	r.net.carry = r.net.send
	r.log = slog.New(slog.DiscardHandler)
	if log != nil {
		r.log = slog.New(clocked{log.Handler(), r.net.world})
	}
	return r
}

// guard starts the job and calls play. It returns a panic as an error, and frees all that the run holds.
func (r *run) guard(play func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch p := recover(); {
		case r.buffers.caused(p):
			err = fmt.Errorf("at %v: a buffer was used after its call had returned\n%s", r.net.now, debug.Stack())
		case p != nil:
			err = fmt.Errorf("panic at %v: %v\n%s", r.net.now, p, debug.Stack())
		}
		for _, h := range r.switches {
			r.killSwitch(h)
		}
		r.buffers.free()
	}()
	r.start()
	play()
	return nil
}

func (r *run) start() {
	for range r.Switches {
		h := &switchHost{host: r.net.addHost()}
		r.switches = append(r.switches, h)
		r.net.after(r.net.upTo(r.Think), func() { r.bootSwitch(h) })
	}
	// Whoever joins after a switch has failed needs another way to find the job.
	if r.Switches == 0 || r.Replacements > 0 || slices.ContainsFunc(r.Faults, func(f Fault) bool { return f.Kind == JobReboot }) {
		h := r.net.addHost()
		r.net.boot(h, join.NewRendezvous(r.key, r.newRandom(), r.net.out), nil)
		r.rendezvous = append(r.rendezvous, h.addr)
	}
	for rank := range r.Ranks {
		r.ranks = append(r.ranks, r.launch(r.net.addHost(), rank, regular))
	}
	for range r.Replacements {
		r.launch(r.net.addHost(), 0, replacement)
	}
	r.locate()
}

func (r *run) play() {
	if !r.net.run(runLimit, func() bool { return r.violation != nil || r.running == 0 }) {
		r.violate("hang: %s", r.describeRunning())
	}
	if r.violation != nil {
		return
	}
	r.checkEnd()
	for _, p := range r.processes {
		p.crash()
	}
	if !r.Encrypt { // in the clear, data that is replayed for ever renews its sender's lease for ever
		r.net.Replay = 0
	}
	r.net.run(r.net.now+2*timeout+quietFor, func() bool { return r.violation != nil })
	r.checkReclaimed()
}

func (r *run) newRandom() *rand.Rand { return rand.New(rand.NewPCG(r.net.random.Uint64(), 2)) }

func (r *run) bootSwitch(h *switchHost) {
	r.killSwitch(h)
	cfg := relay.Config{Key: r.key, Encrypt: r.Encrypt, Memory: r.Memory, Buffer: r.Buffer, Static: r.Static, Random: r.newRandom(), Log: r.log.With("switch", h.addr)}
	cfg.QPs = r.QPs
	if r.Seed%4 == 0 { // the switches are a pool
		cfg.NIC = func(netip.Addr) uint32 { return 1 }
	}
	for i := 0; r.Fabric != nil && i < len(r.Fabric.Links); i++ {
		if link := r.Fabric.Links[i]; r.switches[link[0]] == h {
			cfg.Peers = append(cfg.Peers, r.switches[link[1]].addr)
		}
	}
	outs := []*packet.Outbox{r.net.out}
	if len(r.Shards) > 0 {
		outs = slices.Repeat(outs, 1+r.Shards[slices.Index(r.switches, h)])
	}
	cfg.Spread, cfg.ShareFrom = true, r.Geometry.ShareFrom
	h.relay = relay.NewShards(cfg, outs)
	if r.Ways != nil {
		all := h.relay
		all.SetPolicy(r.net.now, r.Ways.policy())
		all.UseStreams(r.newSockets(h.host, func(from wire.Sender, opening *wire.Opening) *hop.Stream {
			return all.AcceptStream(r.net.now, r.key, from, opening)
		}))
	}
	r.net.boot(h.host, h.relay, func() { r.checkSwitchMemory(h) })
	for i := 0; r.Punctual && i < len(h.relay); i++ {
		h.jitters = append(h.jitters, h.relay[i].Jitter())
	}
}

func (r *run) killSwitch(h *switchHost) {
	if h.relay == nil {
		return
	}
	s := h.relay.Stats()
	r.net.counts["block merged by a switch"] += int(s.Slots.Merged)
	r.net.counts["block sent on by a timer"] += int(s.Slots.Expired)
	r.net.counts["block declined by a switch"] += int(s.Slots.Declined)
	r.net.counts["packet diverted by a switch"] += int(s.Diverted)
	r.net.counts["packet detoured by a switch"] += int(s.Detoured)
	r.net.counts["link given up by a switch"] += int(s.LinkFailures)
	r.net.counts["packet shared by a switch"] += int(s.Hops.Shared)
	r.net.counts["block merged by a further shard"] += int(s.Slots.Merged - h.relay[0].Stats().Slots.Merged)
	r.net.counts["packet cut up by a switch"] += int(s.Hops.Cut)
	r.net.counts["result made by a switch"] += int(s.Finished)
	r.countFrames(&s.Hops, "switch")
	r.closeSockets(h.host)
	h.relay.Close()
	h.relay = nil
	r.net.kill(h.host)
}

func (r *run) countFrames(c *hop.Counters, by string) {
	r.net.counts["frame sent in segments by a "+by] += int(c.Frames - c.Streamed)
	r.net.counts["frame sent on a stream by a "+by] += int(c.Streamed)
	r.net.counts["stream lost by a "+by] += int(c.StreamsLost)
}
