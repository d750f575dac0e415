//go:build peers

package mpitest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

func TestPreloadedLibrary(t *testing.T) {
	openMPI, mpich := build(t)
	for m, other := range map[mpi]mpi{openMPI: mpich, mpich: openMPI} {
		t.Run(m.name, func(t *testing.T) {
			t.Run("calls", m.testCalls)
			t.Run("threads", func(t *testing.T) { m.job(t, always).play("threads").isAsExpected() })
			t.Run("failures reach the handler", func(t *testing.T) { m.job(t, always).play("failures").isAsExpected() })
			t.Run("a failure is fatal by default", m.testFatal)
			t.Run("killing switchd changes no bit", m.testReproducible)
			t.Run("the quicker library is chosen", m.testChoice)
			t.Run("one rank has another key", m.testWrongKey)
			t.Run("Fortran", m.testFortran)
			t.Run("built for the other MPI", func(t *testing.T) {
				j := m.job(t, always, "LD_PRELOAD="+other.library()).play("plain progress").succeeds()
				assert.Contains(t, j.text(), "built for "+other.name)
				assert.Empty(t, j.taken())
			})
		})
	}
	// The rest is the same code for both, and MPICH is slow with more ranks than cores.
	t.Run("settings", openMPI.testSettings)
	t.Run("one rank has no memory for the timings", openMPI.testScarceMemory)
	t.Run("many communicators", openMPI.testManyCommunicators)
	t.Run("brief communicators are not joined", func(t *testing.T) { openMPI.job(t).play("brief").isAsExpected() })
	t.Run("solver", openMPI.testSolver)
	t.Run("the benchmark", openMPI.testComparison)
	t.Run("mpi4py", openMPI.testPython)
}

func (m mpi) testCalls(t *testing.T) {
	j := m.job(t, always, "BRAID_COMPRESS=int8").play("types others bad_buffers requests progress communicators process").isAsExpected()
	assert.NotContains(t, j.text(), "MPI alone")
}

func (m mpi) testFatal(t *testing.T) {
	j := m.job(t, always).play("fatal")
	require.Error(t, j.wait())
	assert.NotContains(t, j.text(), "it returned")
}

func (m mpi) testReproducible(t *testing.T) {
	j := m.job(t, "BRAID_REPRODUCIBLE=1").play("bits")
	j.says("under way")
	j.sw.Kill()
	require.NoError(t, os.WriteFile(filepath.Join(j.cluster.Dir, "killed"), nil, 0o600))
	j.isAsExpected()
}

// Only rank 1 finds MPI slow, and all must follow it.
func (m mpi) testChoice(t *testing.T) {
	j := m.job(t)
	j.own = map[int][]string{1: {"LD_PRELOAD=" + m.library() + " " + m.compile(t, "slow.so", "-shared", "-fPIC", "testdata/slow.c")}}
	j.play("choice").isAsExpected()
}

func (m mpi) testWrongKey(t *testing.T) {
	j := m.job(t)
	key := filepath.Join(j.cluster.Dir, "other.key")
	execute(t, "", m.switchd, "keygen", key)
	j.own = map[int][]string{2: {"BRAID_KEY_FILE=" + key, "BRAID_SWITCH="}}
	j.env = append(j.env, "BRAID_LOG=error") // on a loaded machine the others may say whom they wait for
	j.play("plain").staysOnMPI("rank 2 cannot join: .*key")
}

