package sweep

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/wire"
)

func TestSizes(t *testing.T) {
	for _, test := range []struct {
		options Options
		want    []int64
	}{
		{Options{MinBytes: 8, MaxBytes: 64}, []int64{8, 16, 32, 64}},
		{Options{MinBytes: 8, MaxBytes: 8}, []int64{8}},
		{Options{}, []int64{0}},
		{Options{MaxBytes: 20, StepFactor: new(int64(4))}, []int64{0, 1, 4, 16}},
		{Options{MinBytes: 1, MaxBytes: 21, StepBytes: new(option.Size(10))}, []int64{1, 11, 21}},
		{Options{MinBytes: 1 << 62, MaxBytes: math.MaxInt64}, []int64{1 << 62}},
	} {
		sizes, err := test.options.listSizes()
		require.NoError(t, err)
		assert.Equal(t, test.want, sizes)
	}
}

func TestAllLeavesOutIntegerAverages(t *testing.T) {
	options := Options{Type: all, Op: all, Root: all}
	calls, err := options.listCalls(workload.Collectives[0], 3)
	require.NoError(t, err)
	assert.Len(t, calls, 12*4+4)

	options.Type = "half"
	calls, err = options.listCalls(workload.Collectives[1], 2)
	require.NoError(t, err)
	assert.Equal(t, []workload.Call{{Type: wire.Float16, Root: 0}, {Type: wire.Float16, Root: 1}}, calls)
}

func TestTable(t *testing.T) {
	var out strings.Builder
	p := plan{Options: Options{MinBytes: 8, MaxBytes: 64, Warmup: 5, Iters: 20, Batch: 1}, collective: workload.Collectives[0]}
	r, err := newReport(&out, p, 4)
	require.NoError(t, err)
	factor := p.collective.BusFactor(4)
	r.add(row{
		Size: 1_000_000, Count: 250_000, Type: "float", Op: "sum", Root: -1,
		OutOfPlace: newFigures(1_000_000, []time.Duration{time.Millisecond}, factor, 0),
		InPlace:    newFigures(1_000_000, []time.Duration{2 * time.Millisecond}, factor, 7),
	})
	require.NoError(t, r.finish(traffic{Contributions: 30, Partials: 10, Sent: 100, Resent: 1}))
	assert.Equal(t, `# braid-bench allreduce nRanks 4 minBytes 8 maxBytes 64 warmup iters: 5 iters: 20 agg iters: 1
# Times are the slowest rank's, median over iterations. Every iteration is checked.
#
#                                                          out-of-place                        in-place
#       size         count      type   redop    root        time   algbw   busbw #wrong        time   algbw   busbw #wrong
#        (B)    (elements)                                  (us)  (GB/s)  (GB/s)               (us)  (GB/s)  (GB/s)
     1000000        250000     float     sum      -1      1000.0   1.000   1.500      0      2000.0   0.500   0.750      7
# Out of bounds values : 7 FAILED
# Avg bus bandwidth    : 1.125
# Merged by switches   : 20 of 30 blocks
# Sent again           : 1 of 100 packets
#
`, out.String())
}

func FuzzPlan(f *testing.F) {
	f.Add(int64(8), int64(1<<20), int64(2), true, "all", "avg", "1")
	f.Add(int64(0), int64(math.MaxInt64), int64(math.MaxInt64), false, "int8", "all", "all")
	f.Fuzz(func(t *testing.T, first, last, step int64, multiply bool, typ, op, root string) {
		options := Options{
			MinBytes: option.Size(max(first, 0)), MaxBytes: option.Size(last), StepFactor: &step,
			Iters: 1, Batch: 1, Type: typ, Op: op, Root: root, Collective: "allreduce",
		}
		if !multiply {
			options.StepBytes = new(option.Size(step))
		}
		if p, err := options.plan(4); err == nil {
			assert.NotEmpty(t, p.calls)
			assert.True(t, slices.IsSorted(p.sizes))
			assert.LessOrEqual(t, p.sizes[len(p.sizes)-1], last)
		}
	})
}

func TestPercentilesFollowTheUsualColumns(t *testing.T) {
	var out strings.Builder
	r, err := newReport(&out, plan{Options: Options{Percentiles: true}}, 2)
	require.NoError(t, err)
	var times []time.Duration
	for i := range 100 {
		times = append(times, time.Duration(i+1)*time.Microsecond)
	}
	r.add(row{Type: "float", Op: "sum", OutOfPlace: newFigures(0, times, 1, 0), InPlace: newFigures(0, times[:10], 1, 0)})
	lines := strings.Split(out.String(), "\n")
	assert.Equal(t, []string{"#wrong", "p90", "p99", "p90", "p99"}, strings.Fields(lines[4])[13:])
	assert.Equal(t, []string{"50.5", "0.000", "0.000", "0", "5.5", "0.000", "0.000", "0", "90.0", "99.0", "9.0", "-"}, strings.Fields(lines[6])[5:])
	assert.Len(t, lines[4], len(lines[6]))
}
