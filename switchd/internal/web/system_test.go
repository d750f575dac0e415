//go:build system

package web

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/switchd/server"
)

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	check := exec.CommandContext(t.Context(), need.Program(t, "promtool"), "check", "metrics")
	w := ask(example(1), http.MethodGet, "/metrics")
	require.Contains(t, w.Body.String(), "braid_job_ranks{")
	check.Stdin = w.Body
	complaints, err := check.CombinedOutput()
	assert.NoError(t, err)
	assert.Empty(t, string(complaints))
}

// browse returns the page after some seconds of the browser's time, in which the nth request is given status(n).
// Once that is nil, the switch does not answer.
func browse(t *testing.T, status func(n int) *server.Status) string {
	browser := need.Program(t, "chromium-headless-shell")
	var polls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Contains(t, []string{"/", "/status.js", "/status.css", "/status.json"}, r.URL.Path)
		s := new(server.Status)
		if r.URL.Path == "/status.json" {
			s = status(int(polls.Add(1)))
		}
		if s == nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		handler(&sampler{take: func() server.Status { return *s }, patience: time.Minute}).ServeHTTP(w, r)
	}))
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var log strings.Builder
	cmd := exec.CommandContext(ctx, browser, "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--user-data-dir="+t.TempDir(),
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-logging=stderr", "--virtual-time-budget=3500", "--dump-dom", server.URL)
	cmd.Stderr, cmd.WaitDelay = &log, 10*time.Second
	dom, err := cmd.Output()
	require.NoError(t, err, log.String())
	assert.NotContains(t, log.String(), ":CONSOLE", "the script failed, or broke the content policy")
	return string(dom)
}

func TestThePageFollowsTheSwitchAndKeepsNamesAsText(t *testing.T) {
	dom := browse(t, func(n int) *server.Status {
		status := example(n)
		if n == 1 {
			status.Jobs[0].Verdicts = nil
		}
		return &status
	})
	elements := regexp.MustCompile(`="[^"]*"`).ReplaceAllString(strings.ReplaceAll(dom, `onerror="`, "onerror=&quot;"), "")
	assert.NotContains(t, elements, "<img")
	for id, wants := range map[string][]string{
		"state":    {"live"},
		"name":     {markup},
		"tiles":    {"7.00 : 1", "2 MiB", "sending 16 Mbit/s"},
		"verdicts": {"verdict stuck", "hung-outside", markup},
		"fabric":   {"<path", "stroke-width", "rank 1", markup},
		"matrix":   {"background: rgb(", ">42<", markup},
		"jobs":     {"0123abcd", "<td>3</td><td><bdi>" + markup},
		"links":    {"8 Mbit/s", "no link", "switch " + markup},
	} {
		_, part, _ := strings.Cut(dom, ` id="`+id+`"`)
		part, _, _ = strings.Cut(part, ` id="`)
		for _, want := range wants {
			assert.Contains(t, html.UnescapeString(part), want, id)
		}
	}
}

func TestThePageSaysWhenItIsStale(t *testing.T) {
	dom := browse(t, func(n int) *server.Status {
		if n > 1 {
			return nil
		}
		return &server.Status{ID: "a", Counters: example(1).Counters, Fabric: example(1).Fabric[:1], Links: []server.LinkStatus{}, Unlinked: []string{}, Jobs: []server.JobStatus{}}
	})
	for _, want := range []string{`<body class="stale">`, "HTTP status 503", "No jobs.", "No ranks or neighbours."} {
		assert.Contains(t, dom, want)
	}
}
