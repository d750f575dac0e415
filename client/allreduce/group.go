package allreduce

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
)

// Group is one rank's handle on the ranks that joined together. Its methods, and the functions that take
// it, may be called from any goroutine; operations match across ranks in the order that they were started.
type Group struct {
	process  *process
	inner    *rank.Group
	memory   *sharedMemory        // nil unless all ranks are on one host
	replaced bool                 // by Shrink or Grow, so the process is the new group's to close; guarded by the loop
	lastTurn atomic.Pointer[turn] // nil unless calls wait in line
	closing  sync.Once
	closeErr error
}

func (p *process) newGroup(inner *rank.Group) *Group {
	g := &Group{process: p, inner: inner}
	p.loop.Do(func(packet.Time) { g.memory, _ = inner.Memory().(*sharedMemory) })
	return g
}

// Rank is this process's number, from 0.
func (g *Group) Rank() int { return g.inner.Rank() }

// Size is the number of ranks.
func (g *Group) Size() int { return g.inner.Size() }

// Close leaves the group, and fails the operations that are still in flight.
//
// Other ranks may still need results that this one finished, so Close waits until they have them: normally
// one round trip, and at most DeadAfter for a rank that has gone silent, which it names in a *RankLostError.
// A process that exits without Close can make its peers' last operation fail.
func (g *Group) Close() error {
	g.closing.Do(func() {
		var last bool
		g.process.loop.Do(func(now packet.Time) {
			g.inner.GiveUp(now, rank.ErrClosed)
			last, g.replaced = !g.replaced, true
		})
		if last {
			g.process.logWorth()
			g.closeErr = g.process.close()
		}
	})
	return g.closeErr
}

// Abort breaks the group. Every rank's calls fail at once with an *AbortError that has err's text.
func (g *Group) Abort(err error) {
	reason := "no reason given"
	if err != nil {
		reason = err.Error()
	}
	g.process.loop.Do(func(now packet.Time) { g.inner.Abort(now, reason) })
}

// Shrink makes a new group of the ranks that are left, numbered in their old order. All of them must call
// it; one that is alive but has not within the Timeout is left out. Afterwards g may only be closed, whether
// Shrink succeeded or not, and the new group must be closed too.
//
// All ranks that succeed get the same members. It takes more than half of g's ranks, or exactly half with
// rank 0: fewer get ErrNoMajority, and a rank that the others went on without gets ErrExcluded. A rank
// that dies just as the members are agreed is in the new group, which then breaks and is shrunk in turn.
func (g *Group) Shrink(ctx context.Context) (*Group, error) { return g.regroup(ctx, "Shrink", false) }

// Grow is Shrink that also admits the replacements which are waiting (see Config.Replacement), as the
// highest ranks. One call admits at least four of them, and at most sixteen. With operations in flight,
// Grow and Shrink are refused, and g stays usable.
func (g *Group) Grow(ctx context.Context) (*Group, error) { return g.regroup(ctx, "Grow", true) }

func (g *Group) regroup(ctx context.Context, name string, admit bool) (*Group, error) {
	p, done := g.process, make(chan outcome, 1)
	p.loop.Do(func(now packet.Time) {
		if g.replaced {
			done <- outcome{nil, rank.ErrClosed}
			return
		}
		if g.lastTurn.Load() != nil && g.inner.Usable() { // the Machine does not know of calls in line
			done <- outcome{nil, rank.ErrBusy}
			return
		}
		g.inner.Regroup(now, admit, func(next *rank.Group, err error) {
			g.replaced = g.replaced || err == nil
			done <- outcome{next, err}
		})
	})
	stop := context.AfterFunc(ctx, func() { p.loop.Do(func(now packet.Time) { g.inner.GiveUp(now, ctx.Err()) }) })
	o := <-done
	stop()
	p.meeting.review()
	if o.err != nil {
		return nil, fmt.Errorf("allreduce: %s: %w", name, o.err)
	}
	return p.newGroup(o.group), nil
}

// Waiting returns how many replacements wait to be admitted by Grow. It is a collective: all ranks call
// it, and all get the same answer.
func (g *Group) Waiting(ctx context.Context) (int, error) {
	var n [1]int
	g.process.loop.Do(func(now packet.Time) { n[0] = len(g.process.node.Agent().Replacements(now)) })
	if err := Broadcast(ctx, g, n[:], 0); err != nil {
		return 0, err
	}
	return n[0], nil
}

// Origin says how a group came from the one before it.
type Origin struct {
	// Ranks has each rank's number in the old group, and -1 for a newcomer.
	Ranks []int
	// Incomplete is the first of the old group's operations, counted from 1, that did not complete on every
	// survivor. It and those after it may have completed on some.
	Incomplete uint64
}

// Origin is zero for a group that Join returned, and the same on all ranks that got it from Shrink or Grow.
func (g *Group) Origin() Origin {
	return Origin{slices.Clone(g.inner.Origin.Ranks), g.inner.Origin.Incomplete}
}

// Way says how operations of 128 KiB and more travel as packets. Rank 0 chooses it for all by timing them, and now and
// then tries another for a few.
type Way struct {
	Switched   bool // through a switch, and not directly
	Streamed   bool // on TCP streams, wherever a hop has one, and not in datagrams
	FrameBytes int  // the longest frame; 0 if each block is one datagram
}

// Stats has one rank's counters, since Join.
type Stats struct {
	Operations uint64 // completed
	InMemory   uint64 // those of them that went through shared memory, without packets
	// Contributions are the blocks of other ranks that reached this one as a leader, and Partials the
	// packets' blocks that they came in. Summed over all ranks, the difference is what switches merged.
	Contributions, Partials uint64
	Sent                    uint64 // data packets, the first time
	Shared                  uint64 // batches of packets that went through shared memory to ranks of this host
	Resent                  uint64 // again, because the next hop did not acknowledge them
	Repaired                uint64 // again from end to end, because a switch lost them
	Dropped                 uint64 // datagrams that were junk, damaged or for no group on this one's port
	SwitchFailures          uint64 // times that a switch in use stopped working
	Switches                int    // in use now
	Datagram                int    // the size that reaches every rank and switch, in bytes
	Frames, Streamed        uint64 // frames sent, and those of them that went on streams
	Way                     Way    // of the latest operation
	Codes                   CodeStats
	Worth                   Worth

	// The rest is of this group alone, and empty if Config.Stats is "off". Sends and Recvs are in Hops only.
	Inside, Outside time.Duration // with and without a collective in flight, until the latest completed
	Collectives     []CollectiveStats
	Hops            []HopStats // those that have carried data: to ranks in order, then to the switches in use
}

// Stats returns the counters.
func (g *Group) Stats() (stats Stats) {
	g.process.loop.Do(func(now packet.Time) {
		s := g.process.node.Stats()
		stats = Stats{
			Operations: s.Operations, InMemory: s.InMemory, Shared: g.process.host.carried(),
			Contributions: s.Blocks.Contributions, Partials: s.Blocks.Partials, Sent: s.Hops.Sent, Resent: s.Hops.Resent,
			Repaired: s.Blocks.Repaired, Dropped: s.Drops.Total(), SwitchFailures: s.SwitchFailures, Switches: s.Switches, Datagram: s.Datagram,
			Frames: s.Hops.Frames, Streamed: s.Hops.Streamed, Way: Way(s.Way),
			Codes: codeStats(&s.Blocks), Worth: worthOf(g.process.node.Worth(now)),
		}
		g.detail(now, &stats)
	})
	return stats
}
