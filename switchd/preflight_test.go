package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/switchd/internal/preflight"
)

// fly runs some ranks of a preflight, each with its own further variables, and returns the first one's report.
func fly(t *testing.T, status, size int, flags string, variables ...string) (report preflight.Report) {
	t.Helper()
	name := rand.Text()
	var ranks []*exec.Cmd
	for rank, own := range variables {
		cmd, _ := command(t, "preflight --json --trial 1ms "+flags)
		cmd.Env = append(cmd.Env, strings.Fields(fmt.Sprintf("BRAID_JOB=%s BRAID_WORLD_SIZE=%d BRAID_RANK=%d BRAID_NODE=n%[3]d %s", name, size, rank, own))...)
		cmd.Stdout = new(strings.Builder)
		require.NoError(t, cmd.Start())
		ranks = append(ranks, cmd)
	}
	for _, cmd := range ranks {
		_ = cmd.Wait()
		assert.Equal(t, status, cmd.ProcessState.ExitCode(), "%s%s", cmd.Stdout, cmd.Stderr)
	}
	require.NoError(t, json.Unmarshal(fmt.Append(nil, ranks[0].Stdout), &report))
	return report
}

func TestPreflightMeasuresEveryPath(t *testing.T) {
	report := fly(t, 0, 3, "--mtu 1500 --patience 20s", "", "BRAID_SOCKET_BUFFER=64K", "")
	require.Len(t, report.Nodes, 3)
	for rank, n := range report.Nodes {
		s := n.Summary()
		assert.Equal(t, []any{fmt.Sprint("n", rank), 2}, []any{n.Name, s.Reached})
		assert.Positive(t, min(s.LeastRate, s.RoundTrip.Seconds(), report.Rate))
	}
	assert.Empty(t, report.Verdicts, "a small buffer is no fault by itself")
	assert.Nil(t, report.Gain)
}

func TestPreflightMeasuresWithAndWithoutTheSwitch(t *testing.T) {
	d := start(t, "leaf", "")
	variables := "BRAID_REQUIRE_SWITCH=1 BRAID_SWITCH=" + d.addr
	gain := fly(t, 0, 3, "--rounds 1 --patience 20s", variables, variables, variables).Gain
	require.NotNil(t, gain)
	assert.Positive(t, min(gain.With, gain.Without))
	assert.Contains(t, gain.Verdict, "does not gain: all ranks are on one host")
}

func TestPreflightFailsBelowTheRate(t *testing.T) {
	assert.Equal(t, faulttol.SlowInside, fly(t, 2, 2, "--rate 9000gbit --patience 20s", "", "").Verdicts[0].Kind)
}

func TestPreflightNamesAMissingRank(t *testing.T) {
	v := fly(t, 3, 2, "--timeout 300ms --patience 50ms", "").Verdicts[0]
	assert.Equal(t, []any{preflight.Unreachable, []int{1}}, []any{v.Kind, v.Ranks})
}

func TestBadPreflightsAndDumps(t *testing.T) {
	for args, want := range map[string]string{
		"preflight":             "two ranks or more",
		"preflight --share 2":   "--share",
		"preflight --rate fast": "--rate",
		"preflight --trial 0s":  "must be positive",
		"dump":                  "either a capture file",
		"dump absent.pcap":      "no such file",
		"dump dump.go":          "dump.go: not a pcap or pcapng file",
		"dump - --operation 0":  "counts from 1",
	} {
		refuses(t, args, want)
	}
}
