//go:build system

package compattest

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

const (
	release = "15099eb"
	top     = "../../.."

	apiExamples = "client/allreduce/example_test.go"
	cExample    = "client/c/example/average.c"
)

// run runs a program that must succeed, at the top of the repository.
func run(t *testing.T, env []string, program string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = top, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s %v: %s", program, args, out)
	return string(out)
}

// released returns a directory with the release's examples, taken from the history.
func released(t *testing.T) string {
	git := exec.CommandContext(t.Context(), need.Program(t, "git"), "archive", "--format=zip", release, "examples", apiExamples, cExample)
	var complaint strings.Builder
	git.Dir, git.Stderr = top, &complaint
	archive, err := git.Output()
	if err != nil {
		need.Lacking(t, "this needs a clone with commit ", release, " (try `git fetch --unshallow`): ", complaint.String())
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	return dir
}

// overlay returns the flag that makes go see the Go files of dir in place of today's examples.
func overlay(t *testing.T, dir string) string {
	replace := map[string]string{}
	list := func(root, under string, by func(name string) string) {
		require.NoError(t, fs.WalkDir(os.DirFS(root), under, func(name string, _ fs.DirEntry, err error) error {
			if filepath.Ext(name) == ".go" {
				replace[name] = by(name)
			}
			return err
		}))
	}
	list(top, "examples", func(string) string { return "" })
	list(dir, ".", func(name string) string { return filepath.Join(dir, name) })
	config, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(path, config, 0o600))
	return "-overlay=" + path
}

// The tests of client/torch run the released example of PyTorch.
func TestReleasedExamplesRunUnchanged(t *testing.T) {
	dir := released(t)
	old := overlay(t, dir)
	t.Run("their own tests", func(t *testing.T) {
		out := run(t, nil, "go", "test", "-vet=off", "-count=1", old, "./examples/hello", "./examples/train", "./examples/elastic")
		assert.NotContains(t, out, "no test")
	})
	t.Run("those of the library's reference", func(t *testing.T) {
		assert.Contains(t, run(t, nil, "go", "test", "-vet=off", "-count=1", "-v", "-run=^Example", old, "./client/allreduce"), "--- PASS: Example")
	})
	t.Run("the demo", func(t *testing.T) {
		run(t, nil, "go", "build", old, "-o", dir+"/bin/", "./switchd", "./examples/train")
		assert.Regexp(t, `merged \d+ blocks`, run(t, nil, "sh", dir+"/examples/train/demo.sh", "-steps=10", "-batch=16"))
	})
	t.Run("C", func(t *testing.T) {
		cc, prefix, job := need.Program(t, "cc"), t.TempDir(), rand.Text()
		run(t, []string{"VERSION=v0.0.0"}, "client/c/build.sh", prefix)
		run(t, nil, cc, "-Wall", "-Wextra", "-Werror", "-o", dir+"/average", filepath.Join(dir, cExample),
			"-I"+prefix+"/include", "-L"+prefix+"/lib", "-Wl,-rpath,"+prefix+"/lib", "-lbraid")
		var ranks sync.WaitGroup
		for rank := range 3 {
			ranks.Go(func() {
				out := run(t, []string{"BRAID_JOB=" + job, "BRAID_WORLD_SIZE=3", fmt.Sprint("BRAID_RANK=", rank)}, dir+"/average")
				assert.Contains(t, out, fmt.Sprintf("rank %d of 3: seed 42, gradient 1 ... 100000\n", rank))
			})
		}
		ranks.Wait()
	})
}

func TestProgramsOpenReleasedFiles(t *testing.T) {
	bin := t.TempDir()
	run(t, nil, "go", "build", "-o", bin+"/", "./switchd", "./bench/braid-bench")
	output := func(status int, line string) []byte {
		args := strings.Fields(line)
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, args[0]), args[1:]...)
		var complaint strings.Builder
		cmd.Dir, cmd.Stderr = "testdata", &complaint
		out, err := cmd.Output()
		require.Equal(t, status, cmd.ProcessState.ExitCode(), "%s: %v: %s", line, err, &complaint)
		return out
	}
	const stuck = 3
	assertKept(t, "testdata/doctor.json", output(stuck, "switchd doctor --json recorder"))
	assertKept(t, "testdata/topology.json", output(0, "switchd topology topology.conf --switch-map switches --json"))
	assert.Contains(t, string(output(0, "switchd qos policy --tenant lab --job sweep-b1 --ranks 8 --dragonfly")), "the job gets level 3")

	run(t, nil, bin+"/braid-bench", "plot", "--dir", bin, "internal/testing/compattest/testdata/compare.json")
	for _, contender := range []string{"Braid direct", "Gloo"} {
		assert.Contains(t, string(read(t, bin+"/compare-goodput.svg")), contender)
	}
}
