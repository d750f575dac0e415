//go:build linux && system

package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/switchd/internal/marker"
)

// ownNetwork moves the test's thread, and all that it starts, to a namespace that ends with it.
func ownNetwork(t *testing.T) {
	runtime.LockOSThread()
	require.NoError(t, unix.Unshare(unix.CLONE_NEWNET))
	require.NoError(t, exec.Command(need.Program(t, "ip"), "link", "set", "lo", "up").Run())
}

func newCgroup(t *testing.T, path string) *os.File {
	require.NoError(t, os.Mkdir(path, 0o700))
	dir, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = dir.Close()
		require.NoError(t, os.Remove(path))
	})
	return dir
}

// captured has ping set its own DSCP of 46 and an ECN bit, and returns how tcpdump saw its request.
func captured(t *testing.T, cgroup *os.File, to string) string {
	capture := exec.CommandContext(t.Context(), need.Program(t, "tcpdump"), "-Z", "root", "-i", "lo", "-nvl", "-c", "1", "--immediate-mode", "icmp or icmp6")
	var out strings.Builder
	capture.Stdout = &out
	said, err := capture.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, capture.Start())
	for lines := bufio.NewScanner(said); lines.Scan() && !strings.Contains(lines.Text(), "listening on"); {
		t.Log(lines.Text())
	}
	ping := exec.Command(need.Program(t, "ping"), "-c", "1", "-W", "20", "-Q", "0xba", to)
	if cgroup != nil {
		ping.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	}
	answer, err := ping.CombinedOutput()
	require.NoError(t, err, "a packet with a wrong checksum gets no answer: %s", answer)
	require.NoError(t, capture.Wait())
	return out.String()
}

func attached(t *testing.T) int {
	lo, err := net.InterfaceByName("lo")
	require.NoError(t, err)
	found, err := link.QueryPrograms(link.QueryOptions{Target: lo.Index, Attach: ebpf.AttachTCXEgress})
	require.NoError(t, err)
	return len(found.Programs)
}

func TestAgentOverridesAProgramsOwnDSCP(t *testing.T) {
	need.Root(t)
	ownNetwork(t)
	root, err := marker.CgroupRoot()
	require.NoError(t, err)
	dir, name := t.TempDir(), "braid-test-"+rand.Text()
	policy, agent := filepath.Join(dir, "policy"), "agent --jobs "+filepath.Join(dir, "jobs")
	require.NoError(t, os.WriteFile(policy, []byte("version 1\nlarge_job 8\nrule tenant=serving level=2\ndscp 0,11,37"), 0o600))
	run := func(line string) {
		cmd, said := command(t, line)
		require.NoError(t, cmd.Run(), "%s", said)
	}
	run(agent + " add 7 --ranks 8 --cgroup " + name[:len(name)-1] + "?")

	d := &daemon{t: t}
	d.cmd, _ = command(t, agent+" --qos "+policy)
	d.cmd.Stderr = d
	require.NoError(t, d.cmd.Start())
	t.Cleanup(d.kill)
	newCgroup(t, filepath.Join(root, name))
	task := newCgroup(t, filepath.Join(root, name, "task"))
	expect := func(cgroup *os.File, dscp int) {
		t.Helper()
		for to, field := range map[string]string{"127.0.0.1": "tos", "::1": "class"} {
			seen := captured(t, cgroup, to)
			t.Log(seen)
			require.Regexp(t, fmt.Sprintf(`%s 0x0?%x\b`, field, dscp<<2|2), seen)
		}
	}
	await := func(text string) {
		require.Eventually(t, func() bool { return strings.Contains(d.logged(), text) }, patience, 10*time.Millisecond, text)
	}
	await("dscp=11")
	expect(task, 11)
	expect(nil, 46)

	run(agent + " add 8 --ranks 1 --tenant serving --cgroup " + filepath.Join(root, name, "task"))
	await("dscp=37")
	require.NoError(t, os.WriteFile(policy, []byte("version 1\ndscp 64"), 0o600))
	await("not a number from 0 to 63")
	expect(task, 37)

	require.Equal(t, 1, attached(t))
	d.kill()
	require.Zero(t, attached(t))
	expect(task, 46)
}

func TestAgentSaysWhatPrivilegeItNeeds(t *testing.T) {
	need.Root(t)
	policy := filepath.Join(t.TempDir(), "policy")
	require.NoError(t, os.WriteFile(policy, []byte("version 1"), 0o600))
	cmd, said := command(t, "agent --qos "+policy)
	cmd.Path = need.Program(t, "setpriv")
	cmd.Args = append([]string{"setpriv", "--bounding-set=-all"}, cmd.Args...)
	require.Error(t, cmd.Run())
	require.Contains(t, said.String(), "needs root, or the capabilities CAP_BPF and CAP_NET_ADMIN")
}

