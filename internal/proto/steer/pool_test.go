package steer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestRanksSeeOnePoolOnlyIfTheyShareEveryNIC(t *testing.T) {
	view := func(answers ...wire.Attached) Pool {
		us := uplinksTo(len(answers))
		us.datagram = 0
		for i, u := range us.Firsts() {
			answers[i].Length = u.sizer.Top
			u.Answered(0, &answers[i])
		}
		return us.Pool()
	}
	a, b := wire.Attached{Switch: 0x9e3779b97f4a7c15, NIC: 2}, wire.Attached{Switch: 0x2545f4914f6cdd1d, NIC: 2}
	require.Equal(t, 2, view(a, b).NICs)
	require.Equal(t, view(a, b), view(b, a, b), "a NIC may have two addresses")
	require.NotEqual(t, view(a).Name, view(b).Name)
	require.NotEqual(t, view(a).Name, view(wire.Attached{Switch: a.Switch, NIC: 3}).Name, "a switch has a port for each rank")
	require.Zero(t, view(a, wire.Attached{Switch: b.Switch}))
	require.Zero(t, view())
}

func TestNoTrialSendsEveryStripeThroughAPool(t *testing.T) {
	sight := Sight{Switches: 1, Pooled: true}
	c := NewChooser(AllTransports, 8, 64<<10, Transports(AllTransports).FirstWay(true))
	tried := map[Route]bool{}
	for range 200 {
		way := c.Propose(sight)
		tried[way.Route] = true
		require.True(t, way.Direct || way.Spills, "%v", way)
		c.Begin(way, sampleBytes)
		c.End(way, sampleBytes, 10*time.Millisecond, sight)
	}
	require.GreaterOrEqual(t, len(tried), 3)
}
