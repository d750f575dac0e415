package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/switchd/server"
)

func TestDoctorAndStatusTellOfThePast(t *testing.T) {
	status := server.Status{Joining: []server.JoiningJob{{Job: "partial", Size: 8, Waited: 5 * time.Second, Lacks: "ranks 2-3"}}}
	for range 100 {
		status.Ended = append(status.Ended, server.EndedJob{Job: "short", Why: "finished"}, server.EndedJob{Job: "exits", Why: "vanished", Failed: true})
	}
	status.Ended = append(status.Ended, server.EndedJob{
		Job: "train", Size: 4, Ago: time.Hour, Why: "rank-lost", Failed: true, Culprit: "rank 2 (gpu-17)", Evidence: "why\x1b[2J", Nodes: []string{"gpu-17"},
	})
	addr := serveStatus(t, status)

	for _, c := range []doctorCommand{{HTTP: addr}, {HTTP: addr, Job: "train"}, {HTTP: addr, Node: "gpu-17"}} {
		out, err := consult(t, c)
		require.NoError(t, err, "the exit status is of the present")
		require.Regexp(t, `job train, 4 ranks: ended 1h0m0s ago, at .*\n  rank-lost: rank 2 \(gpu-17\)\n    why\?\[2J\n`, out)
		require.Equal(t, c.Job+c.Node == "", strings.Contains(out, "job partial, 8 ranks: in Join for 5s\n  lacks: ranks 2-3\n"))
		require.NotContains(t, out, "short")
	}
	out, err := consult(t, doctorCommand{HTTP: addr, JSON: true})
	require.NoError(t, err)
	require.Equal(t, "[]\n", out, "scripts drain the nodes that this names")

	var table strings.Builder
	require.NoError(t, (&statusCommand{HTTP: addr}).Run(t.Context(), &table))
	require.Regexp(t, `(?s)\npartial +- +8 +5s +ranks 2-3\n.*\ntrain +- +4 +1h0m0s .* rank-lost +rank 2 \(gpu-17\)\n190 more`, table.String())

	status.Joining[0].Waited = stuckInJoin
	_, err = consult(t, doctorCommand{HTTP: serveStatus(t, status)})
	require.Equal(t, exitStopped, err)
}
