package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

func TestASwitchTakesInEveryOtherRanksTensor(t *testing.T) {
	testnet.Require(t)
	file := filepath.Join(t.TempDir(), "results.json")
	succeed(t, "compare --ranks 3 --rate none --contenders switched,streamed,tcp --sizes 4000..1M -f 1024 --rounds 1 -n 2 --most-iters 10 -m 2 --json",
		file, "--switchd", buildSwitchd(t))
	assert.Contains(t, succeed(t, "plot", file), "results-latency.svg")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var got results.Comparison
	require.NoError(t, json.Unmarshal(text, &got))
	require.Len(t, got.Contenders, 3)
	for i, iters := range []int{10, 8} {
		switched, tcp := got.Contenders[0].Sizes[i], got.Contenders[2].Sizes[i]
		assert.Len(t, switched.Times, iters)
		assert.Len(t, switched.SwitchCPU, iters)
		assert.Positive(t, tcp.RankCost)
		assert.Empty(t, tcp.SwitchCPU)
	}
	for _, c := range got.Contenders[:2] {
		small, large := c.Sizes[0], c.Sizes[1]
		assert.Zero(t, small.IntakeRate)
		assert.Positive(t, large.IntakeRate)
		// A repair may send some again, on a machine that is busy.
		const others, batch, rounds = 2, 2, 1 + 8
		assert.InEpsilon(t, others*batch*rounds*large.Size, large.IntakeBytes, 0.05, c.Name)
	}
}

func TestTheLinkBetweenSitesIsCounted(t *testing.T) {
	testnet.Require(t)
	file := filepath.Join(t.TempDir(), "results.json")
	succeed(t, "compare --network sites --round-trip 4ms --ranks 4 --contenders switched --stock-buffers --sizes 512K --rounds 1 -n 1 -m 1 --json",
		file, "--switchd", buildSwitchd(t))
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var got results.Comparison
	require.NoError(t, json.Unmarshal(text, &got))
	require.Len(t, got.Contenders, 2)
	for _, c := range got.Contenders {
		assert.Greater(t, min(c.LongOut, c.LongIn), 1.0, c.Name)
		assert.Len(t, c.Switches, 2, c.Name)
	}
}

func TestAGridIsRedrawnFromItsFile(t *testing.T) {
	testnet.Require(t)
	t.Setenv("GOMAXPROCS", "")
	for _, line := range []string{"rates --rates none,1gbit", "cores --cores 1"} {
		dir := t.TempDir()
		file, picture := filepath.Join(dir, "grid.json"), filepath.Join(dir, "grid.svg")
		measured := succeed(t, line+" --ranks 2 --size 4K --contenders tcp --rounds 1 -n 1 -w 0 --json", file)
		assert.Regexp(t, `4KiB +[0-9]`, measured)
		assert.Equal(t, measured, succeed(t, line, "--from", file, "--svg", picture))
		assert.FileExists(t, picture)
	}
}

func TestSwitchdRunsOnTheCoresThatItIsGiven(t *testing.T) {
	testnet.Require(t)
	t.Setenv("GOMAXPROCS", "")
	script := filepath.Join(t.TempDir(), "switchd")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\ngrep Cpus_allowed_list /proc/self/status >&2\nexit 1\n"), 0o700))
	out, err := command(t, "compare --ranks 2 --contenders braid --switchd-cores 1 --switchd", script).CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, `Cores: ranks on .*; switchd on \[\d+\]\n`, string(out))
	assert.Regexp(t, `Cpus_allowed_list:\t\d+\n`, string(out))
}

func TestCodesAreReportedWithTheirError(t *testing.T) {
	testnet.Require(t)
	file := filepath.Join(t.TempDir(), "results.json")
	out := succeed(t, "compare --ranks 3 --rate none --contenders direct,int8,int4-direct --sizes 128K --rounds 1 -n 1 -w 0 -m 2 --json",
		file, "--switchd", buildSwitchd(t))
	assert.Regexp(t, `Braid code int8 +\d\.\d\de-0[45] +100.0%\n  Braid direct code int4 +\d\.\d\de-02 +100.0%\n`, out)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var got results.Comparison
	require.NoError(t, json.Unmarshal(text, &got))
	assert.Nil(t, got.Contenders[0].Sizes[0].Accuracy)
	assert.EqualValues(t, 3*2*128<<10, got.Contenders[1].Sizes[0].Accuracy.CodedBytes)
}
