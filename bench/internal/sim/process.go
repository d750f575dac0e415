package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/wire"
)

type role int

const (
	regular     role = iota
	replacement      // waits to be admitted
	intruder         // a member restarted by itself, which must never get into the running job
)

// A process is a trainer. In each epoch it makes the Scenario's operations; after an error it shrinks and
// starts again; if replacements are planned it grows once; and then it closes.
type process struct {
	*run
	host  *host
	role  role
	name  string
	nonce wire.Nonce
	node  *rank.Node
	group *rank.Group

	started, finished int  // operations, in this epoch
	messages          int  // Sends and Recvs in flight
	stopping          bool // it starts no more in this epoch
	closing, over     bool
	succeeded         bool
	calls             []*call

	guilty    bool // a fault hit it
	busyUntil packet.Time
	blunder   bool // its next call is unlike the others'
	crashedAt packet.Time
}

func (r *run) launch(h *host, number int, role role) *process {
	p := &process{run: r, host: h, role: role, name: fmt.Sprint("p", len(r.processes)), nonce: wire.Nonce(r.net.random.Uint64())}
	r.processes = append(r.processes, p)
	if role == regular {
		r.running++
	}
	r.net.after(r.net.upTo(r.Think), func() {
		if !p.over {
			p.boot(number)
		}
	})
	return p
}

func (p *process) boot(number int) {
	cfg := rank.Config{
		Config: join.Config{
			Job: jobName, Rank: wire.Rank(number), Size: p.Ranks, Key: p.key, Encrypt: p.Encrypt, Random: p.newRandom(),
			Card: p.card(slices.Index(p.processes, p)),
		},
		Kernels: kernel.Best(), Buffer: p.Buffer, Timeout: timeout, DeadAfter: deadAfter, Geometry: p.Geometry, QPs: p.QPs,
		Log: p.log.With("process", p.name), Joined: p.joined,
	}
	if p.role == replacement {
		cfg.Replacement, cfg.Size = true, 1
	}
	switches := p.switches
	if p.Fabric != nil {
		switches = switches[slices.Index(p.processes, p)%p.Fabric.Leaves:][:1]
	}
	cfg.Directories = slices.Clone(p.rendezvous)
	for _, h := range switches {
		cfg.Directories = append(cfg.Directories, h.addr)
		cfg.Switches = append(cfg.Switches, p.railsOf(h.host)...)
	}
	if w := p.Ways; w != nil {
		cfg.Transports, cfg.Streams, cfg.Propose = w.Transports, w.Streams, w.proposer(p.newRandom())
		cfg.Sockets = p.newSockets(p.host, func(from wire.Sender, opening *wire.Opening) *hop.Stream {
			return p.node.AcceptStream(p.net.now, from, opening)
		})
	}
	p.node = rank.New(cfg, p.net.out)
	p.net.boot(p.host, p.node, p.checkRankMemory)
	if p.Punctual {
		p.host.jitters = append(p.host.jitters, p.node.Jitter())
	}
}

func (r *run) railsOf(h *host) []wire.Rail {
	rails := []wire.Rail{r.railOf(h, 0)}
	if r.SecondRail {
		rails = append(rails, r.railOf(h, 1))
	}
	return rails
}

// soon calls the Node from outside it, as its callbacks may not.
func (p *process) soon(delay time.Duration, do func()) {
	p.net.after(delay, func() {
		if !p.over && p.node != nil {
			p.net.step(p.host, do)
		}
	})
}

func (p *process) joined(g *rank.Group, err error) {
	switch {
	case err != nil:
		p.checkJoinError(err)
		p.soon(0, p.close)
		return
	case p.role == intruder:
		p.violate("%s was restarted, and entered a live epoch", p.name)
	case p.role == replacement:
		p.role = regular
		p.running++
		p.net.counts["replacement admitted"]++
	}
	p.armFaults()
	p.enter(g)
}

func (p *process) enter(g *rank.Group) {
	p.log.Info("entered", "process", p.name, "epoch", g.Epoch(), "rank", g.Rank(), "size", g.Size())
	p.checkEntry(g)
	p.group, p.started, p.finished, p.stopping = g, 0, 0, false
	p.proceed()
}

