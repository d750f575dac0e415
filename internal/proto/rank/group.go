package rank

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

// Origin says how a Group came from the one before. It is zero for a Node's first.
type Origin struct {
	Ranks      []int  // each rank's number there; -1 for a newcomer
	Incomplete uint64 // the first of the user's operations there that some survivor had not completed
}

// Group is one rank's parts in one epoch.
type Group struct {
	Origin  Origin
	Monitor *Monitor

	node    *Node
	table   *join.Table
	self    wire.Sender
	failure error // set once the group is broken

	calls   collective.Queue
	engine  *collective.Engine
	memory  Memory // nil unless it has been offered, and not released
	setup   setup
	peers   *peer.Set
	sweep   *peer.Sweep
	uplinks *steer.Uplinks
	split   *steer.Split
	savings savings

	view      *member.View
	watch     *member.Watch
	timeout   *member.Timeout
	agreement *member.Agreement
	regroup   *member.Regroup // nil unless it is under way
	regrouped func(*Group, error)
	leave     *member.Leave // likewise
	left      func(error)

	// These are kept to parse into.
	data      wire.Reader
	numbering wire.Numbering
	frame     wire.Data
}

func newGroup(now packet.Time, n *Node, table *join.Table) *Group {
	rank, _ := table.Find(n.Card.Nonce)
	size := len(table.Cards)
	g := &Group{node: n, table: table, self: wire.Sender{Token: n.Key.Token(table.Epoch), Rank: rank}}

	g.view = member.NewView(now, rank, size, n.DeadAfter, &g.calls)
	g.watch, g.timeout = member.NewWatch(g.view), member.NewTimeout(g.view, n.Timeout)
	g.agreement = member.NewAgreement(rank, size, func(to wire.Rank, v *wire.Vote) { g.peers.At(to).Tell(v) })
	g.peers = peer.New(peer.Config{
		Port: n.port, Out: n.out, Self: g.self, Card: &n.Card, Table: table, Key: n.Key, Encrypt: n.Encrypt, DeadAfter: n.DeadAfter,
		View: g.view, Silent: n.Silent, Received: func(r wire.Rank) wire.Operation { return g.engine.Messages.Received(r) },
	})
	g.sweep = peer.NewSweep(now, g.peers, g.wantsProbe)
	g.uplinks = steer.NewUplinks(now, n.switches, steer.Config{
		Out: n.out, Client: n.agent.Client, Self: g.self, Key: n.Key, Encrypt: n.Encrypt, Tunnels: tunnels{&n.Config},
		Request: wire.Attach{Epoch: table.Epoch, Job: n.Job, Node: n.Card.Name, Size: size, Rank: rank, Level: n.Level},
	})
	g.split = steer.NewSplit(g.uplinks, g.peers, n.SwitchOnly)
	g.split.Ways.Propose = n.Propose
	g.engine = collective.NewEngine(collective.Config{
		Self: g.self, Size: size, Others: g.view.Others, Geometry: n.Geometry, Queue: &g.calls,
		Peers: g.peers, Tiers: steer.NewTiers(table.Cards, nil), Split: g.split, Demand: &n.demand,
		Pool: &n.buffers.fragments, Kernels: n.Kernels, Counters: &n.stats.Blocks, Drops: &n.stats.Drops,
		Completed: g.complete, Mismatched: func(now packet.Time, f *wire.Fault) { g.breakFor(now, g.watch.Found(now, f)) },
	})
	g.savings = newSavings(&n.meter, &n.port.Traffic, g.view, &g.calls)
	g.Monitor = newMonitor(observed{
		cfg: &n.Config, self: g.self, table: table, view: g.view, calls: &g.calls, messages: g.engine.Messages,
		peers: g.peers, uplinks: g.uplinks, savings: &g.savings,
	})

	if n.Entered != nil {
		g.memory = n.Entered(g, table.Cards)
	}
	g.setup = setup{cfg: &n.Config, peers: g.peers, uplinks: g.uplinks, engine: g.engine, waitingSince: now, attaching: g.memory != nil}
	for _, op := range g.setup.operations(g.agreed, g.confirmed) {
		g.Start(now, op)
	}
	return g
}

// Rank is this process's number in the group.
func (g *Group) Rank() int { return int(g.self.Rank) }

// Size is the number of ranks.
func (g *Group) Size() int { return len(g.table.Cards) }

// Epoch names the group.
func (g *Group) Epoch() wire.Epoch { return g.table.Epoch }

// Sites are those that the setup has found, or nil for a single one.
func (g *Group) Sites() steer.Sites { return g.setup.sites }

// Switched reports whether a switch serves all ranks or, in a group that spans sites, this one.
func (g *Group) Switched() bool {
	return slices.ContainsFunc(g.uplinks.Firsts(), (*steer.Uplink).ServesAll) || g.Sites() != nil && g.uplinks.Serving() > 0
}

// Addresses returns where the other ranks were first reached: those on this host, and the rest.
func (g *Group) Addresses() (near, far []netip.AddrPort) {
	for r := range g.view.Others.All() {
		addr := g.peers.At(r).Hop.Path.Remote
		if g.table.Cards[r].Host == g.node.Card.Host {
			near = append(near, addr)
		} else {
			far = append(far, addr)
		}
	}
	return near, far
}

func (g *Group) agreed(err error) {
	if err == nil {
		g.sweep.Hurry(g.calls.ProgressAt()) // to try the further rails
		g.setup.agree(g.calls.ProgressAt())
	}
}

// confirmed ends the setup, and with it the Join. A replacement whose setup fails already counts towards the majority
// that the survivors need, so it goes through their Shrink with them.
func (g *Group) confirmed(err error) {
	n, now := g.node, g.calls.ProgressAt()
	switch {
	case err == nil:
		g.ready(now)
	case n.Replacement && n.Joined != nil:
		g.Regroup(now, false, func(_ *Group, err error) {
			if err != nil {
				n.joined(nil, err)
			}
		})
	default:
		n.joined(nil, err)
	}
}

func (g *Group) ready(now packet.Time) {
	g.setup.finish(g.table.Cards)
	sameHost := g.view.Where(func(r wire.Rank) bool { return g.table.Cards[r].Host == g.node.Card.Host })
	for _, r := range g.savings.begin(sameHost, g.setup.terms.Datagram, g.setup.inMemory) {
		g.peers.At(r).Hop.OnHost = true
	}
	g.Monitor.begin(now, g.setup.inMemory)
	if g.setup.inMemory {
		g.memory.Use()
	} else {
		g.releaseMemory()
	}
	g.node.Log.Info("group ready", "epoch", g.Epoch(), "rank", g.Rank(), "size", g.Size(),
		"datagram", g.setup.terms.Datagram, "stripe", g.setup.stripe, "switches", g.uplinks.Serving(), "shm", g.setup.inMemory)
	if sites := g.Sites(); sites != nil {
		g.node.Log.Info("the group spans sites", "sites", sites.Count(), "here", ranklist.Format(sites.With(g.self.Rank)), "switch", !sites[g.Rank()].LacksSwitch && g.setup.switched)
	}
	if g.node.Joined != nil {
		g.Origin = Origin{}
		g.node.joined(g, nil)
	}
}

// release ends the epoch, and lets go of all that it holds.
func (g *Group) release() {
	g.engine.Fail(ErrClosed)
	g.engine.Close()
	g.releaseMemory()
	g.peers.Close()
	g.uplinks.Close()
}
