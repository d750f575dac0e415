//go:build system

package web

import (
	"net/http"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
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
