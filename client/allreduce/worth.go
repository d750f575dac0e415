package allreduce

import (
	"fmt"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/worth"
	"github.com/braid-collectives/braid/wire"
)

// Worth sets what a rank has moved over its links against what a ring over TCP would have moved for the same calls.
// Both count the two directions and all headers, as a NIC does. Neither has what stays within a host of a larger job,
// or goes through shared memory.
type Worth struct {
	Rate        float64 // bytes a second of the tensors that were completed in the last 2 to 4 s; 0 after a pause of 2 s
	Moved, Ring uint64  // bytes
}

func worthOf(w wire.Worth) Worth { return Worth{float64(w.Rate), w.Moved, w.Ring} }

// Saving is the share of a ring's bytes that the rank has not moved, which may be negative. It is 0 while Ring is.
func (w Worth) Saving() float64 { return worth.Saving(wire.Worth{Moved: w.Moved, Ring: w.Ring}) }

// logWorth is the line at Close.
func (p *process) logWorth() {
	var w Worth
	var operations uint64
	var switches int
	p.loop.Do(func(now packet.Time) {
		stats := p.node.Stats()
		w, operations, switches = worthOf(p.node.Worth(now)), stats.Operations, stats.Switches
	})
	p.Logger.Info("closing", "operations", operations, "switches", switches, "rate", fmt.Sprintf("%.1fMbit/s", 8*w.Rate/1e6),
		"moved", w.Moved, "ring", w.Ring, "saving", fmt.Sprintf("%.1f%%", 100*w.Saving()))
}
