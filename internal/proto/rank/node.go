// Package rank is a rank's Machine. It only wires parts together.
//
// A Mux runs many Nodes behind one socket. A Node is one rank of one job: it joins, and then holds one Group for each
// epoch in turn. A Group hands each packet and timer to the part that it is for, and carries what one part finds to those that must act on it:
//
//	peer        direct paths to the other ranks: probes, rails and hops
//	member      who is alive, why the group is broken, and who goes on
//	steer       sessions with switches, and the path of each stripe
//	collective  the operations themselves
//	setup       the two operations that make an epoch ready
//	Monitor     why the job is slow or stuck
//	savings     what the switches save, against a ring
//
// Callbacks run inside the Node's methods, and must not call it.
package rank

import (
	"cmp"
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/internal/proto/worth"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

// Stats counts what a Node has done, and what it holds.
type Stats struct {
	Hops           hop.Counters
	Blocks         collective.Counters
	Drops          packet.Drops
	Operations     uint64
	InMemory       uint64 // those of them that went through shared memory
	SwitchFailures uint64
	Switches       int // in use
	Datagram       int
	Fragments      int // held
	Way            steer.Summary
}

// Node implements packet.Machine.
type Node struct {
	Config
	out      *packet.Outbox
	port     *hop.Port
	agent    *join.Agent
	switches *steer.Switches
	buffers  *buffers
	group    *Group // nil until there is a table
	history  history
	demand   collective.Demand
	closed   bool
	stats    Stats
	muxed    muxed
	meter    worth.Meter
	waits    waitTimer
}

// New returns a Node that starts to join at its first Expire.
func New(cfg Config, out *packet.Outbox) *Node { return newNode(cfg, out, new(buffers)) }

func newNode(cfg Config, out *packet.Outbox, b *buffers) *Node {
	n := &Node{Config: cfg, out: out, buffers: b, port: hop.NewPort(out, cfg.Buffer)}
	n.port.Spread(cfg.QPs)
	n.port.StaticQPs = cfg.StaticQPs
	n.port.ShareFrom = cmp.Or(cfg.Geometry.ShareFrom, n.port.ShareFrom)
	n.port.Pool, n.port.Sockets = &b.fragments, cfg.Sockets
	n.port.Jitter = &b.jitter
	n.port.CountSendersIn(&b.senders)
	n.port.Receiver, n.port.StreamsFor = streams{n}, streams{n}.wanted
	n.agent = join.NewAgent(cfg.Config, out, &n.stats.Drops, func() bool { return n.group != nil && n.group.Usable() && n.group.watch.Calm() })
	n.history = history{port: n.port, out: out}
	n.switches = steer.NewSwitches(n.port, cfg.Log)
	n.SetSwitches(0, cfg.Switches)
	return n
}

// Agent is the Node's side of the handshake.
func (n *Node) Agent() *join.Agent { return n.agent }

// Jitter is for its driver to measure.
func (n *Node) Jitter() *congestion.Jitter { return n.port.Jitter }

// KnownSwitches is what it remembers of its switches.
func (n *Node) KnownSwitches() *steer.Switches { return n.switches }

// SetSwitches makes the given switches known, and forgets all others but those that are in use.
func (n *Node) SetSwitches(now packet.Time, rails []wire.Rail) {
	n.switches.Set(rails, n.Uses)
	if n.group != nil && !n.closed {
		n.group.uplinks.Update(now)
	}
}

// Uses reports whether the Node has a session with a switch at an address, or is being given one.
func (n *Node) Uses(addr netip.AddrPort) bool { return n.group != nil && n.group.uplinks.Uses(addr) }

// Progress says whom the Node is waiting for before it has joined, as ranks and in words.
func (n *Node) Progress(now packet.Time) (missing []wire.Rank, words string) {
	if n.group == nil {
		return n.agent.Progress(now)
	}
	missing = n.group.view.Where(func(r wire.Rank) bool { return !n.group.peers.At(r).Sized() })
	if len(missing) == 0 {
		return nil, "all ranks have joined, and some are still probing their paths"
	}
	return missing, "all ranks have joined, but there is no answer directly from " + ranklist.Format(missing)
}

// Receive implements packet.Machine.
func (n *Node) Receive(now packet.Time, from packet.Path, datagram []byte) {
	kind, sender, err := wire.Peek(datagram)
	switch {
	case n.closed:
	case err != nil || kind.Handshake():
		n.handshake(now, from, kind, sender.Shard, datagram)
	case n.group != nil && sender.Token == n.group.self.Token:
		n.group.Monitor.reporter.intake.Bytes += uint64(len(datagram))
		if err := n.group.receive(now, from, kind, sender, datagram); err != nil {
			n.stats.Drops.Unparsed(err)
		}
	default:
		n.stats.Drops[packet.Unknown]++
		n.history.answer(now, kind, sender, datagram)
	}
}

func (n *Node) handshake(now packet.Time, from packet.Path, kind wire.Kind, shard uint8, datagram []byte) {
	from.Remote = wire.Answerer(from.Remote, datagram)
	if kind.Request() {
		n.agent.Serve(now, from, datagram)
	} else if m := n.agent.Client.Open(from.Remote, datagram); m != nil {
		if shard == 0 && !n.onlySwitch(from.Remote) {
			n.agent.Answered(from.Remote, m)
		}
		if n.group != nil {
			n.group.switchAnswered(now, from.Remote, shard, m)
		}
	}
	n.checkJoin(now)
}

func (n *Node) checkJoin(now packet.Time) {
	switch table, err := n.agent.Result(); {
	case n.group != nil:
	case err != nil:
		n.joined(nil, err)
	case table != nil:
		n.enter(newGroup(now, n, table))
	}
}

func (n *Node) joined(g *Group, err error) {
	if done := n.Joined; done != nil {
		n.Joined = nil
		done(g, err)
	}
}

// advance replaces the group with the one that was decided, of which this process is a member.
func (n *Node) advance(now packet.Time, d *wire.Decision) *Group {
	old := n.group
	n.history.add(old.self, old.peers, old.Size(), d)
	old.Monitor.farewell(now, nil, true)
	old.release()
	table, ranks := old.table.Next(d)
	n.agent.Enter(now, table)
	n.enter(newGroup(now, n, table))
	n.group.Origin = Origin{Ranks: ranks, Incomplete: collective.UserNumber(d.Incomplete)}
	return n.group
}

// remembers reports whether an epoch is the present one or a recent one. None may come twice, since it goes into the keys.
func (n *Node) remembers(epoch wire.Epoch) bool {
	token := n.Key.Token(epoch)
	return token == n.group.self.Token || n.history.find(token) != nil
}

// Expire implements packet.Machine.
func (n *Node) Expire(now packet.Time) {
	if n.closed {
		return
	}
	n.agent.Expire(now)
	n.checkJoin(now)
	n.port.Expire(now)
	if n.group != nil {
		n.group.expire(now)
	}
	n.tellWait(now)
}

// Transmit implements packet.Machine.
func (n *Node) Transmit(now packet.Time) bool {
	return !n.closed && n.group != nil && n.group.transmit(now)
}

// Deadline implements packet.Machine.
func (n *Node) Deadline() packet.Time {
	switch {
	case n.closed:
		return packet.Never
	case n.group == nil:
		return min(n.agent.Deadline(), n.waits.dueAt)
	}
	return min(n.agent.Deadline(), n.waits.dueAt, n.port.Deadline(), n.group.deadline())
}

// Close leaves the job, and calls done when no peer needs this rank any more, or the wait has reached its
// limit. Operations in flight fail with ErrClosed.
func (n *Node) Close(now packet.Time, done func(error)) {
	n.agent.Resign()
	joining := n.Joined != nil
	n.Joined = nil
	finish := func(err error) {
		n.closed = true
		done(err)
	}
	if n.group == nil {
		finish(nil)
		return
	}
	if joining {
		n.group.Abort(now, "it gave up joining")
	}
	n.group.startLeaving(now, finish)
}

// Stats returns the counters.
func (n *Node) Stats() Stats {
	s := n.stats
	n.muxed.countStrays(&s.Drops)
	s.Hops, s.Fragments, s.SwitchFailures = n.port.Counters, n.buffers.fragments.Held(), n.switches.Failures
	if g := n.group; g != nil {
		s.Datagram, s.Switches = g.setup.terms.Datagram, g.uplinks.Serving()
		s.Way = g.split.Ways.Summary()
		g.engine.Count(&s.Blocks)
	}
	return s
}

// Worth is what the Node has moved in all its epochs.
func (n *Node) Worth(now packet.Time) wire.Worth {
	if n.group == nil {
		return wire.Worth{}
	}
	return n.group.savings.total(now)
}
