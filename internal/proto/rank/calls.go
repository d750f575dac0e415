package rank

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

// Start begins an operation. Its Done may be called at once.
func (g *Group) Start(now packet.Time, op *collective.Operation) {
	switch {
	case g.view.Stopped():
		op.Done(ErrClosed)
	case g.failure != nil:
		op.Done(g.failure)
	case op.IsMessage():
		g.Monitor.reporter.messaged = true
		to := op.Peer
		g.savings.countDirect(to, len(op.Src))
		g.breakFor(now, g.engine.Messages.Start(now, op))
		g.checkMessages(now, to)
	default:
		g.Monitor.reporter.journal.start(now)
		g.savings.start(now)
		g.calls.Push(now, op)
		g.breakFor(now, g.watch.Check(now))
	}
}

// SetTimeout replaces the Node's Timeout, for this epoch and those after it.
func (g *Group) SetTimeout(limit time.Duration) error {
	if g.view.Stopped() {
		return ErrClosed
	}
	g.node.Timeout = limit
	g.timeout.SetLimit(limit)
	g.Monitor.timeoutChanged()
	return nil
}

// Timeout is the Node's.
func (g *Group) Timeout() time.Duration { return g.node.Timeout }

// Withdraw takes back a Recv that has met no Send, and reports whether op was one.
func (g *Group) Withdraw(now packet.Time, op *collective.Operation) bool {
	return g.engine.Messages.Withdraw(now, op)
}

// Usable reports whether operations can still start.
func (g *Group) Usable() bool { return !g.view.Stopped() && !g.view.Broken() }

// busy reports whether the user has operations in flight.
func (g *Group) busy() bool {
	return g.calls.Len() > 0 && g.calls.Entered() > collective.SetupOperations || g.engine.Messages.Busy()
}

// complete ends the oldest collective with success.
func (g *Group) complete(now packet.Time) {
	op := g.calls.Pop()
	if op.Number() >= collective.SetupOperations {
		g.node.stats.Operations++
		g.Monitor.complete(now, op)
		g.savings.complete(now, op)
	}
	op.Done(nil)
	g.breakFor(now, g.watch.Check(now))
}

// Abort breaks the group, and tells the peers the reason.
func (g *Group) Abort(now packet.Time, reason string) {
	if g.Usable() {
		fault := g.view.NewFault(wire.Aborted)
		fault.Reason = printable.Text(reason, maxlen.Reason)
		g.breakFor(now, fault)
	}
}

// breakFor breaks the group, if there is a fault and it is the first.
func (g *Group) breakFor(now packet.Time, fault *wire.Fault) {
	if !g.view.Break(fault) {
		return
	}
	failure := &Failure{Fault: *fault, Cards: g.table.Cards}
	g.failure = failure
	g.Monitor.broke(now, failure)
	g.Monitor.farewell(now, nil, false)
	g.node.Log.Debug("group broken", "fault", failure)
	g.calls.Progressed(now) // by which the setup's Done knows the time
	g.engine.Fail(failure)
	g.sweep.Hurry(now)
}

// checkMessages breaks the group if a message waits for a peer that has stopped. That ended all that it began first,
// and its status came with the count that confirms this rank's Sends.
func (g *Group) checkMessages(now packet.Time, r wire.Rank) {
	if g.engine.Messages.AwaitsAny() {
		g.breakFor(now, g.watch.Alone())
	}
	switch s := g.view.Of(r); {
	case s.Broken || !g.engine.Messages.Awaits(r):
	case s.Leaving:
		g.breakFor(now, g.view.NewFault(wire.Left, r))
	case s.Regrouping:
		g.breakFor(now, g.view.NewFault(wire.Regrouped, r))
	}
}

// Memory returns what Config.Entered has offered, unless that has been released.
func (g *Group) Memory() Memory { return g.memory }

// Attached says whether the Memory is able to perform. The setup waits for it.
func (g *Group) Attached(now packet.Time, ok bool) {
	if g.memory == nil {
		return
	}
	g.setup.attaching, g.setup.attached = false, ok
	g.setup.advance(now)
}

// Progressed says that the collective which the Memory performs is moving.
func (g *Group) Progressed(now packet.Time) { g.calls.Progressed(now) }

// Performed says that the Memory has ended the oldest collective: finished it, or met unlike calls. If that has
// failed meanwhile, it changes nothing.
func (g *Group) Performed(now packet.Time, unlike []wire.Call) {
	switch {
	case g.calls.Len() == 0:
	case len(unlike) > 0:
		fault := g.view.NewFault(wire.Mismatched)
		fault.Calls = unlike
		g.breakFor(now, fault)
	default:
		g.node.stats.InMemory++
		if op := g.calls.At(0); op.Signature.Code != wire.NoCode {
			g.node.stats.Blocks.Coded[wire.NoCode] += uint64(len(op.Src))
		}
		g.calls.Progressed(now)
		g.complete(now)
	}
}

func (g *Group) releaseMemory() {
	if g.memory != nil {
		g.memory.Release()
		g.memory = nil
	}
}
