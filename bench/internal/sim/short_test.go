package sim

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

func smallSums(seed uint64) Scenario {
	s := calm(5)
	s.Seed, s.Switches, s.Memory, s.Operations, s.OnlySmallSums = seed, 1, 1<<20, 4, true
	s.Geometry.Datagram, s.Geometry.Stripe, s.Geometry.Window = wire.DataHeaderLen(5)+40, 4, 24
	s.Weather.Latency, s.Weather.Reorder = 3*time.Millisecond, 0.3
	return s
}

func TestASwitchFinishesSmallSums(t *testing.T) {
	for _, fabric := range []*Fabric{nil, fabrics[2]} {
		s := smallSums(1)
		s.Fabric = fabric
		if fabric != nil {
			s.Switches, s.Think = fabric.Switches, time.Millisecond
		}
		counts, err := Run(s, nil)
		require.NoError(t, err)
		require.Positive(t, counts["result made by a switch"])
		require.Zero(t, counts["packet repaired end to end"])
	}
}

// The switch fails while it sends a result, so that only some ranks have it; or it is frozen, and sends the result
// just as the ranks have begun to make another.
func TestSmallSumsKeepTheirBitsWhenTheSwitchFails(t *testing.T) {
	repaired := 0
	for seed := range uint64(400) {
		r, s := rand.New(rand.NewPCG(seed, 5)), smallSums(seed)
		f := s.fault(r, pick(r, SwitchCrash, SwitchMute, SwitchFreeze, SwitchFreeze))
		if f.Kind == SwitchFreeze {
			f.For = 295*time.Millisecond + time.Duration(r.Int64N(int64(25*time.Millisecond)))
		}
		s.Faults, s.Memory, s.Weather.Duplicate = []Fault{f}, pick[int64](r, 1<<20, 1<<20, 128), 0.05
		counts, err := Run(s, nil)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, s.Ranks*s.Operations, counts["result checked"], "seed %d", seed)
		repaired += counts["packet repaired end to end"]
	}
	require.Positive(t, repaired)
}

// The switch gives up waiting and passes the others' sum on. The leader could finish with that, but must not.
func TestLeaderWaitsForTheValuesThatItGaveTheSwitch(t *testing.T) {
	const size, held = 4, 200 * time.Millisecond
	for late := range size {
		s := newShaped(t, fabricRate)
		s.addRanks(size, size, []string{"leaf0"}, s.addSwitch("leaf0").addr)
		s.sum(1)
		s.wait(time.Second)
		s.pipe(fmt.Sprint(late), "leaf0").foreign = held
		began, left := s.now, size
		for r, g := range s.groups {
			tensor := make([]byte, 4)
			op := &collective.Operation{
				Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Float32, Op: wire.Sum, Count: 1}, Dst: tensor, Src: tensor,
				Done: func(err error) {
					require.NoError(t, err)
					require.GreaterOrEqual(t, s.now-began, held, "rank %d, with rank %d late", r, late)
					left--
				},
			}
			s.step(s.hosts[r], func() { g.Start(s.now, op) })
		}
		require.True(t, s.run(s.now+timeout, func() bool { return left == 0 }))
	}
}