// The cgroups and the prolog's variables are those of Slurm's cgroup/v2 and prep/script plugins.
func TestAgentFindsSlurmsJobsAndReportsTheRest(t *testing.T) {
	need.Root(t)
	ownNetwork(t)
	root, err := marker.CgroupRoot()
	require.NoError(t, err)
	dir := t.TempDir()
	policy, agent := filepath.Join(dir, "policy"), "agent --jobs "+filepath.Join(dir, "jobs")
	require.NoError(t, os.WriteFile(policy, []byte("version 1\nlarge_job 8\nrule tenant=serving level=2\ndscp 5,11,37"), 0o600))
	d := &daemon{t: t}
	d.cmd, _ = command(t, agent+" --qos "+policy)
	d.cmd.Stderr = d
	require.NoError(t, d.cmd.Start())
	t.Cleanup(d.kill)
	await := func(text string) {
		require.Eventually(t, func() bool { return strings.Contains(d.logged(), text) }, patience, 10*time.Millisecond, text)
	}
	wrapper := fmt.Sprintf("#!/bin/sh\nshift\nexec %s %s \"$@\"\n", d.cmd.Path, agent)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "switchd"), []byte(wrapper), 0o700))
	script := func(context, variables string) {
		cmd := exec.Command("../examples/slurm/prolog.sh")
		cmd.Env = slices.Concat(d.cmd.Env, strings.Fields(variables), []string{"PATH=" + dir, "SLURM_SCRIPT_CONTEXT=" + context})
		said, err := cmd.CombinedOutput()
		require.NoError(t, err)
		require.Empty(t, string(said))
	}
	script("prolog_slurmd", "SLURM_JOB_ID=99 SLURM_JOB_NTASKS=2 SLURM_JOB_SLUID=sEKNKTV3WPV599")

	slice := "braid-test-" + rand.Text() + ".slice"
	scope := filepath.Join(root, slice, "slurmstepd.scope")
	newCgroup(t, filepath.Dir(scope))
	newCgroup(t, scope)
	for id, job := range []struct{ variables, cgroup, tos string }{
		{"SLURM_JOB_NTASKS=8", "job_0", "0x2e"},                                                // up to 25.05
		{"SLURM_JOB_NUM_NODES=2 SLURM_JOB_SLUID=sEKNKTV3WPV501", "job_1", "0x16"},              // 25.11, or CgroupJobIdPaths
		{"SLURM_JOB_ACCOUNT=serving SLURM_JOB_SLUID=sEKNKTV3WPV502", "sEKNKTV3WPV502", "0x96"}, // 26.05
	} {
		script("prolog_slurmd", fmt.Sprintf("SLURM_JOB_ID=%d %s", id, job.variables))
		newCgroup(t, filepath.Join(scope, job.cgroup))
		step := newCgroup(t, filepath.Join(scope, job.cgroup, "step_0"))
		await(fmt.Sprintf("msg=marking id=%d ", id))
		require.Contains(t, captured(t, step, "127.0.0.1"), "tos "+job.tos)
	}

	list := func() (string, error) {
		cmd, _ := command(t, agent+" list")
		cmd.Stdout = nil
		out, err := cmd.Output()
		return string(out), err
	}
	out, err := list()
	require.Error(t, err)
	require.Regexp(t, `(?m)^2 +serving +- +1 +`+slice+`/slurmstepd.scope/sEKNKTV3WPV502$`, out)
	require.Regexp(t, `(?m)^99 .* not found: \S+/job_99 or \S+/sEKNKTV3WPV599$`, out)
	await(`msg="cannot find the job, so nothing of it is marked" id=99 `)
	require.Equal(t, 1, strings.Count(d.logged(), "cannot find"))

	script("epilog_slurmd", "SLURM_JOB_ID=99 SLURM_JOB_SLUID=sEKNKTV3WPV599")
	_, err = list()
	require.NoError(t, err)
}

func TestPrologLogsAFailureAndSucceeds(t *testing.T) {
	dir := t.TempDir()
	for name, script := range map[string]string{"logger": `echo "$@"`, "switchd": `printf '%s|' "$@" >&2; exit 1`} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700))
	}
	cmd := exec.Command("../examples/slurm/prolog.sh")
	cmd.Env = []string{"PATH=" + dir, "SLURM_JOB_ID=12", "SLURM_SCRIPT_CONTEXT=prolog_slurmd", `SLURM_JOB_ACCOUNT=--ranks $(exit) "x"`}
	out, err := cmd.Output()
	require.NoError(t, err, "a failing prolog drains the node")
	require.Contains(t, string(out), "job 12: ")
	require.Contains(t, string(out), `|--tenant=--ranks $(exit) "x"|`)
}
