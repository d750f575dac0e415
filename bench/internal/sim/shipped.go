package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

const (
	shippedWindow = 2 << 20 // bytes
	// Such a scenario costs as much as ten others, and more with every rank.
	shippedOneIn = 40
	shippedRanks = 6
)

// A LongCall is an operation of more than a window, and so many Further ones after it.
type LongCall struct{ Index, Further, Bytes int }

// addShippedSizes gives a few scenarios the datagrams, stripes, window and buffers of real jobs, and a LongCall.
func (s *Scenario) addShippedSizes(r *rand.Rand) {
	if r.IntN(shippedOneIn) > 0 || s.Ranks < 2 || s.Ranks > shippedRanks {
		return
	}
	s.Geometry = collective.Geometry{}
	if len(s.MTUs) == 0 {
		s.MTUs = []int{pick(r, 1472, wire.MaxDatagram)}
	}
	s.Buffer = pick(r, 208<<10, 8<<20)
	s.Memory = pick[int64](r, 256<<10, 256<<20, 256<<20)
	s.Long = &LongCall{Index: r.IntN(s.Operations), Bytes: shippedWindow + shippedWindow/8 + r.IntN(shippedWindow)}
	// Most faults are moved into the long operation, which takes many round trips.
	for i := range s.Faults {
		f := &s.Faults[i]
		if r.IntN(4) > 0 {
			f.After = s.Ranks * s.Long.Index
			f.Delay = time.Duration(r.Int64N(int64(40 * s.Weather.Latency)))
		}
	}
}

// window is the most datagrams that a window can have in this scenario.
func (s *Scenario) window() int {
	switch {
	case s.Geometry.Window > 0:
		return s.Geometry.Window
	case s.Geometry.Datagram > 0:
		return shippedWindow / s.Geometry.Datagram
	case len(s.MTUs) == 0 || slices.ContainsFunc(s.Faults, func(f Fault) bool { return f.Datagram > 0 }):
		return shippedWindow / wire.MinDatagram
	}
	return shippedWindow / slices.Min(s.MTUs)
}
