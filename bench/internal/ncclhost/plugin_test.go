//go:build system && linux

package ncclhost

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/internal/testing/transcript"
)

const (
	patience = 2 * time.Minute // only a hang takes this long
	tick     = 20 * time.Millisecond
)

// A kit is what the scenes run.
type kit struct {
	host    Host
	switchd string
}

func TestPlugin(t *testing.T) {
	need.Program(t, "cc")
	dir := t.TempDir()
	k := kit{Host{Plugin: filepath.Join(dir, "lib/libnccl-net-braid.so"), Version: 11}, filepath.Join(dir, "switchd")}
	for _, argv := range [][]string{{"client/c/build.sh", dir}, {"go", "build", "-buildvcs=false", "-o", k.switchd, "./switchd"}} {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = "../../.."
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	var err error
	k.host.Program, err = Compile(t.Context(), dir)
	require.NoError(t, err)

	for name, test := range map[string]func(kit, *testing.T){
		"versions": kit.versions, "padding": kit.padding, "late rank": kit.lateRank, "log": kit.log, "settings": kit.settings,
		"loss": kit.loss, "dead switch": kit.deadSwitch, "dead peer": kit.deadPeer, "doctor": kit.doctor, "benchmark": kit.benchmark,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(k, t)
		})
	}
}

func closing(t *testing.T, c *cluster.Cluster, err error) *cluster.Cluster {
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func loopback(t *testing.T, ranks int) *cluster.Cluster {
	c, err := cluster.Loopback(ranks)
	return closing(t, c, err)
}

func star(t *testing.T, ranks int) *cluster.Cluster {
	testnet.Require(t)
	c, err := cluster.OnNetwork(t.Context(), testnet.Star(ranks, testnet.Unshaped))
	return closing(t, c, err)
}

type run struct {
	*Job
	t    *testing.T
	logs []transcript.Buffer
}

// start names rank r's host gpu-r.
func (k kit) start(t *testing.T, c *cluster.Cluster, access cluster.Access, scene string, env ...string) *run {
	r := &run{t: t, logs: make([]transcript.Buffer, c.Ranks)}
	access.Env = env
	var err error
	r.Job, err = k.host.Start(c, access, strings.Fields(scene), func(rank int, cmd *exec.Cmd) {
		cmd.Stdout, cmd.Stderr = &r.logs[rank], &r.logs[rank]
		cmd.Env = append(cmd.Env, fmt.Sprint("BRAID_NODE=gpu-", rank))
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		for rank := 0; t.Failed() && rank < len(r.logs); rank++ {
			t.Logf("rank %d:\n%s", rank, r.logs[rank].String())
		}
	})
	return r
}

func (r *run) wait(ranks ...*child.Process) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	return child.WaitAll(ctx, ranks)
}

func (r *run) succeed() *run {
	require.NoError(r.t, r.wait(r.Ranks...))
	return r
}

// fail waits for a rank to exit with an ncclResult_t, and returns its log.
func (r *run) fail(rank, result int) string {
	require.EqualError(r.t, r.wait(r.Ranks[rank]), fmt.Sprintf("rank %d: exit status %d", rank, result))
	return r.logs[rank].String()
}

func (r *run) await(rank int, text string, times int) {
	require.Eventually(r.t, func() bool { return strings.Count(r.logs[rank].String(), text) >= times }, patience, tick)
}

func (r *run) takeSteps(n int) { r.await(0, "step ", strings.Count(r.logs[0].String(), "step ")+n) }

func (r *run) signal(name string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.Dir, name), nil, 0o600))
}

func (r *run) finish() {
	r.signal("stop")
	r.succeed()
}

func (k kit) onLoopbackSwitch(t *testing.T, ranks int) (*cluster.Cluster, cluster.Access) {
	c := loopback(t, ranks)
	s, err := c.StartSwitch(t.Context(), k.switchd)
	require.NoError(t, err)
	return c, cluster.Through(s.Addr)
}

func (k kit) versions(t *testing.T) {
	for version, transport := range map[int]string{10: "^shm", 11: "switch", 12: ""} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			k.host.Version = version
			c, access := k.onLoopbackSwitch(t, 3)
			// The launcher's numbers are not CollNet's.
			k.start(t, c, access, "check,abort,tuner", "BRAID_TRANSPORT="+transport, "RANK=7", "WORLD_SIZE=24").succeed()
			k.start(t, loopback(t, 2), cluster.Access{}, "refusals").succeed()
		})
	}
}

func (k kit) padding(t *testing.T) {
	for code, lossy := range map[string]string{"none": "0", "bf16": "1", "int8": "1", "int4": "1"} {
		c, access := k.onLoopbackSwitch(t, 3)
		k.start(t, c, access, "padding "+lossy, "BRAID_TRANSPORT=switch", "BRAID_COMPRESS="+code).succeed()
	}
}

// A connection outwaits every timeout, and says nothing of it.
func (k kit) lateRank(t *testing.T) {
	r := k.start(t, loopback(t, 2), cluster.Access{}, "late 1600", "BRAID_TIMEOUT=500ms", "BRAID_HUNG_AFTER=1s").succeed()
	for line := range strings.Lines(r.logs[0].String()) {
		slowDial := strings.Contains(line, "joining") && strings.Contains(line, ` to="process `) // as on a busy machine
		if !slowDial {
			assert.NotRegexp(t, "joining|hung", line)
		}
	}
}

