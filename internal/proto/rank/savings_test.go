package rank

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/worth"
	"github.com/braid-collectives/braid/wire"
)

// savingsOfFour are those of rank 0.
func savingsOfFour() savings {
	calls := new(collective.Queue)
	return newSavings(new(worth.Meter), new(uint64), member.NewView(0, 0, 4, time.Second, calls), calls)
}

func TestOnlyMessagesThatCrossALinkCount(t *testing.T) {
	for name, c := range map[string]struct {
		sameHost []wire.Rank
		inMemory bool
		counted  []wire.Rank
	}{
		"a host each":               {nil, false, []wire.Rank{1, 2, 3}},
		"two on this host":          {[]wire.Rank{1}, false, []wire.Rank{2, 3}},
		"one host, by the loopback": {[]wire.Rank{1, 2, 3}, false, []wire.Rank{1, 2, 3}},
		"one host, in memory":       {[]wire.Rank{1, 2, 3}, true, nil},
	} {
		for r := range wire.Rank(5) {
			s := savingsOfFour()
			s.begin(c.sameHost, 1472, c.inMemory)
			s.countDirect(r, 1000)
			require.Equal(t, slices.Contains(c.counted, r), s.ofEpoch(0).Ring > 0, "%s: rank %d", name, r)
		}
	}
}

func TestTrafficCountsOnlyOnceItsCollectiveHasCompleted(t *testing.T) {
	s := savingsOfFour()
	s.begin(nil, 1472, false)
	s.calls.Push(0, &collective.Operation{Signature: wire.Signature{Collective: wire.AllReduce}, Src: make([]byte, 1000)})
	*s.traffic = 2000
	require.Zero(t, s.total(0))
	s.complete(0, s.calls.Pop())
	require.EqualValues(t, 2000, s.total(0).Moved)
	require.Greater(t, s.total(0).Ring, uint64(3000))
}