func (m mpi) testSettings(t *testing.T) {
	t.Run("no key", func(t *testing.T) {
		m.job(t, "BRAID_KEY_FILE=").play("plain").staysOnMPI("rank 0 cannot join: .*BRAID_KEY_FILE")
	})
	t.Run("an unknown mode", func(t *testing.T) {
		m.job(t, "BRAID_MPI_MODE=fast").play("plain").staysOnMPI("BRAID_MPI_MODE takes auto, always or off")
	})
	t.Run("ranks differ", func(t *testing.T) {
		j := m.job(t)
		j.own = map[int][]string{1: {`BRAID_REPRODUCIBLE=" Yes"`}}
		j.play("plain").staysOnMPI("the ranks differ in BRAID_REPRODUCIBLE")
	})
	t.Run("no libbraid", func(t *testing.T) {
		j := m.job(t, "BRAID_LOG=error")
		execute(t, "", "cp", m.library(), j.cluster.Dir)
		j.own = map[int][]string{1: {"LD_PRELOAD=" + filepath.Join(j.cluster.Dir, "libbraid-mpi.so")}}
		j.play("plain").staysOnMPI("rank 1 cannot join: libbraid.so.1")
	})
	t.Run("a GPU's driver", func(t *testing.T) {
		driver := m.compile(t, "driver.so", "-shared", "-Wl,-soname,libcuda.so.1", "-x", "c", os.DevNull)
		own := map[int][]string{2: {"LD_PRELOAD=" + m.library() + " " + driver}}
		unsure, sure := m.job(t, always), m.job(t, always, "BRAID_MPI_HOST_BUFFERS=1")
		unsure.own, sure.own = own, own
		unsure.play("plain").staysOnMPI("set BRAID_MPI_HOST_BUFFERS=1")
		sure.play("progress").isAsExpected()
	})
	t.Run("one host", func(t *testing.T) {
		j := m.job(t)
		j.cluster.Place = make([]int, ranks)
		assert.Contains(t, j.play("plain").succeeds().text(), "Braid took no calls: all ranks are on one host")
		assert.Empty(t, j.warnings())
	})
}

func (m mpi) testScarceMemory(t *testing.T) {
	j := m.job(t, "BRAID_LOG=error")
	j.own = map[int][]string{1: {"LD_PRELOAD=" + m.library() + " " + m.compile(t, "scarce.so", "-shared", "-fPIC", "testdata/scarce.c")}}
	j.play("plain").staysOnMPI("first calls failed")
}

func (m mpi) testManyCommunicators(t *testing.T) {
	j := m.job(t, always, "BRAID_LOG=error").play("hoard").isAsExpected()
	require.Len(t, j.warnings(), 1)
	assert.Contains(t, j.warnings()[0], "64 communicators that are not yet freed")
}

var oneOfEach = []string{
	"MPI_Allreduce: Braid took 1 of 1 calls", "MPI_Iallreduce: Braid took 1 of 1 calls",
	"MPI_Reduce: Braid took 1 of 1 calls", "MPI_Barrier: Braid took 1 of 1 calls",
}

func (m mpi) testFortran(t *testing.T) {
	compiler := need.Peer(t, "../fortran/bin/gfortran")
	for _, binding := range []string{"HEADER", "MODULE", "F08"} {
		t.Run(binding, func(t *testing.T) {
			program := m.program(binding)
			execute(t, m.fortranVariable+"="+compiler, filepath.Join(m.bin, "mpifort"), m.rpath(), "-D"+binding, "-o", program, "testdata/sums.F90")
			assert.ElementsMatch(t, oneOfEach, m.job(t, always).start(program).succeeds().taken())
		})
	}
}

func (m mpi) testPython(t *testing.T) {
	script, err := filepath.Abs("testdata/sums.py")
	require.NoError(t, err)
	type results struct {
		Integers []int64
		Floats   []float64
	}
	run := func(j *job) (r results) {
		j.start(need.Peer(t, "python"), "-I", script).succeeds()
		text, err := os.ReadFile(filepath.Join(j.cluster.Dir, "results.json"))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &r))
		return r
	}
	preloaded := m.job(t, always)
	got, want := run(preloaded), run(m.job(t, "LD_PRELOAD="))
	require.NotEmpty(t, want.Integers)
	assert.Equal(t, want.Integers, got.Integers)
	assert.InDeltaSlice(t, want.Floats, got.Floats, 2e-6)
	assert.Subset(t, preloaded.taken(), []string{
		"MPI_Allreduce: Braid took 3 of 3 calls", "MPI_Iallreduce: Braid took 2 of 2 calls", "MPI_Reduce: Braid took 2 of 2 calls",
	})
}
