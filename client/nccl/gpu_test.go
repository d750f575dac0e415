//go:build peers

package nccl

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

func TestTheGPUKitRehearsesOnCPUs(t *testing.T) {
	python, kit := need.Peer(t, "python"), t.TempDir()
	need.Program(t, "cc")
	run := func(env []string, program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Env = append(os.Environ(), env...)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	run(nil, "gpu/kit.sh", kit)
	var size int64
	require.NoError(t, filepath.Walk(kit, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	assert.Less(t, size, int64(64<<20))

	out := run([]string{"PATH="}, python, filepath.Join(kit, "check.py"), "--device=cpu", "--ranks=2", "--steps=3", "--logs", t.TempDir())
	assert.Regexp(t, `\nGloo +[\d.]+ +1.00 .*\nbraid_torch +[\d.]+ .*\nbraid_torch's hook +[\d.]+ .*\ntest-gpu: rehearsed`, out)
	assert.Contains(t, run(nil, python, "-B", "-m", "unittest", "discover", "-s", "gpu"), "Ran 3 tests")
}
