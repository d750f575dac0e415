package collective

import (
	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// delegateMemory holds the longest window of int4, as float32. Beyond it partials go on unmerged.
const delegateMemory = 8 * windowBytes << maxScale

// The delegate does for this rank's host or leaf what a switch would, with a switch's slots, for the stripes where
// that falls to it. What it passes on early or loses track of, repair makes good.
type delegate struct {
	*Config
	upstream func(*wire.Label) *hop.Hop
	slots    *aggregator.Table // nil until it is needed
}

// merges returns how many ranks' partials this rank merges for a stripe before it sends them on.
func (d *delegate) merges(f *inFlight) int {
	if f.op.setsUp() {
		return 1
	}
	return f.delegates.Merges(d.Self.Rank, f.via == nil)
}

// merge takes in a partial, which goes on once so many ranks are in it.
func (d *delegate) merge(now packet.Time, label *wire.Label, payload []byte, expected int) {
	if d.slots == nil {
		d.slots = aggregator.New(aggregator.Config{Memory: delegateMemory, Scalar: d.Kernels == kernel.Scalar(), Emit: d.passUp})
	}
	d.slots.AddFrom(now, d.Self.Token, label, payload, expected, d.Peers.Distance())
}

func (d *delegate) passUp(_ wire.Token, label *wire.Label, payload []byte) {
	sendPartial(d.upstream(label), d.Pool.Copy(label, payload))
}

// passDown hands a result that has just come to the ranks that wait for it from this one.
func (d *delegate) passDown(f *inFlight, data *wire.Data) {
	var result *packet.Fragment
	f.delegates.Children(d.Self.Rank, data.Direct, func(r wire.Rank) {
		if data.Switch && data.Ranks.Has(r) {
			return
		}
		if result == nil {
			result = d.Pool.Keep(data)
		}
		d.Peers.At(r).Hop.Send(result)
	})
	result.Release()
}

func (d *delegate) deadline() packet.Time {
	if d.slots == nil {
		return packet.Never
	}
	return d.slots.Deadline()
}

func (d *delegate) count(c *Counters) {
	if d.slots != nil {
		slots := d.slots.Stats()
		c.Merged, c.Expired = c.Merged+slots.Merged, c.Expired+slots.Expired
	}
}

func (d *delegate) close() {
	if d.slots != nil {
		d.count(d.Counters)
		d.slots.Close()
		d.slots = nil
	}
}
