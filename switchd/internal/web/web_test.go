package web

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/switchd/server"
)

const markup = `<img src=x onerror="document.title='run'">\`

// example is a switch, so many seconds after it began to send 1 MB a second, with markup for every name.
func example(second int) server.Status {
	hop := server.HopStatus{Name: markup, Address: "192.0.2.1:7400", Sent: uint64(second) * 1e6, Base: time.Millisecond}
	return server.Status{
		ID: "a", Name: markup, Uptime: time.Duration(second) * time.Second, Ranks: 1,
		Counters: server.Counters{Partials: 700, Forwarded: 100, Dropped: map[string]uint64{"wrong key": 3}},
		Slots:    server.SlotStatus{Bytes: 2 << 20, Limit: 8 << 20},
		Links:    []server.LinkStatus{{ID: "b", HopStatus: hop}}, Unlinked: []string{"192.0.2.9:7400"},
		Fabric: []server.SwitchStatus{
			{ID: "a", Name: markup, Ranks: 1, Edges: []server.Edge{{To: "b"}}},
			{ID: "b", Name: markup, Distance: 1, Edges: []server.Edge{{To: "a", Reported: true, Rate: 10}}},
		},
		Jobs: []server.JobStatus{{
			Tag: "0123abcd", Attached: 1, Level: 3, Reason: markup, Members: []server.MemberStatus{{Rank: 1, HopStatus: hop}},
			Diagnosis: faulttol.Diagnosis{
				Job: markup, Tenant: markup, Size: 2,
				Verdicts: []faulttol.Verdict{{Kind: faulttol.HungOutside, Culprit: markup, Evidence: markup}, {Kind: markup}},
				Matrix:   []faulttol.Cell{{From: "rank 1", To: markup, Packets: 5, Delay: 42 * time.Millisecond}},
			},
		}},
	}
}

func ask(status server.Status, method, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler(&sampler{take: func() server.Status { return status }, patience: time.Minute}).ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w
}

func TestEverythingIsReadOnly(t *testing.T) {
	for _, path := range []string{"/", "/status.js", "/status.css", "/healthz", "/metrics", "/status.json", "/doctor.json"} {
		w := ask(example(1), http.MethodGet, path)
		assert.Equal(t, http.StatusOK, w.Code, path)
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
			assert.Equal(t, http.StatusMethodNotAllowed, ask(example(1), method, path).Code, path)
		}
	}
	for _, path := range []string{"/page/", "/debug/pprof/", "/other"} {
		assert.Equal(t, http.StatusNotFound, ask(example(1), http.MethodGet, path).Code, path)
	}
}

func TestADrainingSwitchIsNotHealthy(t *testing.T) {
	assert.Equal(t, http.StatusServiceUnavailable, ask(server.Status{Draining: true}, http.MethodGet, "/healthz").Code)
}

func TestRequestsShareOneSample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Int32
		release := make(chan struct{})
		s := &sampler{patience: answerLimit, take: func() server.Status { taken.Add(1); <-release; return example(1) }}
		var requests sync.WaitGroup
		for range 100 {
			requests.Go(func() {
				w := httptest.NewRecorder()
				handler(s).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/healthz", nil))
				assert.Equal(t, http.StatusServiceUnavailable, w.Code, "the switch is stuck")
			})
		}
		requests.Wait()
		close(release)
		require.NotNil(t, s.latest(t.Context()))
		require.EqualValues(t, 1, taken.Load())
		time.Sleep(maxKeep + 1)
		require.NotNil(t, s.latest(t.Context()))
		require.EqualValues(t, 2, taken.Load())
	})
}

func TestDiagnosesAreServedAlone(t *testing.T) {
	var got []faulttol.Diagnosis
	require.NoError(t, json.Unmarshal(ask(example(1), http.MethodGet, "/doctor.json").Body.Bytes(), &got))
	assert.Equal(t, []faulttol.Diagnosis{example(1).Jobs[0].Diagnosis}, got)
	assert.Equal(t, "[]\n", ask(server.Status{}, http.MethodGet, "/doctor.json").Body.String())
}

func TestMetrics(t *testing.T) {
	text := ask(example(2), http.MethodGet, "/metrics").Body.String()
	for _, line := range []string{
		"# TYPE braid_received_blocks_total counter", "braid_received_blocks_total 700", "braid_unlinked_peers 1",
		`braid_dropped_packets_total{cause="wrong key"} 3`, `braid_verdicts{kind="hung-outside"} 1`, `braid_verdicts{kind="other"} 1`,
		fmt.Sprintf(`braid_link_sent_bytes_total{address="192.0.2.1:7400",peer=%q} 2e+06`, markup),
		fmt.Sprintf(`braid_job_stuck{job_name=%q,tenant=%[1]q} 1`, markup), fmt.Sprintf(`braid_job_slow{job_name=%q,tenant=%[1]q} 0`, markup),
	} {
		assert.Contains(t, text, line+"\n")
	}
}

func TestLabelsAreBounded(t *testing.T) {
	status := example(1)
	status.Jobs = append(status.Jobs, status.Jobs[0]) // a second epoch
	for i := range 4000 {
		name := fmt.Sprint(i)
		status.Jobs = append(status.Jobs, server.JobStatus{Attached: 1, Diagnosis: faulttol.Diagnosis{Job: name, Verdicts: []faulttol.Verdict{{Kind: faulttol.Kind(name)}}}})
	}
	text := ask(status, http.MethodGet, "/metrics").Body.String()
	assert.Equal(t, maxJobSeries, strings.Count(text, "\nbraid_job_ranks{"))
	assert.Contains(t, text, fmt.Sprintln("\nbraid_unlisted_jobs", 4001-maxJobSeries))
	assert.Less(t, strings.Count(text, "\nbraid_"), 800)
}

func TestFetch(t *testing.T) {
	s, err := Listen("127.0.0.1:0", func() server.Status { return example(1) }, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	got, err := Fetch(t.Context(), s.Addr().String())
	require.NoError(t, err)
	assert.Equal(t, example(1), *got)
	s.Close()

	for body, want := range map[string]string{"<html>": "not the status of a switch", "{}": "not the status of a switch", "": "HTTP status 302"} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if body == "" {
				http.Redirect(w, r, "/", http.StatusFound)
			}
			_, _ = io.WriteString(w, body)
		}))
		_, err = Fetch(t.Context(), other.Listener.Addr().String())
		assert.ErrorContains(t, err, want)
		other.Close()
	}
	_, err = Fetch(t.Context(), "7401")
	assert.ErrorContains(t, err, "not host:port")
}
