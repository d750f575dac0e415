// Package rank is a rank's Machine.
//
// A Node is one process: it joins, and then holds one Group for each epoch in turn. Within a Group, the
// sender opens stripes and sends their partials; the leader finishes the stripes that fall to this rank;
// and the collector takes in results and completes operations, in order. As a delegate a rank also merges
// and splits for its host or leaf. Values that are for one rank alone go in transfers.
//
// Callbacks run inside the Node's methods, and must not call it.
package rank

import (
	"cmp"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// maxRetired is how many past epochs a Node can still tell a straggler the end of.
const maxRetired = 8

// Config configures a Node.
type Config struct {
	join.Config
	Switches  []wire.Rail // that data may go through
	Kernels   *kernel.Set
	Buffer    int // bytes of datagrams that the socket can hold
	Timeout   time.Duration
	DeadAfter time.Duration
	// HungAfter without progress, or half the Timeout, the job counts as hung. With 0 the Node keeps no journal
	// and takes no part in the diagnosis.
	HungAfter time.Duration
	// QueueTarget is the queueing delay that is tolerated, and the scale of short timers; 0 for the default.
	QueueTarget time.Duration
	QPs         int // on each rail of a hop; with 0 there is one, and it keeps to the main port
	StaticQPs   bool
	MinStripes  int  // that a window holds; a group takes the most that any rank asks for
	SwitchOnly  bool // no stripe goes directly to spare a switch
	Geometry    Geometry
	Level       uint8 // of service, to ask switches for
	Log         *slog.Logger
	// Joined is called once: with the first Group when it is ready for operations, or with an error.
	Joined func(*Group, error)
	// Entered, if set, is called as each epoch begins, with its members by rank. It returns nil, or an Engine.
	Entered func(*Group, []wire.Card) Engine
	// Crawls, if set, is told again and again of a rank's address that answers, and gets next to no data. A switch
	// of which that holds is then given up.
	Crawls func(now packet.Time, addr netip.AddrPort)
	// Troubled, if set, is called when the job is found to hang, and when a Group breaks, before its operations fail.
	Troubled func(*Record)
}

// Stats counts what a Node has done, and what it holds.
type Stats struct {
	hop.Counters
	Drops      packet.Drops
	Operations uint64
	InMemory   uint64 // those of them that an Engine performed
	// Contributions are other ranks' blocks that this one took in as a leader, in so many Partials.
	Contributions, Partials uint64
	Repaired                uint64 // datagrams sent again end to end
	Merged, Expired         uint64 // blocks that it added as a delegate, and that its timer sent on
	SwitchFailures          uint64
	Switches                int // in use
	Datagram                int
	Fragments               int // held
}

// Node implements packet.Machine.
type Node struct {
	Config
	out       *packet.Outbox
	port      *hop.Port
	agent     *join.Agent
	switches  []*knownSwitch
	fragments packet.Pool
	group     *Group // nil until there is a table
	retired   []retired
	closed    bool
	service   wire.Service
	stats     Stats
	data      wire.Reader    // the packet in hand
	numbering wire.Numbering // likewise
	label     wire.Label     // of the partial being made
}

// retired is what is left of a past epoch.
type retired struct {
	self     wire.Sender
	rails    [][]netip.AddrPort // by rank: those that have proved that they receive
	source   uint8              // each answer tries the next
	sessions []*seal.Session
	decision *wire.Decision
}

// New returns a Node that starts to join at its first Expire.
func New(cfg Config, out *packet.Outbox) *Node {
	n := &Node{Config: cfg, out: out, port: hop.NewPort(out, cfg.Buffer, cfg.QueueTarget)}
	n.port.Spread(cfg.QPs)
	n.port.StaticQPs, n.port.ShareFrom = cfg.StaticQPs, cmp.Or(cfg.Geometry.ShareFrom, n.port.ShareFrom)
	n.agent = join.NewAgent(cfg.Config, out, &n.stats.Drops, func() bool { return n.group != nil && n.group.whole() })
	for _, rail := range cfg.Switches {
		n.AddSwitch(0, rail)
	}
	return n
}

// AddSwitch makes a switch known, if it is not. It is taken into use like one that was started late.
func (n *Node) AddSwitch(now packet.Time, rail wire.Rail) {
	if slices.ContainsFunc(n.switches, func(s *knownSwitch) bool { return s.Addr == rail.Addr }) {
		return
	}
	known := &knownSwitch{Rail: rail}
	if n.switches = append(n.switches, known); n.group != nil && !n.closed {
		n.group.uplinks = append(n.group.uplinks, newUplink(now, n.group, known))
	}
}

func (n *Node) scalar() bool { return n.Kernels == kernel.Scalar() }

// Agent is the Node's side of the handshake.
func (n *Node) Agent() *join.Agent { return n.agent }

// Progress says whom the Node is waiting for before it has joined, as ranks and in words.
func (n *Node) Progress(now packet.Time) (missing []wire.Rank, words string) {
	if n.group == nil {
		return n.agent.Progress(now)
	}
	missing = n.group.ranksWhere(func(r wire.Rank) bool { return !n.group.peers[r].sizer.done() })
	if len(missing) == 0 {
		return nil, "all ranks have joined, and some are still probing their paths"
	}
	return missing, "all ranks have joined, but there is no answer directly from " + wire.FormatRanks(missing) + ": is UDP between ranks blocked?"
}

// Receive implements packet.Machine.
func (n *Node) Receive(now packet.Time, from packet.Path, datagram []byte) {
	kind, sender, err := wire.Peek(datagram)
	switch {
	case n.closed:
	case err != nil || kind.Handshake():
		n.handshake(now, from, kind, sender.Shard, datagram)
	case n.group != nil && sender.Token == n.group.self.Token:
		if err := n.group.receive(now, from, kind, sender, datagram); err != nil {
			n.stats.Drops.Unparsed(err)
		}
	default:
		n.stats.Drops[packet.Stranger]++
		n.tellStraggler(now, kind, sender, datagram)
	}
}

func (n *Node) handshake(now packet.Time, from packet.Path, kind wire.Kind, shard uint8, datagram []byte) {
	if kind.Request() {
		n.agent.Serve(now, from, datagram)
	} else if m := n.agent.Client.Open(from.Remote, datagram); m != nil {
		if shard == 0 {
			n.agent.Answered(from.Remote, m)
		}
		if u := n.group.uplinkAt(from.Remote).shardAt(shard); u != nil {
			u.answered(now, m)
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
		n.group = newGroup(now, n, table)
	}
}

func (n *Node) joined(g *Group, err error) {
	if done := n.Joined; done != nil {
		n.Joined = nil
		done(g, err)
	}
}

// tellStraggler answers a rank that still probes or votes in a past epoch with how that epoch ended.
func (n *Node) tellStraggler(now packet.Time, kind wire.Kind, sender wire.Sender, datagram []byte) {
	i := slices.IndexFunc(n.retired, func(r retired) bool { return r.self.Token == sender.Token })
	if i < 0 || sender.Switch || kind <= wire.KindAck || kind == wire.KindNumbering || int(sender.Rank) >= len(n.retired[i].rails) {
		return
	}
	r := &n.retired[i]
	session := r.sessions[sender.Rank]
	datagram, err := session.Open(make([]byte, len(datagram)), datagram)
	if err == nil && kind == wire.KindPiece {
		datagram, err = n.port.Reassemble(now, datagram)
	}
	if err != nil || datagram == nil {
		return
	}
	m, err := wire.ParseControl(datagram)
	if v, ok := m.(*wire.Vote); err != nil || ok && v.Phase == wire.Decided {
		return
	}
	r.source = (r.source + 1) % n.group.sources()
	for _, addr := range r.rails[sender.Rank] {
		vote := wire.AppendControl(n.out.Tail(), r.self, &wire.Vote{Phase: wire.Decided, Decision: r.decision})
		n.port.Control(session, packet.Path{Remote: addr, Source: r.source}, vote)
	}
}

// advance replaces the group with the one that was decided, of which this process is a member.
func (n *Node) advance(now packet.Time, d *wire.Decision) *Group {
	old := n.group
	past := retired{self: old.self, decision: d}
	for i := range old.peers {
		past.rails = append(past.rails, old.peers[i].provedRails())
		past.sessions = append(past.sessions, old.peers[i].hop.Seal)
	}
	n.retired = append(slices.Delete(n.retired, 0, max(0, len(n.retired)+1-maxRetired)), past)
	old.release()

	table, ranks := old.table.Next(d)
	n.agent.Enter(now, table)
	n.group = newGroup(now, n, table)
	n.group.Origin = Origin{Ranks: ranks, Incomplete: UserOperation(d.Incomplete)}
	return n.group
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
		return n.agent.Deadline()
	}
	return min(n.agent.Deadline(), n.port.Deadline(), n.group.deadline())
}

// Close leaves the job, and calls done when no peer needs this rank any more, or the wait has reached its
// limit. Operations in flight fail with ErrClosed.
func (n *Node) Close(now packet.Time, done func(error)) {
	n.agent.Resign()
	joining := n.Joined != nil
	if n.Joined = nil; joining && n.group != nil {
		n.group.Abort(now, "it gave up joining")
	}
	finish := func(err error) {
		n.closed = true
		done(err)
	}
	if n.group == nil {
		finish(nil)
	} else {
		n.group.leave(now, finish)
	}
}

// Stats returns the counters.
func (n *Node) Stats() Stats {
	s := n.stats
	s.Counters, s.Fragments = n.port.Counters, n.fragments.Held()
	if n.group != nil {
		s.Datagram = n.group.datagram
		n.group.countSlots(&s)
		for _, u := range n.group.uplinks {
			if u.serves(n.group.self.Rank) {
				s.Switches++
			}
		}
	}
	return s
}
