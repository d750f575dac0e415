package sim

import (
	"math/rand/v2"

	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/proto/steer"
)

const (
	// Of the scenarios with the shipped sizes and Ways, one in chooserOneIn has so many long calls, each of them a whole
	// sample, that the Chooser gets to its trials. That costs as much as fifty others.
	chooserOneIn  = 3
	chooserRanks  = 3
	chooserCalls  = 6
	chooserSample = 4 << 20
)

// Ways lets a job's large operations go in frames.
type Ways struct {
	Transports steer.Transports
	// Rank 0 proposes any Way at all, and another at one in so many chances. With 0 its Chooser does.
	ChangeOneIn int
	Stretch     int // operations are so many times as long as in other scenarios
	Streams     int // rank.Config's
	Buffer      int // bytes that a connection holds, each way
	// Mishaps is the chance that a connection is refused, and that each of its directions comes to a bad end within its
	// first MishapWithin bytes.
	Mishaps      float64
	MishapWithin int
	// Beside each of the first LongSends operations, every rank sends a message that is a whole sample of a Chooser's.
	LongSends int
	Policy    string // of the switches, after its first line; if empty, they have none
}

func (s *Scenario) addWays(r *rand.Rand) {
	if r.IntN(5) >= 2 {
		return
	}
	const tcp = steer.SwitchTCP | steer.DirectTCP // with no other, an epoch begins on streams
	datagram := s.typicalDatagram()
	w := &Ways{
		Transports:  pick(r, steer.AllTransports, steer.AllTransports, tcp, tcp, tcp, steer.Transports(1+r.IntN(steer.AllTransports))),
		ChangeOneIn: pick(r, 0, 1, 1, 3, 10), Stretch: 1, Streams: pick(r, 1, 2, 4, 16), Buffer: datagram * pick(r, 4, 30, 1000),
		Mishaps: pick(r, 0, 0.1, 0.5, 0.9), MishapWithin: datagram * pick(r, 8, 30, 100),
		Policy: pick(r, "", "", "", "", "", "large_job 3", "rate 100mbit", "rate 25gbit\nrule job=* level=2"),
	}
	s.Ways = w
	if s.Long == nil {
		s.Geometry.Large = pick(r, 1, 1, datagram/4)
		if len(s.MTUs) == 0 {
			w.Stretch = pick(r, 1, 2, 4)
		}
		return
	}
	w.Buffer, w.MishapWithin = pick(r, 64<<10, 4<<20), pick(r, 256<<10, 2<<20)
	if r.IntN(chooserOneIn) == 0 && s.Ranks <= chooserRanks {
		w.Transports, w.ChangeOneIn = steer.AllTransports, 0
		s.Long.Further, s.Long.Bytes = chooserCalls-1, chooserSample+s.Long.Bytes/16
		s.Operations = max(s.Operations, s.Long.Index+chooserCalls)
		w.LongSends = chooserCalls * int(s.Seed%2)
	}
}

func (s *Scenario) stretch() int {
	if s.Ways == nil {
		return 1
	}
	return max(1, s.Ways.Stretch)
}

func (w *Ways) policy() *qos.Policy {
	if w.Policy == "" {
		return nil
	}
	policy, err := qos.Parse("the scenario's policy", "version 1\n"+w.Policy, nil)
	if err != nil {
		panic(err)
	}
	return policy
}

// proposer returns a rank's Config.Propose.
func (w *Ways) proposer(r *rand.Rand) func() steer.Way {
	if w.ChangeOneIn == 0 {
		return nil
	}
	way := anyWay(r)
	return func() steer.Way {
		if r.IntN(w.ChangeOneIn) == 0 {
			way = anyWay(r)
		}
		return way
	}
}

func anyWay(r *rand.Rand) steer.Way {
	size := uint8(r.IntN(steer.MaxSize + 1))
	way := steer.Way{Size: size, Route: steer.Route{Streamed: size > 0 && r.IntN(3) > 0}}
	way.Direct = r.IntN(3) == 0
	way.Spills = !way.Direct && r.IntN(2) == 0
	way.Pipelined = size > 0 && !way.Direct && !way.Spills && r.IntN(2) == 0
	way.Waives = r.IntN(4) == 0
	return way
}
