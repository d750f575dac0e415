package rail

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/meter"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

const ms = time.Millisecond

func testSet(rails int) *Set {
	s := NewSet(&Config{QPs: 1, Sources: 2, Counters: new(meter.Counters)})
	for range rails {
		s.Add(netip.AddrPort{}, 0, false)
	}
	return &s
}

func (s *Set) grant(now packet.Time) Grant {
	g, _ := s.Allow(now, &Demand{Ready: 4, Run: 4, Limit: 100})
	return g
}

func TestARailThatTimesOutIsDownUntilATestIsHeard(t *testing.T) {
	s := testSet(2)
	g := s.grant(0)
	require.Equal(t, []int{0, 4}, []int{g.Rail, g.Packets})
	require.Equal(t, 1, s.TimedOut(0, &Transmission{Via: newQP(0, 0)}, 0).Rail())
	require.Equal(t, 1, s.grant(0).Rail)
	s.TimedOut(0, &Transmission{Via: newQP(1, 0)}, 0)
	require.True(t, s.Usable(0, 1), "the last rail stays up")

	_, due := s.DueTest(0)
	require.False(t, due)
	via, due := s.DueTest(congestion.MaxTarget)
	require.Equal(t, []any{0, true}, []any{via.Rail(), due})
	s.Revive(1 << 1)
	require.False(t, s.Usable(0, 0))
	s.Revive(1 << 0)
	require.True(t, s.Usable(0, 0))
}

func TestASlowRailIsGivenNothingAndRelieved(t *testing.T) {
	s := testSet(2)
	s.List[0].spacing.observe(0, 0, 100*ms, minTrain)
	s.List[1].spacing.observe(0, 0, ms, minTrain)
	require.Equal(t, 1, s.grant(0).Rail)
	require.False(t, s.GiveUpSlow(0, 0))
	s.List[0].Sent(0)
	require.True(t, s.GiveUpSlow(0, 0))
}

func TestAcknowledgementsMoveOnAndAreCopiedAfterAProbe(t *testing.T) {
	s := testSet(2)
	routes := func(now packet.Time, probed bool) []Addr { return s.Acks.Append(nil, now, s.List, probed, false) }
	require.Equal(t, []Addr{{0, 0}}, routes(0, false))
	require.Equal(t, []Addr{{0, 0}, {1, 0}, {0, 0}}, routes(0, true))
	require.Equal(t, []Addr{{1, 0}, {0, 1}, {1, 1}}, routes(0, true))
	require.Equal(t, []Addr{{0, 1}, {1, 1}}, routes(MaxBackoff-1, false))
	require.Equal(t, []Addr{{0, 1}}, routes(MaxBackoff, false))
}
