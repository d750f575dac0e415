package collective

import (
	"cmp"
	"encoding/binary"

	"github.com/braid-collectives/braid/wire"
)

// grids are the two by which an epoch cuts up its operations. They tell whether a packet was cut by either.
type grids struct {
	setup         grid // of the setup's operations
	agreed        grid // of the user's; zero until there are Terms
	leastDatagram int  // that a rank can offer
}

func newGrids(ranks int, small Geometry) grids {
	// A window of 1 makes the setup's operations take one position each, whatever window follows.
	setup := newGrid(ranks, Terms{Datagram: wire.MinDatagram}, Geometry{Window: 1})
	return grids{setup: setup, leastDatagram: cmp.Or(small.Datagram, wire.MinDatagram)}
}

// of returns an operation's grid.
func (g *grids) of(number wire.Operation) *grid {
	if number < SetupOperations {
		return &g.setup
	}
	return &g.agreed
}

// layoutOf returns the layout of a partial's operation, at a rank that has entered so many. It returns false if the
// epoch cuts up no operation in that way. So the partial's sums, which may be several times as long as its payload, fit
// a datagram or a frame. The width of frames follows the Way, which this rank may not know yet.
func (g *grids) layoutOf(d *wire.Data, entered wire.Operation) (layout, bool) {
	grid := g.of(d.Operation)
	if grid.ranks == 0 || d.Operation > entered+maxInFlight {
		return layout{}, false
	}
	l := grid.layout(d.Operation, d.Signature)
	if d.Frame && d.Operation >= SetupOperations && !d.Signature.Pairwise() {
		l = grid.cut(d.Operation, d.Signature, int(d.Width), true)
	}
	return l, l.cutLike(d) && d.Block < l.blocks
}

// cutLike reports whether a packet's blocks have the layout's width and form.
func (l *layout) cutLike(d *wire.Data) bool { return int(d.Width) == l.width && d.Frame == l.frames }

// offersUnusableTerms reports whether a packet would give the epoch a datagram that no rank can have measured.
func (g *grids) offersUnusableTerms(d *wire.Data) bool {
	if d.Operation != 0 || d.Block != 0 || len(d.Payload) < 4 {
		return false
	}
	datagram := int32(binary.LittleEndian.Uint32(d.Payload))
	return int(datagram) < g.leastDatagram || datagram > wire.MaxDatagram
}
