package compare

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/workload"
)

func TestPayloadIsWhatSwitchesCounted(t *testing.T) {
	// Two rounds of five tensors of 4,000 bytes in three blocks, from three ranks to each leader.
	shape := workload.Shape{Count: 1000, Batch: 5}
	rounds := []record{{contributions: 3 * 17}, {contributions: 3*17 + 1}} // one of the next barrier came early
	const barriers = 4 * 5
	sum := turn{ranks: 4}
	assert.EqualValues(t, 3*10*4000, sum.payload(shape, rounds, 90+barriers), "all through the switch")
	assert.EqualValues(t, 3*4*4000, sum.payload(shape, rounds, 36+barriers), "six tensors went round it")
	assert.Zero(t, sum.payload(shape, rounds, 0))
	assert.Zero(t, sum.payload(shape, make([]record, 2), barriers), "all through shared memory")
	assert.Zero(t, turn{ranks: 4, collective: workload.Broadcast}.payload(shape, rounds, 90+barriers))
}

func TestOnlyTheIntakeIncludesTheWarmUp(t *testing.T) {
	turn := turn{dir: t.TempDir(), ranks: 2, warmup: 1, iters: []int{1, 2}, shapes: []workload.Shape{{Count: 2, Batch: 1}, {Count: 1 << 18, Batch: 10}}}
	merged := [][]record{{{contributions: 3}, {contributions: 3}}, {{contributions: 12}, {contributions: 12}, {contributions: 12}}}
	into := make([]series, 2)
	m := meter{pids: []int{1}, readings: readings{CPU: []time.Duration{8, 7, 900, 40, 20}, Blocks: []int64{100, 144}}}
	require.NoError(t, m.write(turn.dir))
	require.NoError(t, turn.collectSwitches(merged, into))
	assert.Equal(t, series{switchCPU: []time.Duration{7}}, into[0], "too small to be counted")
	assert.Equal(t, series{switchCPU: []time.Duration{4, 2}, intake: intake{bytes: 30 << 20, cpu: 960}}, into[1])

	m.Blocks = nil
	require.NoError(t, m.write(turn.dir))
	assert.ErrorContains(t, turn.collectSwitches(merged, into), "not of this turn")
}

func TestAMeterSpansBothBarriers(t *testing.T) {
	m := meter{pids: []int{os.Getpid()}}
	barrier := m.around(func(context.Context) error {
		start, err := m.cpu()
		for now := start; err == nil && now-start < 5*time.Millisecond; {
			now, err = m.cpu()
		}
		return err
	})
	require.NoError(t, barrier(t.Context()))
	require.NoError(t, barrier(t.Context()))
	require.Len(t, m.CPU, 1)
	assert.GreaterOrEqual(t, m.CPU[0], 10*time.Millisecond)
}

func TestBlocksAreSummedOverSwitches(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "braid_job_received_blocks_total{job=\"a\"} 5\nbraid_%s 1.234567e+06\n", r.URL.Path[1:])
	}))
	defer server.Close()
	m := meter{urls: []string{server.URL + "/received_blocks_total", server.URL + "/received_blocks_total"}}
	require.NoError(t, m.countBlocks(t.Context()))
	assert.Equal(t, []int64{2 * 1234567}, m.Blocks)
	_, err := fetchBlocks(t.Context(), server.URL+"/other")
	assert.ErrorContains(t, err, "has no received_blocks_total")
}

func TestCPUTable(t *testing.T) {
	var b strings.Builder
	writeCPU(&b, 1000, 0, []*contender{
		{name: braid, series: []series{{rankCPU: []time.Duration{900, 500, 100}, switchCPU: []time.Duration{3000}, intake: intake{7000, 3500}}}},
		{name: gloo, series: []series{{rankCPU: []time.Duration{2000}}}},
	})
	assert.Equal(t, `  CPU (s/GB)                          a rank    of Gloo's     switches   Gbit/CPU-s in
  Braid                                0.500         0.25        3.000          16.000
  Gloo                                 2.000            -            -               -
`, b.String())
}
