//go:build system

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/testing/need"
)

const alertsFile, dashboardFile = "../packaging/prometheus-alerts.yaml", "../packaging/grafana-dashboard.json"

// scrapeBusySwitch returns the metrics of a switchd with a link, and jobs that run, have failed, and wait in Join.
func scrapeBusySwitch(t *testing.T) (metrics string) {
	far := start(t, "far", "")
	near := start(t, "near", "", "--http 127.0.0.1:0", peers(far))
	near.awaitLinks(far)
	join(t, 4, near, far).sumUntilMerged(1.5)
	cfg := allreduce.Config{WorldSize: 1, Job: "failed", Node: "gpu-17", Switch: near.addr, RequireSwitch: true, Logger: slog.New(slog.DiscardHandler)}
	g, err := allreduce.Join(t.Context(), cfg)
	require.NoError(t, err)
	g.Abort(errors.New("out of memory"))
	require.NoError(t, g.Close())

	cfg.WorldSize, cfg.Job = 2, "partial"
	ctx, cancel := context.WithCancel(t.Context())
	waited := make(chan error)
	go func() {
		_, err := allreduce.Join(ctx, cfg)
		waited <- err
	}()
	defer func() {
		cancel()
		assert.ErrorIs(t, <-waited, context.Canceled)
	}()
	url := "http://" + near.httpAddr() + "/metrics"
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		require.NoError(t, err)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		metrics = string(text)
		for _, part := range []string{`lacks="rank 1"`, `culprit="rank 0 (gpu-17)"`, "braid_link_sent", "braid_job_ring"} {
			require.Contains(t, metrics, part)
		}
	}, patience, 100*time.Millisecond)
	return metrics
}

var (
	seriesLine = regexp.MustCompile(`(?m)^((braid_\w+)(?:\{(.*)\})?) (\S+)$`)
	metricName = regexp.MustCompile(`braid_\w+`)
	labelUse   = regexp.MustCompile(`(\w+)=~?"|(?:by|on) \(([\w, ]+)\)|\{\{(\w+)\}\}|\$labels\.(\w+)`)
)

func labelsIn(text string) (labels []string) {
	for _, match := range labelUse.FindAllStringSubmatch(text, -1) {
		labels = append(labels, strings.Fields(strings.ReplaceAll(strings.Join(match[1:], " "), ",", " "))...)
	}
	return labels
}

// checkServed requires that a query names only metrics that are served, and labels that those have.
func checkServed(t *testing.T, metrics, query string) {
	names, labels := metricName.FindAllString(query, -1), []string{"job", "instance"} // Prometheus adds these
	require.NotEmpty(t, names, query)
	var served []string
	for _, series := range seriesLine.FindAllStringSubmatch(metrics, -1) {
		if slices.Contains(names, series[2]) {
			served, labels = append(served, series[2]), append(labels, labelsIn(series[3])...)
		}
	}
	assert.Subset(t, served, names, query)
	assert.Subset(t, labels, labelsIn(query), query)
}

// promtool gives the program a file, as JSON, which is YAML too.
func promtool(t *testing.T, content any, args ...string) {
	text, err := json.Marshal(content)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "input.yaml")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	out, err := exec.CommandContext(t.Context(), need.Program(t, "promtool"), append(args, file)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

type object = map[string]any

func TestTheDashboardAndAlertsFitARealSwitch(t *testing.T) {
	need.Program(t, "promtool")
	metrics := scrapeBusySwitch(t)
	t.Run("dashboard", func(t *testing.T) { checkDashboard(t, metrics) })
	t.Run("alerts", func(t *testing.T) { checkAlerts(t, metrics) })
}

func checkDashboard(t *testing.T, metrics string) {
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text, err := os.ReadFile(dashboardFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &dashboard))
	var rules []object
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			checkServed(t, metrics, target.Expr+" "+target.LegendFormat)
			expr := strings.NewReplacer("$instance", ".*", "$__rate_interval", "1m").Replace(target.Expr)
			rules = append(rules, object{"record": fmt.Sprint("panel:", len(rules)), "expr": expr})
		}
	}
	require.NotEmpty(t, rules)
	promtool(t, object{"groups": []object{{"name": "dashboard", "rules": rules}}}, "check", "rules")
}

// troubles has, for each alert, the course over 50 minutes of the series that are to raise it.
var troubles = map[string]map[string]string{
	"BraidJobFailed":       {"braid_job_failure_timestamp_seconds": "2700x50"},
	"BraidJobStuck":        {"braid_job_stuck": "1x50"},
	"BraidJobStuckInJoin":  {"braid_job_join_wait_seconds": "0+60x50"},
	"BraidJobSlow":         {"braid_job_slow": "1x50"},
	"BraidJobGainsNothing": {"braid_job_moved_bytes_total": "0+2000000000x50"},
	"BraidSwitchGone":      {"up": "0x50"},
	"BraidLinkDown":        {"braid_down_links": "1x50"},
	"BraidPacketsResent":   {"braid_resent_packets_total": "0+5000x50"},
	"BraidOutOfSlots":      {"braid_verdicts": "1x50"},
	"BraidJobsRefused":     {"braid_refused_requests_total": "0+1x50"},
}

// healthy is their course otherwise. All other series stay at 0.
var healthy = map[string]string{
	"up": "1x50", "braid_switch_info": "1x50", "braid_job_ranks": "4x50", "braid_sent_packets_total": "0+100000x50",
	"braid_job_moved_bytes_total": "0+1000000000x50", "braid_job_ring_bytes_total": "0+1500000000x50",
}

// checkAlerts requires that each trouble, on the series that were served, raises its own alert and no other.
func checkAlerts(t *testing.T, metrics string) {
	text, err := os.ReadFile(alertsFile)
	require.NoError(t, err)
	var tests []object
	for _, rule := range strings.Split(string(text), "- alert: ")[1:] {
		checkServed(t, metrics, rule)
		name := strings.Fields(rule)[0]
		var input []object
		for _, series := range append(seriesLine.FindAllStringSubmatch(metrics, -1), []string{"", "up", "up"}) {
			if strings.Contains(string(text), series[2]) {
				input = append(input, object{"series": series[1], "values": cmp.Or(troubles[name][series[2]], healthy[series[2]], "0x50")})
			}
		}
		tests = append(tests, object{"interval": "1m", "input_series": input, "promql_expr_test": []object{{
			"expr": `group by (alertname) (ALERTS{alertstate="firing"})`, "eval_time": "50m",
			"exp_samples": []object{{"labels": fmt.Sprintf("{alertname=%q}", name), "value": 1}},
		}}})
	}
	require.Len(t, tests, len(troubles))
	path, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	promtool(t, object{"rule_files": []string{path}, "tests": tests}, "test", "rules")
}
