package collective

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// layOut cuts an operation up, by the Way that holds at the position after the last stripe before it. It reports false
// while the window is too full for every rank to be sure of that Way.
func (e *Engine) layOut(op *Operation, grid *grid) bool {
	if _, fits := e.window.fit(1, grid.window); !fits {
		return false
	}
	op.layout, op.positions, op.firstStripe = grid.layout(op.number, op.Signature), 1, e.window.started()
	if op.setsUp() {
		return true
	}
	e.Split.Follow(e.window.end + 1)
	way := e.Split.Ways.Current()
	if op.sig.Code != wire.NoCode && (way.Waives || e.Size == 1) {
		op.sig.Waived = true
		op.layout = grid.layout(op.number, op.sig)
	}
	if !op.large(grid) {
		op.way = steer.Way{Route: steer.Route{Spills: way.Spills}}
		return true
	}
	op.way = way
	e.Split.Ways.Begin(op.load())
	if way.Size > 0 {
		op.layout, op.positions = grid.framesOf(op.number, op.sig, way)
	}
	return true
}

func (op *Operation) large(grid *grid) bool {
	return !op.setsUp() && !op.exchanges() && op.bytes() >= grid.large
}

// backlog is how many of its fragments may wait at a hop before a further stripe does not start.
func (op *Operation) backlog(grid *grid) int {
	if op.frames {
		return 2
	}
	return grid.stripe
}

// timeOperation tells the Split how long the oldest operation has had the network to itself. Of a long one it leaves out
// the wait for a late rank, as far as that shows: the first stripe takes no longer than two windows of the rest.
func (e *Engine) timeOperation(now packet.Time, op *Operation) {
	began := max(op.startedAt, e.endedAt)
	e.endedAt = now
	if !op.large(&e.agreed) {
		return
	}
	if windows := op.travels() / frameWindowBytes; windows > 0 {
		began = max(began, op.firstDoneAt-2*(now-op.firstDoneAt)/time.Duration(windows))
	}
	e.Split.Ways.End(op.load(), now-began)
}

func (op *Operation) load() steer.Load {
	l := steer.Load{Way: op.way, Bytes: op.bytes(), Travels: op.travels()}
	if op.sig.Code != wire.NoCode {
		l.Shrinks = float64(op.sig.Type.Size()*wire.CodeGroup) / float64(op.sig.Code.Len(wire.CodeGroup))
	}
	return l
}
