package steer

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEveryWayHasOneProposal(t *testing.T) {
	ways := map[Way]bool{}
	for proposal := range uint8(128) {
		if way, ok := wayOf(proposal); ok {
			require.Equal(t, proposal, way.Proposal())
			require.LessOrEqual(t, way.Size, uint8(MaxSize))
			require.False(t, way.Streamed && way.Size == 0, "streams carry only frames")
			ways[way] = true
		}
	}
	require.Len(t, ways, 2*(3+8*MaxSize))
	_, ok := wayOf(0)
	require.False(t, ok, "that is what other leaders say")
}

func TestFirstWayHasDatagramsWhereItMay(t *testing.T) {
	for _, test := range []struct {
		transports Transports
		switched   bool
		want       Route
	}{
		{0, true, Route{Spills: true}},
		{AllTransports, true, Route{Spills: true}},
		{AllTransports, false, Route{Spills: true}}, // a switch may yet come
		{SwitchUDP, true, Route{}},
		{SwitchTCP, true, Route{Streamed: true}},
		{SwitchTCP, false, Route{Streamed: true}},
		{SwitchTCP | DirectUDP, true, Route{Streamed: true, Spills: true}},
		{SwitchTCP | DirectUDP, false, Route{Spills: true}},
		{DirectUDP | DirectTCP, true, Route{Direct: true}},
		{DirectTCP, false, Route{Streamed: true, Direct: true}},
	} {
		way := test.transports.FirstWay(test.switched)
		require.Equal(t, test.want, way.Route, "%+v", test)
		require.Equal(t, way.Streamed, way.Size > 0)
	}
}

func TestWaysArePipelinedOnlyInACrowdAndThroughSwitches(t *testing.T) {
	uplinks := uplinksTo(1)
	attach(t, uplinks.Firsts()[0], 7)
	s := NewSplit(uplinks, nil, false)
	s.SetWays(AllTransports, true, runBytes, func(Way) int { return runBytes })
	// run returns how many operations were Pipelined, of bursts whose last three are not in a crowd.
	run := func(bursts, length int) (pipelined int) {
		for i := range bursts * length {
			l := Load{Way: s.Ways.Current(), Travels: 128 << 10, Crowded: i%length < length-3}
			took := 200 * time.Microsecond
			if l.Way.Direct {
				took *= 2
			}
			s.Ways.Begin(l)
			s.Ways.End(l, took)
			way, ok := wayOf(s.Ways.proposal())
			require.True(t, ok)
			require.Equal(t, way.Pipelined, s.Ways.overlap.usual && way.Size > 0 && !way.Direct && !way.Spills)
			s.Ways.adopt(way)
			pipelined += int(flag(way.Pipelined))
		}
		return pipelined
	}
	require.Zero(t, run(400, 1))
	require.Zero(t, run(100, 4))
	require.Greater(t, run(100, 16), 1400)
	require.LessOrEqual(t, run(400, 1), overlapLead)
}

func TestLogHasChoicesAndNoTrials(t *testing.T) {
	var log strings.Builder
	uplinks := uplinksTo(1)
	uplinks.switches.log = slog.New(slog.NewTextHandler(&log, nil))
	attach(t, uplinks.Firsts()[0], 7)
	s := NewSplit(uplinks, nil, false)
	s.SetWays(AllTransports, true, runBytes, func(w Way) int { return 1000 * int(w.Size) })
	taken := map[Summary]bool{}
	run := func(quickest Route) {
		for range 2000 {
			way, took := s.Ways.Current(), 20*time.Millisecond
			if way.Route == quickest {
				took /= 2
			}
			s.Ways.Begin(Load{Way: way, Travels: 16 << 20})
			s.Ways.End(Load{Way: way, Travels: 16 << 20}, took)
			taken[s.Ways.Summary()] = true
			s.Ways.adopt(s.Ways.chooser.Propose(s.sight()))
		}
	}
	run(Route{Streamed: true})
	require.Len(t, taken, 4)
	run(Route{Streamed: true, Direct: true})
	var lines []string
	for line := range strings.Lines(log.String()) {
		_, words, _ := strings.Cut(strings.TrimSpace(line), `level=INFO msg="the way of large operations" `)
		lines = append(lines, words)
	}
	require.Equal(t, []string{
		"switched=true streamed=false frame=0", "switched=true streamed=true frame=5000", "switched=false streamed=true frame=5000",
	}, lines)
}
