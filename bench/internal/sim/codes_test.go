package sim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/steer"
)

func TestCodedSumsUnderLoss(t *testing.T) {
	s := calm(4)
	s.Operations, s.Memory, s.Codes, s.OnlyAllReduce = 16, 1<<20, true, true
	s.Weather.Loss, s.Weather.Duplicate = 0.05, 0.05
	require.Positive(t, playSeeds(t, s, 6)["feedback checked"])
}

func TestAllRanksWaiveACodeAlike(t *testing.T) {
	s := streaming(3)
	s.Operations, s.Codes = 16, true
	s.Ways.Transports, s.Ways.ChangeOneIn = steer.AllTransports, 1
	counts := playSeeds(t, s, 6)
	require.Positive(t, counts["result checked of a call that asks for int4"])
	require.Zero(t, counts[malformed])
}