// proceed goes on after a pause for thought.
func (p *process) proceed() {
	pause, g := time.Duration(0), p.group
	if p.net.random.IntN(4) == 0 {
		pause = p.net.upTo(p.Think)
	}
	p.soon(max(pause, p.busyUntil-p.net.now), func() {
		for g == p.group && !p.stopping && !p.closing && p.started < p.Operations && p.started-p.finished < p.InFlight {
			p.startCall()
		}
	})
}

func (p *process) startCall() {
	if p.Messages {
		p.startMessages(p.started)
	}
	c := newCall(p.Scenario, p.group, p.started, p.blunder)
	p.started++
	p.blunder = false
	p.widest = max(p.widest, c.signature.BlocksPerDatagram())
	p.start(c)
}

func (p *process) done(c *call, err error) {
	p.checkCall(c, err)
	paired := c.signature.Collective >= wire.Send
	if paired {
		p.messages--
	}
	switch {
	case p.stopping || p.closing:
	case err != nil:
		p.log.Info("failed", "process", p.name, "error", err)
		p.stopping = true
		p.soon(p.net.upTo(p.Think), func() { p.regroup(false) })
	case paired:
		p.checkFinished()
	default:
		p.finished++
		p.completed++
		p.epochs[c.epoch].completed[p.group.Rank()] = p.finished
		p.armFaults()
		p.checkFinished()
		p.proceed()
	}
}

func (p *process) checkFinished() {
	if p.finished == p.Operations && p.messages == 0 {
		p.soon(0, p.finish)
	}
}

func (p *process) finish() {
	if p.Replacements > 0 && p.epochs[p.group.Epoch()].first {
		p.regroup(true)
		return
	}
	p.succeeded = true
	p.close()
}

func (p *process) regroup(admit bool) {
	if p.closing {
		return
	}
	p.shrinking = p.shrinking || !admit
	p.armFaults()
	p.group.Regroup(p.net.now, admit, func(next *rank.Group, err error) {
		if err != nil {
			p.log.Info("cannot regroup", "process", p.name, "error", err)
			p.checkRegroupError(err)
			p.soon(0, p.close)
			return
		}
		p.net.counts["regrouped"]++
		p.checkSuccessor(next)
		p.enter(next)
	})
}

func (p *process) abort() {
	if p.group != nil {
		p.group.Abort(p.net.now, "on purpose")
	}
}

func (p *process) close() {
	if p.closing {
		return
	}
	p.closing = true
	p.ending = p.ending || p.succeeded || p.group == nil && p.role == regular
	p.node.Close(p.net.now, func(err error) {
		p.checkClosed(err)
		p.net.after(0, p.crash)
	})
}

// crash ends the process at once.
func (p *process) crash() {
	if p.over {
		return
	}
	p.over, p.crashedAt = true, p.net.now
	if p.role == regular {
		p.running--
	}
	if p.node != nil {
		s := p.node.Stats()
		p.net.counts["packet resent by a hop"] += int(s.Hops.Resent)
		p.net.counts["packet repaired end to end"] += int(s.Blocks.Repaired)
		p.net.counts["switch given up by a rank"] += int(s.SwitchFailures)
		p.net.counts["block merged by a delegate"] += int(s.Blocks.Merged)
		p.net.counts["block sent on by a timer"] += int(s.Blocks.Expired)
		p.net.counts["packet shared by a rank"] += int(s.Hops.Shared)
		p.net.counts["packet cut up by a rank"] += int(s.Hops.Cut)
		p.net.counts["QP replaced"] += int(s.Hops.Replaced)
		p.net.counts[malformed] += int(s.Drops[packet.Malformed])
		p.countFrames(&s.Hops, "rank")
		p.closeSockets(p.host)
		p.net.kill(p.host)
	}
}

func (r *run) describeRunning() string {
	var parts []string
	for _, p := range r.processes {
		if !p.over {
			parts = append(parts, fmt.Sprintf("%s{joined:%t started:%d finished:%d stopping:%t closing:%t}",
				p.name, p.group != nil, p.started, p.finished, p.stopping, p.closing))
		}
	}
	return fmt.Sprint(parts)
}

func (r *run) processOf(card wire.Card) *process {
	i := slices.IndexFunc(r.processes, func(p *process) bool { return p.nonce == card.Nonce })
	if i < 0 {
		r.violate("an epoch has a member that is no process: %+v", card)
		return new(process)
	}
	return r.processes[i]
}
