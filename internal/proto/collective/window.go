package collective

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// inFlight is a stripe from when this rank has started it until it has all results of it, and of all before it.
type inFlight struct {
	stripe
	op        *Operation
	delegates steer.Delegates
	via       *steer.Uplink // nil if it goes directly
	end       uint64        // its end's position
	long      bool          // enough to load a path
	short     bool          // a switch may finish it
	advice    steer.Advice  // that came with its first result
	scale     uint8         // likewise

	missing uint64 // the datagrams whose result has not come; only for these is Src sure to be intact
	direct  uint64 // the datagrams whose partial has gone straight to the leader, and so cannot be lost
	// reduction is this rank's as its leader. On the short path any other rank has one too, for the results alone.
	reduction *reduction
	borrowed  *borrowed // of Src; nil if nothing is
}

// A window is the stripes in flight. All ranks start all operations' stripes in one order. Positions count datagrams
// along that order, and no stripe starts that would end more than a window past the oldest one's beginning,
// unless a leader has opened the window further. All ranks have the same scales from the same stripes, and so one horizon.
type window struct {
	stripes    packet.Queue[inFlight]
	completed  uint64 // how many have left it
	begin, end uint64 // positions
	horizon    uint64 // the furthest position that a scale has allowed
	scale      uint8  // the latest
}

// started is how many stripes have ever entered it.
func (w *window) started() uint64 { return w.completed + uint64(w.stripes.Len()) }

// at returns the stripe that so many started before.
func (w *window) at(place uint64) *inFlight { return w.stripes.At(int(place - w.completed)) }

// fit returns where a next stripe of so many positions would end, and whether a window of so many datagrams allows that.
func (w *window) fit(positions, datagrams int) (end uint64, ok bool) {
	end = w.end + uint64(max(positions, (datagrams+maxStripes-1)/maxStripes))
	return end, end <= max(w.begin+uint64(datagrams), w.horizon) && w.stripes.Len() < maxInFlight
}

func (w *window) push(f *inFlight) *inFlight {
	w.end = f.end
	w.stripes.Push(*f)
	return w.stripes.At(w.stripes.Len() - 1)
}

// whole returns the oldest stripe, if it has all its results.
func (w *window) whole() *inFlight {
	if w.stripes.Len() == 0 || w.stripes.At(0).missing != 0 {
		return nil
	}
	return w.stripes.At(0)
}

func (w *window) pop() inFlight {
	f := w.stripes.Pop()
	w.completed++
	w.begin = f.end
	return f
}

// proof returns the first position that no stripe can reach at any rank before that has completed one which has just
// been popped. It is called before open.
func (w *window) proof(f *inFlight, datagrams int) uint64 {
	return max(f.end+uint64(datagrams), w.horizon+1)
}

// open follows the scale of that stripe. A switch may have finished a short one, so not all ranks need have its scale.
func (w *window) open(f *inFlight, datagrams int) {
	if !f.short {
		w.scale = f.scale
	}
	if w.scale > 0 {
		w.horizon = max(w.horizon, f.end+uint64(datagrams)<<w.scale)
	}
}

// find returns the stripe in flight that holds a block of an operation, which may be nil, under a leader.
func (w *window) find(op *Operation, b wire.Block, leader wire.Rank) *inFlight {
	if op == nil || op.started == 0 {
		return nil
	}
	index := op.indexOf(b, leader)
	if index < op.completed || index >= op.started {
		return nil
	}
	if f := w.at(op.firstStripe + index); f.leader == leader {
		return f
	}
	return nil
}
