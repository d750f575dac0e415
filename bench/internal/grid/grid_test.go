package grid

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/results"
)

// took is of 10^6 bytes, so that a millisecond is 8000 Mbit/s.
func took(name string, milliseconds time.Duration) results.Contender {
	times := []time.Duration{time.Hour, milliseconds * time.Millisecond, 1}
	return results.Contender{Name: name, Sizes: []results.Measurement{{Size: 1e6, Times: times}}}
}

func at(ranks int, rate string, contenders ...results.Contender) results.Comparison {
	return results.Comparison{
		Format: results.Format, Machine: results.Machine{Cores: 2}, Network: results.Network{Ranks: ranks, Rate: rate},
		Method: results.Method{Description: "medians", Warmup: 12}, Contenders: contenders,
	}
}

func given(each, machine int, milliseconds time.Duration) results.Comparison {
	c := at(3, "none", took("Braid", milliseconds))
	c.Machine.Cores = machine
	c.Method.Cores = &results.Cores{Rank: each, Switchd: each, Shared: 4*each > machine}
	return c
}

func save(t *testing.T, format string, points ...results.Comparison) string {
	text, err := json.Marshal(results.Series{Format: format, Points: points})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "part.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}

func TestPartsMakeOneGrid(t *testing.T) {
	first := save(t, results.RatesFormat,
		at(8, "none", took("Braid", 10), took("Braid streamed", 8), took("Braid TCP", 9), took("Open MPI default", 40), took("Open MPI ring", 20)),
		at(8, "1000mbit", took("Braid", 999)))
	second := save(t, results.RatesFormat,
		at(8, "1gbit", took("Braid", 20), took("Braid TCP", 25), results.Contender{Name: "Braid streamed", Failure: "wrong"}),
		at(2, "250mbit", took("Braid", 40), took("Gloo", 50)))
	picture := filepath.Join(t.TempDir(), "rates.svg")
	var out strings.Builder
	require.NoError(t, Rates{Common: Common{From: []string{first, second}, SVG: picture}}.Run(t.Context(), &out))
	assert.Equal(t, `A star on one machine of 2 cores; medians, after 12 untimed in each round.
Braid streamed FAILED with 8 ranks on links of 1gbit.

Goodput (Mbit/s)
ranks    Gbit/s     size    Braid     Gloo  Braid TCP  Braid streamed  Open MPI default  Open MPI ring
    2      0.25 1000000B    200.0    160.0          -               -                 -              -
    8         1 1000000B    400.0        -      320.0               -                 -              -
    8  unshaped 1000000B    800.0        -      888.9          1000.0             200.0          400.0

The default's goodput over that of
ranks    Gbit/s     Gloo  Open MPI  best fixed
    2      0.25    1.25x         -           -
    8         1        -         -       1.25x   Braid TCP
    8  unshaped        -     2.00x       0.80x   Braid streamed
Worst: 0.80x the goodput of Braid streamed, with 8 ranks on unshaped links
Not measured at every point, and perhaps faster: Braid switched; Braid streamed; Braid UDP; Braid TCP
`, out.String())
	text, err := os.ReadFile(picture)
	require.NoError(t, err)
	assert.Contains(t, string(text), "Braid streamed FAILED")
}

func TestAFigureHasAPanelForEachNumberOfRanks(t *testing.T) {
	points, err := arrange([]results.Comparison{
		at(4, "none", took("Braid", 1), took("Open MPI default", 4), took("Open MPI ring", 2)),
		at(4, "250mbit", took("Braid", 40)), at(2, "2.5gbit", took("Braid", 8)),
	}, byRate)
	require.NoError(t, err)
	f := ratesFigure(points)
	assert.Equal(t, []string{"0.25", "2.5", "unshaped"}, f.Steps)
	require.Len(t, f.Panels, 2)
	assert.Equal(t, "2 ranks", f.Panels[0].Title)
	assert.Equal(t, [][]float64{{0, 1000, 0}, {0, 0, 0}}, f.Panels[0].Goodput)
	assert.Equal(t, [][]float64{{200, 0, 8000}, {0, 0, 4000}}, f.Panels[1].Goodput)
	assert.Equal(t, "Open MPI at its best", f.Curves[1].Name)
}

func TestTheTensorGrowsWithTheRate(t *testing.T) {
	for rate, want := range map[float64]option.Size{1: 2 << 20, 250: 2 << 20, 1000: 2 << 20, 2500: 4 << 20, 10000: 8 << 20, math.Inf(1): 8 << 20} {
		assert.Equal(t, want, sizeFor(rate), rate)
	}
}

func TestTheDefaultIsNotTheEnvironments(t *testing.T) {
	t.Setenv("BRAID_TRANSPORT", "tcp")
	_, err := Rates{Rates: []string{"none"}, Ranks: []int{2}}.plan()
	assert.ErrorContains(t, err, "BRAID_TRANSPORT is set")
}

func TestCoresDoubleAsFarAsTheMachineHasThem(t *testing.T) {
	c := Cores{Ranks: 3, Common: Common{Contenders: []string{"braid"}}}
	plan, err := c.planFor(7)
	require.NoError(t, err)
	require.Len(t, plan, 3)
	assert.Equal(t, compare.Pinning{RankCores: 4, SwitchdCores: 4, ShareCores: true}, plan[2].Pinning)
	c.Cores = []int{1, 8}
	_, err = c.planFor(7)
	assert.ErrorContains(t, err, "--cores must be from 1 to 7, not 8")
}

func TestScalingIsClaimedOnlyOfCoresThatWereNotShared(t *testing.T) {
	report := func(points ...results.Comparison) string {
		var out strings.Builder
		require.NoError(t, Cores{Common: Common{From: []string{save(t, results.CoresFormat, points...)}}}.Run(t.Context(), &out))
		return out.String()
	}
	small := report(given(1, 4, 30), given(2, 4, 20))
	assert.Contains(t, small, "Scaling is unmeasured: two cores for each of 4 processes take 8, and this machine has 4.")
	assert.NotContains(t, small, "1.50x")
	large := report(given(4, 8, 10), given(1, 8, 30), given(2, 8, 20))
	assert.Regexp(t, `on 2 cores each over that on 1\n  Braid +1.50x\n\* The machine has too few`, large)
	assert.NotContains(t, large, "unmeasured")
}

func TestFilesOfAnotherKindAreRefused(t *testing.T) {
	for file, want := range map[string]string{
		save(t, results.CoresFormat, given(1, 2, 1)):                  `its format is "braid-bench cores 1"`,
		save(t, results.RatesFormat):                                  "no points",
		save(t, results.RatesFormat, at(2, "fast")):                   `"fast" is not a rate`,
		save(t, results.RatesFormat, at(2, "none", took("Braid", 0))): "point 1: \"Braid\" at 1000000 bytes: times_ns must be positive",
	} {
		assert.ErrorContains(t, Rates{Common: Common{From: []string{file}}}.Run(t.Context(), new(strings.Builder)), want)
	}
}

func FuzzSeries(f *testing.F) {
	seed, err := json.Marshal(results.Series{Format: results.RatesFormat, Points: []results.Comparison{given(1, 8, 3), given(2, 8, 2)}})
	require.NoError(f, err)
	f.Add(string(seed))
	f.Fuzz(func(t *testing.T, text string) {
		series, err := results.ReadSeries(strings.NewReader(text), results.RatesFormat)
		if err != nil || len(series.Points) == 0 {
			return
		}
		for _, s := range []study{Rates{}.study(), Cores{}.study()} {
			if points, err := arrange(series.Points, s.place); err == nil {
				assert.Contains(t, s.table(points), "Goodput")
				s.figure(points).SVG()
			}
		}
	})
}
