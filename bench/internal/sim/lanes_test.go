package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// every starts a sum of 4 KiB in each period, and notes how long each rank waits for it.
func (s *shaped) every(period time.Duration, waits *[]time.Duration) {
	began := s.now
	for r, g := range s.groups {
		tensor := make([]byte, 4<<10)
		op := &collective.Operation{
			Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 4 << 10}, Dst: tensor, Src: tensor,
			Done: func(err error) {
				require.NoError(s.t, err)
				*waits = append(*waits, s.now-began)
			},
		}
		s.step(s.hosts[r], func() { g.Start(s.now, op) })
	}
	s.after(period, func() { s.every(period, waits) })
}

// The scene of braid-bench paths lanes: two jobs, each under both of two leaves, which have one spine.
func TestHighLaneIsQuickWithoutAStatedRate(t *testing.T) {
	t.Parallel()
	play := func(policy *qos.Policy) (longest time.Duration, bulk float64) {
		s := newShaped(t, 200)
		urgent := *s
		urgent.job = "urgent"
		s.spines = []string{"spine"}
		s.addSwitch("spine")
		for _, leaf := range []string{"leaf0", "leaf1"} {
			addr := s.addSwitch(leaf, "spine").addr
			s.addRanks(2, 4, []string{leaf}, addr)
			urgent.addRanks(1, 2, []string{leaf}, addr)
		}
		for _, h := range s.switches {
			h.relay.SetPolicy(s.now, policy)
		}
		urgent.sum(0)
		var waits []time.Duration
		urgent.every(11*time.Millisecond, &waits)
		bulk = s.goodput(6)
		return slices.Max(waits), bulk
	}
	policy, err := qos.Parse("policy", "version 1\nrule job=*urgent level=2", nil)
	require.NoError(t, err)
	plain, plainBulk := play(nil)
	longest, bulk := play(policy)
	require.Greater(t, plain, 2*longest)
	require.Less(t, longest, 5*time.Millisecond)
	require.Greater(t, bulk, 0.95*plainBulk)
}
