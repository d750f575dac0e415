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

func TestOnlyTheIntakeIncludesTheWarmUp(t *testing.T) {
	turn := turn{dir: t.TempDir(), ranks: 2, warmup: 1, iters: []int{1, 2}, shapes: []workload.Shape{{Count: 2, Batch: 1}, {Count: 1 << 18, Batch: 10}}}
	merged := [][]record{make([]record, 2), make([]record, 3)}
	into := make([]series, 2)
	m := meter{pids: []int{1}, readings: readings{CPU: []time.Duration{8, 7, 900, 40, 20}, Intake: []int64{100, 144}}}
	require.NoError(t, m.write(turn.dir))
	require.NoError(t, turn.collectSwitches(merged, into))
	assert.Equal(t, series{switchCPU: []time.Duration{7}}, into[0], "too small to be counted")
	assert.Equal(t, series{switchCPU: []time.Duration{4, 2}, intake: intake{bytes: 44, cpu: 960}}, into[1])

	m.Intake = nil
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

func TestIntakeIsSummedOverSwitches(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "braid_job_received_block_bytes_total{job=\"a\"} 5\nbraid_%s 1.234567e+06\n", r.URL.Path[1:])
	}))
	defer server.Close()
	m := meter{urls: []string{server.URL + "/received_block_bytes_total", server.URL + "/received_block_bytes_total"}}
	require.NoError(t, m.countIntake(t.Context()))
	assert.Equal(t, []int64{2 * 1234567}, m.Intake)
	_, err := fetchIntake(t.Context(), server.URL+"/other")
	assert.ErrorContains(t, err, "has no received_block_bytes_total")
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
