//go:build peers

package mpitest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
)

const (
	top      = "../../.."
	ranks    = 3
	patience = 3 * time.Minute // only a hang takes this long

	always = "BRAID_MPI_MODE=always"
)

// An mpi is one implementation, with the library and the programs that have been built for it.
type mpi struct {
	name, bin string
	flags     string // of its launcher
	dir       string
	switchd   string

	fortranVariable string // names the compiler that mpifort runs
}

func (m mpi) library() string            { return filepath.Join(m.dir, "lib", "libbraid-mpi.so") }
func (m mpi) rpath() string              { return "-Wl,-rpath," + filepath.Join(m.bin, "..", "lib") }
func (m mpi) program(name string) string { return filepath.Join(m.dir, name) }

func execute(t *testing.T, env string, argv ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "OMPI_CC=cc", "MPICH_CC=cc", env)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v: %s", argv, out)
}

func (m mpi) compile(t *testing.T, name string, args ...string) string {
	flags := strings.Fields("-D_GNU_SOURCE -Wall -Wextra -Werror -pthread")
	execute(t, "", slices.Concat([]string{filepath.Join(m.bin, "mpicc"), m.rpath(), "-o", m.program(name)}, flags, args, []string{"-lm"})...)
	return m.program(name)
}

func build(t *testing.T) (openMPI, mpich mpi) {
	testnet.Require(t)
	need.Program(t, "cc")
	openMPI = mpi{
		name: "Open MPI", fortranVariable: "OMPI_FC", bin: filepath.Dir(need.Peer(t, "mpicc")),
		flags: "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl tcp,self " +
			"--mca btl_tcp_if_include eth0 --mca coll ^han,sm,xhc",
	}
	mpich = mpi{name: "MPICH", fortranVariable: "MPICH_FC", bin: filepath.Dir(need.Peer(t, "../mpich/bin/mpicc"))}
	common := t.TempDir()
	execute(t, "", top+"/client/c/build.sh", common)
	execute(t, "", "go", "build", "-o", common, top+"/switchd")
	for _, m := range []*mpi{&openMPI, &mpich} {
		m.dir, m.switchd = t.TempDir(), filepath.Join(common, "switchd")
		execute(t, "MPICC="+filepath.Join(m.bin, "mpicc"), top+"/client/mpi/build.sh", m.dir)
		require.NoError(t, os.Symlink(filepath.Join(common, "lib", "libbraid.so.1"), filepath.Join(m.dir, "lib", "libbraid.so.1")))
		m.compile(t, "check", "testdata/check.c", "testdata/reductions.c", "testdata/requests.c", "testdata/communicators.c", "testdata/process.c")
	}
	return openMPI, mpich
}

// A job is one launch, on a star of its own with a switchd.
type job struct {
	mpi
	t       *testing.T
	cluster *cluster.Cluster
	sw      *cluster.Switch
	env     []string         // of the launcher, which passes it on
	own     map[int][]string // further variables of single ranks
	process *child.Process

	mu     sync.Mutex
	output bytes.Buffer
}

func (m mpi) job(t *testing.T, env ...string) *job {
	c, err := cluster.OnNetwork(t.Context(), testnet.Star(ranks, testnet.Unshaped))
	require.NoError(t, err)
	j := &job{mpi: m, t: t, cluster: c}
	t.Cleanup(func() {
		if j.process != nil {
			_ = j.process.Terminate(5 * time.Second) // not killed, so that it takes its ranks along
		}
		if t.Failed() {
			t.Log(j.text())
		}
		require.NoError(t, c.Close())
	})
	j.sw, err = c.StartSwitch(t.Context(), m.switchd)
	require.NoError(t, err)
	j.env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + c.Dir, "TMPDIR=" + c.Dir,
		"PMIX_MCA_ptl_base_remote_connections=1", "PMIX_MCA_ptl_base_if_include=eth0",
		"LD_PRELOAD=" + m.library(), "BRAID_KEY_FILE=" + c.KeyFile(), "BRAID_SWITCH=" + j.sw.Addr, "BRAID_MPI_REPORT=1",
	}, env...)
	return j
}

func (j *job) start(program string, args ...string) *job {
	argv := strings.Fields(j.flags)
	for rank := range ranks {
		argv = slices.Concat(argv, []string{"-n", "1"}, j.cluster.Argv(rank, "env", slices.Concat(j.own[rank], []string{program}, args)...), []string{":"})
	}
	cmd := j.cluster.Network.Hosts[0].Command(filepath.Join(j.bin, "mpiexec"), argv[:len(argv)-1]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = j.env, j.cluster.Dir, j, j
	var err error
	j.process, err = j.cluster.Start("mpiexec", cmd)
	require.NoError(j.t, err)
	return j
}

// play starts some scenes of testdata/check.c.
func (j *job) play(scenes string) *job { return j.start(j.program("check"), strings.Fields(scenes)...) }

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.Write(p)
}

func (j *job) text() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.String()
}

func (j *job) wait() error {
	ctx, cancel := context.WithTimeout(j.t.Context(), patience)
	defer cancel()
	err := child.WaitAll(ctx, []*child.Process{j.process})
	require.NoError(j.t, ctx.Err(), "it hangs")
	return err
}

func (j *job) succeeds() *job {
	j.t.Helper()
	require.NoError(j.t, j.wait())
	return j
}

func (j *job) says(words string) {
	j.t.Helper()
	said := func() bool { return j.process.Running() != nil || strings.Contains(j.text(), words) }
	require.Eventually(j.t, said, patience, 10*time.Millisecond)
	require.Contains(j.t, j.text(), words)
}

// find returns the first group of each match in the output.
func (j *job) find(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(j.text(), -1) {
		found = append(found, match[1])
	}
	return found
}

func (j *job) taken() []string { return j.find(`braid-mpi: (MPI_\w+: Braid took \d+ of \d+ calls)`) }

// isAsExpected checks that Braid took just the calls that the program said it should.
func (j *job) isAsExpected() *job {
	j.t.Helper()
	expected := j.succeeds().find(`expected (.*)`)
	require.NotEmpty(j.t, expected)
	require.ElementsMatch(j.t, expected, j.taken())
	return j
}

// warnings are the lines of the library and of libbraid, less the report.
func (j *job) warnings() []string {
	return slices.DeleteFunc(j.find(`(?m)^(braid-mpi: .*|.*level=.*)$`), regexp.MustCompile(`Braid took|communicators joined`).MatchString)
}

// staysOnMPI checks that the job ran without Braid, after one warning.
func (j *job) staysOnMPI(warning string) {
	j.t.Helper()
	require.Contains(j.t, j.succeeds().text(), "Braid took no calls")
	require.Len(j.t, j.warnings(), 1)
	require.Regexp(j.t, warning, j.warnings()[0])
}