func (k kit) log(t *testing.T) {
	c, access := k.onLoopbackSwitch(t, 2)
	r := k.start(t, c, access, "padding 0", "NCCL_DEBUG=INFO", "BRAID_JOB=100%n%s").succeed()
	assert.Regexp(t, `NCCL INFO NET/Braid : Braid job=100%n%s/nccl-\w+ version=.* rank=1 size=2 `, r.logs[1].String())
	assert.NotRegexp(t, `(?m)^time=`, r.logs[1].String(), "nothing goes round NCCL's log")
}

func (k kit) settings(t *testing.T) {
	const invalidUsage = 5
	r := k.start(t, loopback(t, 1), cluster.Access{}, "padding 0", "BRAID_QPS=many")
	assert.Regexp(t, "NCCL WARN .*BRAID_QPS", r.fail(0, invalidUsage))

	c, access := k.onLoopbackSwitch(t, 2)
	r = k.start(t, c, cluster.Access{Via: func(rank int) string { return []string{access.Via(0), ""}[rank] }}, "padding 0")
	for rank := range 2 {
		assert.Regexp(t, "on gpu-0 has a switch and .* on gpu-1 has none", r.fail(rank, invalidUsage))
	}
}

// withSwitch runs a test on a star of three, with a switchd in its leaf.
func (k kit) withSwitch(t *testing.T, test func(*cluster.Cluster, *cluster.Fabric)) {
	c := star(t, 3)
	require.NoError(t, c.WithFabric(t.Context(), k.switchd, []string{"--http", doctorAddr}, func(f *cluster.Fabric) error {
		test(c, f)
		return nil
	}))
}

// doctorAddr is inside the leaf's namespace.
const doctorAddr = "127.0.0.1:7402"

func (k kit) loss(t *testing.T) {
	k.withSwitch(t, func(c *cluster.Cluster, f *cluster.Fabric) {
		require.NoError(t, c.Network.SetLoss(2))
		k.start(t, c, f.Access(), "check").succeed()
		lost, err := c.Network.Hosts[0].Lost()
		require.NoError(t, err)
		assert.Positive(t, lost)
		counters, err := f.Stop(c.Network.Leaves[0])
		require.NoError(t, err)
		assert.Positive(t, counters.Merged)
	})
}

func (k kit) deadSwitch(t *testing.T) {
	k.withSwitch(t, func(c *cluster.Cluster, f *cluster.Fabric) {
		r := k.start(t, c, f.Access(), "steps sums", "BRAID_TRANSPORT=switch")
		r.takeSteps(2)
		f.Kill(c.Network.Leaves[0])
		r.takeSteps(3)
		r.await(0, "NCCL WARN NET/Braid : ", 1)
		r.finish()

		k.start(t, c, f.Access(), "padding 0").succeed() // and one that is dead from the start
	})
}

func (k kit) deadPeer(t *testing.T) {
	const remoteError = 6
	for _, first := range []string{"sums", "messages"} {
		t.Run(first, func(t *testing.T) {
			t.Parallel()
			k.withSwitch(t, func(c *cluster.Cluster, f *cluster.Fabric) {
				r := k.start(t, c, f.Access(), "steps "+first, "BRAID_DEAD_AFTER=4s")
				r.takeSteps(1)
				r.signal("hold-2")
				r.await(2, "held", 1)
				r.Ranks[2].Kill()
				// Of two survivors, one may hear first that the other has given up.
				logs := r.fail(0, remoteError) + r.fail(1, remoteError)
				assert.Regexp(t, fmt.Sprintf("NCCL WARN NET/Braid : process %d on gpu-2, .*lost", r.Ranks[2].PID()), logs)
			})
		})
	}
}

func (k kit) doctor(t *testing.T) {
	k.withSwitch(t, func(c *cluster.Cluster, f *cluster.Fabric) {
		r := k.start(t, c, f.Access(), "steps sums", "BRAID_JOB=resnet", "BRAID_HUNG_AFTER=1s")
		r.takeSteps(1)
		r.signal("hold-1")
		verdict := regexp.MustCompile(`job resnet/nccl-\w+, 3 ranks:\s+hung-outside: rank 1 \(gpu-1\)`)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			out, _ := c.Network.Leaves[0].Command(k.switchd, "doctor", "--http", doctorAddr).CombinedOutput()
			assert.Regexp(t, verdict, string(out))
			assert.NotContains(t, string(out), "nccl-link")
		}, patience, 10*tick)
		require.NoError(t, os.Remove(filepath.Join(r.Dir, "hold-1")))
		r.takeSteps(2)
		r.finish()
	})
}

func (k kit) benchmark(t *testing.T) {
	testnet.Require(t)
	out, err := exec.Command("go", "run", "-buildvcs=false", "../../braid-bench", "nccl", "--ranks=3", "--size=256K", "--rounds=1", "--iters=1",
		"--peers=absent", "--switchd", k.switchd, "--plugin", k.host.Plugin).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `(?s)Gloo MISSING.*CollNet +[\d.]+ Mbit/s.*one connection / one TCP flow +\d+\.\d\dx\nno error`, string(out))
}
