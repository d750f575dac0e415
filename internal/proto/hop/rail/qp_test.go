package rail

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/meter"
)

func testQPs(n int, validate bool) *QPs {
	s := newQPs(&Config{QPs: n, Sources: 16, Validate: validate, Counters: new(meter.Counters)}, 0)
	s.setTarget(time.Millisecond)
	return &s
}

func (s *QPs) openSources() (sources []uint8) {
	for _, q := range s.all {
		if !q.closed {
			sources = append(sources, q.source)
		}
	}
	return sources
}

func TestASlowQPLosesItsTurnsUnlessQPsAreStatic(t *testing.T) {
	for static, want := range map[bool][]int{false: {1, 0, 1, 0}, true: {1, 2, 0, 1}} {
		s := testQPs(3, false)
		s.all[2].restUntil = time.Second
		for _, qp := range want {
			s.quota = 0
			require.Equal(t, qp, s.next(0, 100, static))
		}
	}
}

func TestAQPIsReplacedAfterLossesInTwoFlights(t *testing.T) {
	s := testQPs(3, false)
	s.strike(10, &Transmission{At: 1, Via: 1}, lossStrikes)
	s.strike(11, &Transmission{At: 2, Via: 1}, lossStrikes)
	require.Equal(t, []uint8{0, 1, 2}, s.openSources())
	s.strike(20, &Transmission{At: 12, Via: 1}, lossStrikes)
	require.Equal(t, []uint8{0, 3, 2}, s.openSources())
	require.EqualValues(t, 1, s.cfg.Counters.Replaced)
}

func TestOnlyAnAnsweredProbeOpensAQP(t *testing.T) {
	s := testQPs(4, true)
	require.False(t, s.Answered(0, 2))
	var probed []uint8
	s.Probe(0, false, func(source uint8) { probed = append(probed, source) })
	require.Equal(t, []uint8{1, 2, 3}, probed)
	require.False(t, s.MayProbe(1, true))
	require.True(t, s.Answered(1, 2))
	require.False(t, s.Answered(1, 2) || s.Answered(1, 255))
	require.Equal(t, []uint8{0, 2}, s.openSources())

	closed, heir := s.strike(2, &Transmission{At: 1, Via: 0}, strikeLimit)
	require.Equal(t, []uint8{0, 2, 2}, []uint8{closed, heir, s.Spare()})
	s.strike(3, &Transmission{At: 2, Via: 1}, strikeLimit)
	require.Equal(t, []uint8{0}, s.openSources(), "the last goes back to the main port")
}
