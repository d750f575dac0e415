package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An unset variable in a script leaves a flag empty.
func TestFlagsThatWouldDoNothingAreRefused(t *testing.T) {
	assert.ErrorContains(t, (&qosCommand{}).Run(io.Discard), "name a policy file")
	assert.ErrorContains(t, (&qosCommand{File: "policy", Ranks: -8}).Run(io.Discard), "--ranks")
	assert.ErrorContains(t, (&agentMark{Interface: []string{"absent"}}).Run(t.Context(), &agentCommand{Jobs: t.TempDir()}, io.Discard), "--qos names no file")
	assert.ErrorContains(t, (&topologyCommand{Fabric: []string{"no port"}, Label: []string{"rack"}}).Run(t.Context(), io.Discard), "--label")
}

func TestPrologFindsACgroupThatIsNamedForTheSLUID(t *testing.T) {
	dir := t.TempDir()
	for name, script := range map[string]string{"squeue": "exit 1", "switchd": `echo "$@"`} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700))
	}
	for context, want := range map[string]string{
		"prolog_slurmd": "agent add 12 --cgroup=system.slice/*slurmstepd.scope/job_12 --ranks=16 --tenant=vision --job=\n" +
			"agent add s8G5M22WGXB100 --cgroup=system.slice/*slurmstepd.scope/s8G5M22WGXB100 --ranks=16 --tenant=vision --job=\n",
		"epilog_slurmd": "agent remove 12\nagent remove s8G5M22WGXB100\n",
	} {
		cmd := exec.Command("../examples/slurm/prolog.sh")
		cmd.Env = []string{
			"PATH=" + dir + ":/usr/bin:/bin", "SLURM_SCRIPT_CONTEXT=" + context,
			"SLURM_JOB_ID=12", "SLURM_JOB_SLUID=s8G5M22WGXB100", "SLURM_JOB_NTASKS=16", "SLURM_JOB_ACCOUNT=vision",
		}
		out, err := cmd.Output()
		require.NoError(t, err)
		assert.Equal(t, want, string(out))
	}
}
