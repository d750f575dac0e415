package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/switchd/server"
)

func (d *daemon) httpAddr() string {
	const pattern = `time=\S+ level=INFO msg="serving HTTP" address=(\S+)\n`
	d.await(pattern)
	return regexp.MustCompile(pattern).FindStringSubmatch(d.logged())[1]
}

func TestStatusOfARunningFabric(t *testing.T) {
	key := newKey(t)
	far := start(t, "far", key)
	near := start(t, "near", key, "--http 127.0.0.1:0", peers(far))
	near.awaitLinks(far)
	join(t, 4, near, far).sumUntilMerged(1.5)

	var out strings.Builder
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		out.Reset()
		require.NoError(t, (&statusCommand{HTTP: near.httpAddr(), JSON: true}).Run(near.t.Context(), &out))
		var s server.Status
		require.NoError(t, json.Unmarshal([]byte(out.String()), &s))
		require.Len(t, s.Links, 1)
		require.Len(t, s.Fabric, 2)
		require.Len(t, s.Jobs, 1)
		assert.Empty(t, s.Unlinked)
		assert.Greater(t, min(s.Links[0].Sent, s.Links[0].Received), uint64(100_000))
		assert.Equal(t, []any{"near", "far", 2, s.ID}, []any{s.Fabric[0].Name, s.Fabric[1].Name, s.Fabric[1].Ranks, s.Fabric[1].Edges[0].To})
		j := s.Jobs[0]
		assert.Equal(t, []int{4, 4, 2, 2}, []int{j.Size, j.Reachable, j.Attached, len(j.Members)})
		assert.Greater(t, j.Partials, j.Forwarded)
		assert.Equal(t, []uint64{s.Counters.Partials, s.Counters.Forwarded}, []uint64{j.Partials, j.Forwarded})
		assert.Contains(t, s.Counters.Dropped, "wrong key")
	}, patience, 50*time.Millisecond)

	cmd, stderr := command(t, "status --http "+near.httpAddr())
	text, err := cmd.Output()
	require.NoError(t, err, stderr)
	assert.Regexp(t, `(?s)^switch +near: serving.*\nfar +127\.0\.0\.1:.*\nJOB .*\n\w+ +- +[0-9a-f]{8} +4 `, string(text))
	assert.NotContains(t, far.logged(), "HTTP")

	refuses(t, "--listen 127.0.0.1:0 --log error --http "+near.httpAddr(), "--http: listen tcp")
	refuses(t, "--listen 127.0.0.1:0 --log error --http 7401", "--http: listen tcp")
	refuses(t, "status --http 7401", "not host:port")
}

func TestStatusKeepsControlCharactersFromTheTerminal(t *testing.T) {
	const name = "a\x1b[2J\u009b\t\n\u202eb"
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		d := faulttol.Diagnosis{Job: name, Tenant: name, Verdicts: []faulttol.Verdict{{Culprit: name}}}
		assert.NoError(t, json.NewEncoder(w).Encode(server.Status{ID: "a", Name: name, Jobs: []server.JobStatus{{Diagnosis: d, Reason: name}}}))
	}))
	defer other.Close()
	var out strings.Builder
	require.NoError(t, (&statusCommand{HTTP: other.Listener.Addr().String()}).Run(t.Context(), &out))
	assert.Equal(t, 6, strings.Count(out.String(), "a?[2J????b"), out.String())
}
