//go:build peers

package torch

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// An installation is the package as pip installs it, with switchd and braid-bench.
type installation struct{ python, dir string }

func install(t *testing.T) installation {
	in := installation{need.Peer(t, "python"), t.TempDir()}
	need.Program(t, "cc")
	in.run(t, nil, "-m", "pip", "wheel", "--no-index", "--no-build-isolation", "--wheel-dir", in.dir, ".")
	wheels, _ := filepath.Glob(filepath.Join(in.dir, "braid_torch-*-py3-none-linux_*.whl"))
	require.Len(t, wheels, 1)
	in.run(t, []string{"PATH="}, "-m", "pip", "install", "--no-index", "--target", filepath.Join(in.dir, "site"), wheels[0])
	out, err := exec.Command("go", "build", "-o", in.dir, "../../switchd", "../../bench/braid-bench").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return in
}

func (in installation) run(t *testing.T, env []string, args ...string) string {
	return in.command(t, env, in.python, args...)
}

func (in installation) command(t *testing.T, env []string, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(in.dir, "site"), "SWITCHD="+filepath.Join(in.dir, "switchd"),
		"PYTHONSAFEPATH=1", // or the source beside this file would be imported
		"GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1")
	cmd.Env, cmd.WaitDelay = append(cmd.Env, env...), 10*time.Second
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// fashion runs the example on three ranks, the fewest whose sum depends on its order.
func (in installation) fashion(t *testing.T, example, backend string, env ...string) (accuracy float64, weights string) {
	out := in.run(t, env, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "3",
		example, "--epochs", "1", "--backend", backend)
	match := regexp.MustCompile(`accuracy ([\d.]+)%\nrank 0 weights (\w+)\nrank 1 weights (\w+)\nrank 2 weights (\w+)\n`).FindStringSubmatch(out)
	require.NotNil(t, match, out)
	require.Equal(t, []string{match[2], match[2]}, match[3:])
	accuracy, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	t.Logf("%s %v: %.2f%%, weights %s", backend, env, accuracy, match[2])
	return accuracy, match[2]
}

// releasedExample returns a copy of the example as the release had it, which must run unchanged.
func releasedExample(t *testing.T) string {
	source, err := exec.CommandContext(t.Context(), need.Program(t, "git"), "show", "15099eb:examples/torch/fashion.py").Output()
	if err != nil {
		need.Lacking(t, "this needs a clone with commit 15099eb (try `git fetch --unshallow`): ", err)
	}
	path := filepath.Join(t.TempDir(), "fashion.py")
	require.NoError(t, os.WriteFile(path, source, 0o600))
	return path
}

func TestPyTorch(t *testing.T) {
	in := install(t)
	t.Run("package", func(t *testing.T) {
		t.Parallel()
		out := in.run(t, nil, "-m", "unittest", "discover", "-v", "-s", "tests")
		require.Regexp(t, `Ran \d\d+ tests`, out)
		t.Log(out)
	})
	t.Run("oldest", func(t *testing.T) {
		t.Parallel()
		// This Python predates PYTHONSAFEPATH, so it must not start beside the package's source.
		out := in.command(t, nil, "env", "--chdir=tests", need.Peer(t, "../oldest/bin/python"), "-m", "unittest", "-v",
			"test_collectives", "test_failures", "test_like_gloo", "test_recovery", "test_staging", "test_training")
		require.Regexp(t, `Ran \d\d+ tests`, out)
		t.Log(out)
	})
	t.Run("across hosts", func(t *testing.T) {
		t.Parallel()
		need.Root(t)
		need.Program(t, "nft")
		out := in.command(t, nil, filepath.Join(in.dir, "braid-bench"),
			strings.Fields("compare --collective ddp --contenders direct,int8-direct --ranks 2 --rate none --sizes 256K -m 2 -n 1 -w 0 --rounds 1")...)
		require.Regexp(t, `\n  Braid direct +\d`, out)
		require.Regexp(t, `\n  Braid direct code int8 +\d\.\d\de-0[45] +100.0%`, out)
	})
	t.Run("example", func(t *testing.T) {
		t.Parallel()
		if _, err := os.Stat("/usr/share/datasets/fashion-mnist"); err != nil {
			need.Lacking(t, "this needs Debian's dataset-fashion-mnist")
		}
		const example = "../../examples/torch/fashion.py"
		want, _ := in.fashion(t, example, "gloo")
		plain, _ := in.fashion(t, releasedExample(t), "braid")
		exact, first := in.fashion(t, example, "braid", "BRAID_REPRODUCIBLE=1")
		_, second := in.fashion(t, example, "braid", "BRAID_REPRODUCIBLE=1", "BRAID_TRANSPORT=direct")
		assert.Greater(t, want, 80.0)
		assert.InDelta(t, want, plain, 0.5)
		assert.InDelta(t, want, exact, 0.5)
		assert.Equal(t, first, second)
	})
	t.Run("recovery", in.recovery)
}
