package paths

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/printer"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// printed is what a scene says, with runs of spaces shortened. Its tensor is one Mbit.
func printed(scene func(*stage)) string {
	var out strings.Builder
	scene(&stage{Setup: Setup{Size: 125_000}, Printer: printer.Printer{Out: &out}})
	return strings.Join(strings.Fields(out.String()), " ")
}

const ms = time.Millisecond

func TestARowIsTheMedianAndItsRange(t *testing.T) {
	assert.Equal(t, "quiet 100.0 Mbit/s (median of 3, 25.0 to 200.0)", printed(func(s *stage) {
		assert.InDelta(t, 100, s.timesRow("quiet", []time.Duration{40 * ms, 5 * ms, 10 * ms}), 1e-9)
	}))
}

func TestARatioNeedsBothFigures(t *testing.T) {
	assert.Equal(t, "both 1.50x", printed(func(s *stage) {
		s.ratio("no baseline", 3, 0)
		s.ratio("no contender", 0, 2)
		s.ratio("both", 3, 2)
	}))
}

func TestFreshRunsAreJudgedByTheWorst(t *testing.T) {
	goodput := map[string]float64{"QPs, run 1": 90, "QPs, run 2": 40, "QPs, run 3": 80}
	assert.Equal(t, "QPs, worst of 3 / Braid quiet 0.40x", printed(func(s *stage) {
		require.NoError(t, freshRuns(s, "QPs", 3, 100, func(label string) (float64, error) { return goodput[label], nil }))
	}))
}

func TestAStallCountsEvenIfItComesLate(t *testing.T) {
	o := outage{hit: []time.Duration{110 * ms}, during: []time.Duration{120 * ms, 700 * ms, 130 * ms}}
	assert.Equal(t, "cut 600 ms (slowest sum 700 ms; median 100 ms before, 130 ms after)",
		printed(func(s *stage) { s.sayStall("cut", &o, 100*ms) }))
}

func TestSpread(t *testing.T) {
	assert.Equal(t, "UDP from leaf0, by spine: 0% 0%", spread{{}, {}}.String())
	assert.Equal(t, "UDP from leaf0, by spine: 25% 75%; TCP: 190 0 Mbit/s", spread{{UDP: 10, TCP: 190}, {UDP: 30}}.String())
}

func TestEveryTicksWhileInUseAndStopsAtAnError(t *testing.T) {
	broken, failed := errors.New("broken"), make(chan struct{})
	ticks, err := every(t.Context(), ms, func(n int) error {
		if n < 3 {
			return nil
		}
		close(failed)
		return broken
	}, func() error { <-failed; return nil })
	assert.ErrorIs(t, err, broken)
	assert.Equal(t, 3, ticks)

	ticks, err = every(t.Context(), time.Hour, nil, func() error { return broken })
	assert.Equal(t, broken, err)
	assert.Zero(t, ticks)
}

func TestAMissingIperfIsReportedAndNothingIsMeasured(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	assert.Contains(t, printed(func(s *stage) {
		assert.NoError(t, Congested{}.filled(t.Context(), s, func() error { return errors.New("measured") }))
	}), "iperf3 MISSING")
}

func TestAFlowSendsUntilItIsStopped(t *testing.T) {
	n := testnet.ForTest(t, testnet.Star(2, testnet.ClosRate))
	meter, err := n.Meter(n.Leaves[0], n.Hosts[0])
	require.NoError(t, err)
	_, err = startFlow(n.Hosts[1], n.Hosts[0], "absent")
	require.ErrorIs(t, err, errNoAlgorithm)

	f, err := startFlow(n.Hosts[1], n.Hosts[0], "reno") // which every kernel has
	require.NoError(t, err)
	assert.Equal(t, "reno", f.algorithm)
	_, err = meter.Read() // past the handshake
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		traffic, err := meter.Read()
		return err == nil && traffic.TCP > 0
	}, 20*time.Second, 10*ms)
	assert.NoError(t, f.stop())
}
