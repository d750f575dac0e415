package rank

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// An Engine performs a Group's collectives without packets, as ranks that all share memory can. The Group
// still numbers them, watches the peers, and decides how each ends. It calls these methods like callbacks.
//
// The Engine first calls Attached. It is used only if that was with success on every rank.
type Engine interface {
	// Perform lends it the oldest operation, until it calls Performed.
	Perform(op *Operation)
	// Interrupt asks for that operation back at once. No other follows.
	Interrupt()
	// Release says that no more operations will be lent.
	Release()
}

// lender is a Group's side of its Engine.
type lender struct {
	engine     Engine // never changes
	engagement engineState
	lent       *Operation
	recalled   error // how lent is to end, once it has left the queue
}

type engineState uint8

const (
	noEngine engineState = iota // or none any more
	attaching
	attached // here, and perhaps not everywhere
	performing
)

func (g *Group) startEngine() {
	if g.node.Entered == nil {
		return
	}
	if g.engine = g.node.Entered(g, g.table.Cards); g.engine != nil {
		g.engagement = attaching
	}
}

// Engine returns what Config.Entered gave the Group. It may be called at any time.
func (g *Group) Engine() Engine { return g.engine }

// Attached says whether the Engine is able to perform. The setup waits for it.
func (g *Group) Attached(now packet.Time, ok bool) {
	if g.engagement != attaching {
		return
	}
	if g.engagement = attached; !ok {
		g.releaseEngine()
	}
	g.expireSetup(now)
}

// engageEngine ends the setup. From here on, either all collectives are the Engine's or none is.
func (g *Group) engageEngine(everywhere bool) {
	if !everywhere || g.engagement != attached {
		g.releaseEngine()
		return
	}
	g.engagement = performing
	g.lend()
}

func (g *Group) lend() {
	if g.engagement == performing && g.lent == nil && g.ops.Len() > 0 {
		g.lent = *g.ops.At(0)
		g.engine.Perform(g.lent)
	}
}

// Progressed says that the operation which is lent is moving.
func (g *Group) Progressed(now packet.Time) { g.progressAt = now }

// Performed gives back the operation that was lent: finished, interrupted, or with the unlike calls that it met.
func (g *Group) Performed(now packet.Time, unlike []wire.Call) {
	if len(unlike) > 0 {
		g.breakNow(now, &wire.Fault{Cause: wire.Mismatched, Origin: g.self.Rank, Operation: g.status.Completed, Calls: unlike})
	}
	op := g.lent
	if g.lent = nil; g.recalled != nil {
		op.Done(g.recalled)
		return
	}
	g.progressAt = now
	g.opening++
	g.node.stats.InMemory++
	g.complete(now)
	g.lend()
}

// recall takes the operation that is lent out of the queue. It fails only when it is back, since the Engine
// has its buffers until then.
func (g *Group) recall(err error) {
	if g.lent != nil && g.recalled == nil {
		g.ops.Pop()
		g.recalled = err
		g.engine.Interrupt()
	}
}

func (g *Group) releaseEngine() {
	if g.engagement != noEngine {
		g.engagement = noEngine
		g.engine.Release()
	}
}
