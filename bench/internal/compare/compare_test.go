package compare

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

func collect(t *testing.T, reports ...string) ([]series, error) {
	t.Helper()
	turn := turn{dir: t.TempDir(), ranks: 2, warmup: 1, iters: []int{2}, shapes: []workload.Shape{{Count: 2, Batch: 10}}}
	for rank, text := range reports {
		require.NoError(t, os.WriteFile(reportFile(turn.dir, rank), []byte(text), 0o600))
	}
	into := make([]series, 1)
	return into, turn.collect(into)
}

const soundReport = "9000 0 5 5 7000\n100 0 6 2 60\n400 0 6 2 300\n"

func TestAnIterationTakesAsLongAsItsSlowestRank(t *testing.T) {
	got, err := collect(t, soundReport, "1 0 0 0 1\n300 0 3 1 20\n200 0 0 0 100\n")
	require.NoError(t, err)
	assert.Equal(t, []series{{times: []time.Duration{30, 40}, rankCPU: []time.Duration{4, 20}, contributions: 15, partials: 5}}, got)
}

func TestBadReportsAreErrors(t *testing.T) {
	for report, want := range map[string]string{
		"1 4 0 0 1\n1 0 0 0 1\n1 0 0 0 1\n": "rank 1 got 4 wrong elements in tensors of 2",
		"1 0 0 0 -1\n":                      "and a CPU time",
		"1 0 0 0 1\n":                       "1 rounds instead of 3",
		"1 0 0 0 1\nhello\n":                `"hello" is not`,
	} {
		_, err := collect(t, soundReport, report)
		assert.ErrorContains(t, err, want)
	}
	_, err := collect(t, soundReport)
	assert.ErrorContains(t, err, "rank 1 left no report")
}

func FuzzParseReport(f *testing.F) {
	f.Add([]byte("100 0 6 2 50\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if records, err := parseReport(text, 1); err == nil {
			again, err := parseReport([]byte(records[0].String()), 1)
			require.NoError(t, err)
			assert.Equal(t, records, again)
		}
	})
}

func TestOnlySmallSizesAreBatched(t *testing.T) {
	for size, batch := range map[option.Size]int{8: 100, 1 << 20: 4, 16 << 20: 1} {
		assert.Equal(t, workload.Shape{Count: int(size / 4), Batch: batch, InPlace: true}, schedule{batch: 100}.shapeOf(size))
	}
}

func TestPlacement(t *testing.T) {
	clos := layout{kind: "clos", ranks: 8, perHost: 1, leaves: 2, spines: 1}
	assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, clos.place(false))
	assert.Equal(t, []int{0, 4, 1, 5, 2, 6, 3, 7}, clos.place(true))
	clos.perHost = 2
	assert.Equal(t, []int{0, 2, 1, 3, 0, 2, 1, 3}, clos.place(true))
	star := layout{kind: "star", ranks: 6, perHost: 3}
	assert.Equal(t, []int{0, 0, 0, 1, 1, 1}, star.place(false))
	assert.Equal(t, []int{0, 1, 0, 1, 0, 1}, star.place(true))
}

func TestReportNeverEstimatesWhatDidNotRun(t *testing.T) {
	took := func(times ...time.Duration) []series { return []series{{times: times, rankCPU: times}} }
	contenders := []*contender{
		{name: braid, about: "switched", series: []series{{times: []time.Duration{4e6, 2e6, 9e6}, rankCPU: []time.Duration{1 << 20}, contributions: 7, partials: 2}},
			switches: tally{"spine0": {}, "leaf0": {Partials: 80, Merged: 50}}},
		{name: braidDirect, failure: errors.New("a wrong element"), series: took(1)},
		{name: gloo, missing: errors.New("no python")},
		{name: mpiDefault, about: "TCP", series: took(10e6)},
		{name: mpiRing, about: "TCP", series: took(8e6, 8e6, 8e6, 8e6, 8e6, 8e6, 8e6, 8e6, 9e6, 85e5)},
	}
	o := Options{Network: "star", Ranks: 8, Sizes: []option.Size{1 << 20}, Iters: 3, Rounds: 1, Batch: 100}
	assert.Equal(t, `Network: star of 8 hosts, links of 250mbit, MTU 1500
Float32 sum in place, all results checked; slowest rank, median of 1 x 3 iterations
  Braid                         switched
  Braid direct                  FAILED
  Gloo                          MISSING: no python
  Open MPI default              TCP
  Open MPI ring                 TCP

1MiB, 4 in a row                   time (us)      fastest      slowest goodput (Mbit/s)   merge          p90          p99
  Braid                               4000.0       2000.0       9000.0          2097.15    3.50            -            -
  Open MPI default                   10000.0      10000.0      10000.0           838.86       -            -            -
  Open MPI ring                       8000.0       8000.0       9000.0          1048.58       -       8500.0            -
  Braid / Open MPI at its best                       2.00x the goodput,   0.50x the time
  CPU (s/GB)                          a rank    of Gloo's     switches   Gbit/CPU-s in
  Braid                                1.000            -            -               -
  Open MPI default                     9.537            -            -               -
  Open MPI ring                        7.629            -            -               -

Braid                            partials in       merged        share
  leaf0                                   80           50        62.5%
  spine0                                   0            0         0.0%

Braid / the better peer            time (us)   the peer's      goodput
  1MiB                                4000.0       8000.0        2.00x   Open MPI ring
  Worst: 1MiB, with 2.00x the goodput of Open MPI ring
  Not measured, and perhaps faster: Gloo
`, report(o, contenders))
	assert.EqualError(t, verdict(contenders), "Braid direct failed: a wrong element")
	assert.NoError(t, verdict(contenders[2:]))
	assert.Error(t, verdict(contenders[2:3]))
}

func TestEachTransportIsAContenderOfItsOwn(t *testing.T) {
	for word, want := range map[string]struct {
		name    string
		switchd bool
	}{"switched": {braidSwitched, true}, "streamed": {braidStreamed, true}, "udp": {braidUDP, false}, "tcp": {braidTCP, false}} {
		o := Options{Network: "star", Contenders: []string{word}}
		contenders := o.enlist(t.Context(), t.TempDir())
		require.Len(t, contenders, 1, word)
		assert.Equal(t, want.name, contenders[0].name)
		assert.Equal(t, want.switchd, o.usesSwitchd(), word)
		assert.True(t, o.lineup().needsLinks(), word)
	}
}
