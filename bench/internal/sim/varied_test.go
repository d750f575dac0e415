package sim

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// sweepVaried plays some seeds of a job with loss and reordering, and adds up what happened.
func sweepVaried(t *testing.T, seeds uint64, arrange func(*Scenario)) Counts {
	total := Counts{}
	for seed := range seeds {
		s := calm(3)
		s.Seed, s.Varied, s.Operations, s.InFlight = seed, true, 12, 2
		s.Weather.Loss, s.Weather.Reorder = 0.05, 0.3
		arrange(&s)
		counts, err := Run(s, nil)
		require.NoError(t, err, "seed %d", seed)
		for name, n := range counts {
			total[name] += n
		}
	}
	return total
}

func TestMessagesFindTheirRecvs(t *testing.T) {
	counts := sweepVaried(t, 8, func(s *Scenario) { s.Messages = true })
	require.Positive(t, counts["checked: any rank"])
	require.Positive(t, counts["checked: any tag"])
}

func TestUnlikeLengthsAreFound(t *testing.T) {
	counts := sweepVaried(t, 10, func(s *Scenario) {
		s.Operations, s.InFlight = 3, 1
		for s.Seed *= 100; !drawsUneven(*s, 2); {
			s.Seed++
		}
		s.Faults = []Fault{{Kind: Mismatch, Ranks: []int{1}, After: 3}}
	})
	require.Positive(t, counts[miscounted])
}

func drawsUneven(s Scenario, index int) bool {
	return drawCall(s, &call{index: index, size: s.Ranks}, false).uneven
}
