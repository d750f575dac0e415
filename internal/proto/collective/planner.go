package collective

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// A crowd of large operations has a few frames for each of the four links to a leader and back, even if all are runs.
const crowd = 4

// The planner decides how each operation is cut up and which path each stripe takes, alike on all ranks. It also times
// large operations, which is what later ones' Ways are chosen by.
type planner struct {
	*Config
	grids   *grids
	window  *window
	endedAt packet.Time // of the latest operation
}

// layOut cuts an operation up, by the Way that holds at the position after the last stripe before it. It reports false
// while the window is too full for every rank to be sure of that Way.
func (p *planner) layOut(op *Operation, grid *grid) bool {
	if _, fits := p.window.fit(1, grid.window); !fits {
		return false
	}
	op.layout, op.positions, op.firstStripe = grid.layout(op.number, op.Signature), 1, p.window.started()
	if op.setsUp() {
		return true
	}
	p.Split.Follow(p.window.end + 1)
	way := p.Split.Ways.Current()
	if op.sig.Code != wire.NoCode && (way.Waives || p.Size == 1) {
		op.sig.Waived = true
		op.layout = grid.layout(op.number, op.sig)
	}
	if !op.large(grid) {
		op.way = steer.Way{Route: steer.Route{Spills: way.Spills}}
		return true
	}
	op.way = way
	p.Split.Ways.Begin(op.load())
	if way.Size > 0 {
		op.layout, op.positions = grid.framesOf(op.number, op.sig, way)
	}
	return true
}

// choosePath sets the delegates and the switch of the next stripe.
func (p *planner) choosePath(f *inFlight) {
	op := f.op
	f.delegates = p.Tiers.ForStripe(op.number, op.sig.Collective, op.started, op.stripes(), f.leader)
	if op.setsUp() {
		return
	}
	p.Split.Follow(f.end)
	f.long = op.frames || f.datagrams >= min(minStripe, p.grids.agreed.stripe)
	f.via = p.Split.Choose(f.leader, f.long, op.way.Route)
	// Long stripes carry advice, and ranks that share a host merge before the switch.
	f.short = op.stripes() == 1 && !f.long && !p.Tiers.SharesHosts() && op.sig.Finishable(op.width)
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
func (p *planner) timeOperation(now packet.Time, op *Operation) {
	began := max(op.startedAt, p.endedAt)
	p.endedAt = now
	if !op.large(&p.grids.agreed) {
		return
	}
	if windows := op.travels() / frameWindowBytes; windows > 0 {
		began = max(began, op.firstDoneAt-2*(now-op.firstDoneAt)/time.Duration(windows))
	}
	load := op.load()
	load.Crowded = p.Queue.Len() >= crowd && p.Queue.bytes >= crowd*p.grids.agreed.large
	p.Split.Ways.End(load, now-began)
}

func (op *Operation) load() steer.Load {
	l := steer.Load{Way: op.way, Bytes: op.bytes(), Travels: op.travels()}
	if op.sig.Code != wire.NoCode {
		l.Shrinks = float64(op.sig.Type.Size()*wire.CodeGroup) / float64(op.sig.Code.Len(wire.CodeGroup))
	}
	return l
}
