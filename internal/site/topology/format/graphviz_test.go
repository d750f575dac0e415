//go:build system

package format

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/site/topology/placement"
	"github.com/braid-collectives/braid/internal/testing/need"
)

func TestGraphvizShowsNamesAsText(t *testing.T) {
	tree := parse(t, "SwitchName=\"a -- {b}\" Switches=graph,<b>\nSwitchName=graph Nodes=n[1-2]\nSwitchName=<b> Nodes=x&lt,%s").Default()
	plan, err := placement.NewPlan(tree, []string{"n1", "n2", "x&lt", "%s"})
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), need.Program(t, "dot"), "-Tplain")
	cmd.Stdin = strings.NewReader(Report{Topology: tree, Plan: plan}.Graphviz())
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	for text, times := range map[string]int{"\nnode ": 5, "\nedge ": 4, `"1.00 (ring 1.50)"`: 2, `"x&lt,%s"`: 1, `node "a -- {b}"`: 1} {
		require.Equal(t, times, strings.Count(string(out), text), "%s in %s", text, out)
	}
}
