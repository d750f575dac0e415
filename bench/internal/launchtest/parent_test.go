//go:build system

package launchtest

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/switchd/server"
)

// script runs a shell on this machine, with the test binary in $P and no variables but those given.
func script(t *testing.T, shell, text string, variables ...string) *run {
	self, err := os.Executable()
	require.NoError(t, err)
	r, cmd := &run{t: t}, exec.Command(need.Program(t, shell), "-c", text)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "P=" + self, "BRAID_TIMEOUT=20s"}, variables...)
	cmd.Stdout, cmd.Stderr = r, r
	r.Process, err = child.Start(text, cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		r.Kill()
		if t.Failed() {
			t.Logf("%s\n%s", r.Name, r.text())
		}
	})
	return r
}

// outcome waits for a script's ranks, and counts those that got the right sums and those that were refused.
func (r *run) outcome() (done, refused int) {
	r.t.Helper()
	_ = r.wait() // a shell's status is not that of its ranks
	require.NotContains(r.t, r.text(), "got the ranks", "two launches were mixed")
	return strings.Count(r.text(), "done "), len(regexp.MustCompile(`allreduce: .*BRAID_JOB`).FindAllString(r.text(), -1))
}

func (r *run) allDone(ranks int) {
	r.t.Helper()
	done, _ := r.outcome()
	require.Equal(r.t, ranks, done)
}

// Each of these starts rank $r of 2, with the tag $TAG. Rank $LATE is late, one way or another.
var starts = map[string]string{
	"BRAID_RANK":           `BRAID_RANK=$r BRAID_WORLD_SIZE=2 ME=$r $P rank $TAG`,
	"RANK":                 `RANK=$r WORLD_SIZE=2 ME=$r $P rank $TAG`,
	"PMI":                  `PMI_RANK=$r PMI_SIZE=2 ME=$r $P rank $TAG`,
	"Open MPI's numbers":   `OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=2 ME=$r $P rank $TAG`,
	"Config":               `ME=$r $P numbered $r $TAG`,
	"timeout":              `RANK=$r WORLD_SIZE=2 ME=$r timeout 60 $P rank $TAG`,
	"timeout, env":         `timeout 60 env RANK=$r WORLD_SIZE=2 ME=$r taskset -c 0-1023 $P rank $TAG`,
	"timeout and a Config": `ME=$r timeout 60 $P numbered $r $TAG`,
	"sh -c":                `sh -c 'RANK=$0 WORLD_SIZE=2 ME=$0 $P rank $1; exit' $r $TAG`,
	"bash -c":              `bash -c 'RANK=$0 WORLD_SIZE=2 ME=$0 $P rank $1; exit' $r $TAG`,
	"subshell":             `(RANK=$r WORLD_SIZE=2 ME=$r $P rank $TAG; exit)`,
	"late subshell":        `([ $r != "$LATE" ] || sleep 1; RANK=$r WORLD_SIZE=2 exec $P rank $TAG)`,
	"subshell and pipe":    `(RANK=$r WORLD_SIZE=2 ME=$r $P rank $TAG 2>&1 | cat; exit)`,
	"exported, and a pipe": `export RANK=$r WORLD_SIZE=2 ME=$r; $P rank $TAG | cat`,
}

func loop(start string) string { return "for r in 0 1; do " + start + " & done\n" }

func TestTwoShellsKeepTheirRanks(t *testing.T) {
	t.Parallel()
	s, err := server.Listen(server.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	scripts := map[string]string{
		"through a switch": "export BRAID_SWITCH=" + s.Addr().String() + "\n" + loop(starts["PMI"]) + "wait",
		"the shell waits":  `for r in $((1-LATE)) $LATE; do RANK=$r WORLD_SIZE=2 $P rank $TAG & sleep 1; done; wait`,
		"the last is exec": `export WORLD_SIZE=2; RANK=0 ME=0 $P rank $TAG & RANK=1 ME=1 exec $P rank $TAG`,
	}
	for name, start := range starts {
		scripts[name] = loop(start) + "wait"
	}
	for name, text := range scripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := script(t, "bash", text, "TAG=5", "LATE=0"), script(t, "sh", text, "TAG=700", "LATE=1")
			a.says("done 1/2")
			b.says("done 1/2")
			a.says("done 0/2")
			b.says("done 0/2")
		})
	}
}

func TestTwoLoopsOfOneShellAreRefused(t *testing.T) {
	t.Parallel()
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			done, refused := script(t, "bash", "export TAG=5 LATE=0\n"+loop(start)+"export TAG=700 LATE=1\n"+loop(start)+"wait").outcome()
			require.Equal(t, []int{0, 4}, []int{done, refused})
		})
	}
}

func TestWhatElseAShellMayRun(t *testing.T) {
	t.Parallel()
	one := loop(starts["BRAID_RANK"])
	for name, test := range map[string]struct {
		text  string
		ranks int
	}{
		"one loop after another": {one + "wait\n" + one + "wait", 4},
		"a named loop":           {"export LATE=1\n" + loop("BRAID_JOB=job$$ "+starts["BRAID_RANK"]) + "TAG=700\n" + one + "wait", 4},
		"a loop in a subshell":   {"export LATE=1\n(" + one + "wait) &\nTAG=700\n" + one + "wait", 4},
		"bystanders":             {"sleep 2 & sleep 2 & (sleep 2; exit) &\n" + one + "wait", 2},
		"Intel MPI, twice": {
			"export I_MPI_HYDRA_UUID=a$$ LATE=0\n" + loop(starts["PMI"]) + "export I_MPI_HYDRA_UUID=b$$ TAG=700 LATE=1\n" + loop(starts["PMI"]) + "wait", 4,
		},
		"goroutines, twice": {"$P numbered first 5 & $P numbered second 700 & wait", 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			script(t, "bash", test.text, "TAG=5").allDone(test.ranks)
		})
	}
}

func TestARendezvousKeepsJobsApartAtASharedSwitch(t *testing.T) {
	t.Parallel()
	s, err := server.Listen(server.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	var runs []*run
	for i := range 2 {
		runs = append(runs, script(t, "sh", loop(starts["RANK"])+"wait",
			fmt.Sprint("TAG=", 5+i), fmt.Sprint("LATE=", i), "BRAID_SWITCH="+s.Addr().String(), fmt.Sprintf("BRAID_RENDEZVOUS=127.192.0.%d:19201", 1+i)))
	}
	runs[0].allDone(2)
	runs[1].allDone(2)
}

func TestRanksOfTwoParentsAreToldToNameTheirJob(t *testing.T) {
	t.Parallel()
	const text = "RANK=$r WORLD_SIZE=2 BRAID_TIMEOUT=1s $P rank 5 & wait"
	for _, r := range []*run{script(t, "bash", text, "r=0"), script(t, "sh", text, "r=1")} {
		done, refused := r.outcome()
		require.Equal(t, []int{0, 1}, []int{done, refused})
	}
}

func TestEverybodysParentProvesNothing(t *testing.T) {
	t.Parallel()
	need.Root(t)
	need.Program(t, "unshare")
	ranks := loop(`RANK=$r WORLD_SIZE=2 $P rank 5`)
	for name, text := range map[string]string{
		"process 1": `unshare --pid --fork --mount-proc sh -c '` + ranks + `wait'`,
		"orphans":   loop(`( (sleep 0.5; RANK=$r WORLD_SIZE=2 exec $P rank 5) & ) | cat`) + "wait",
		"a server":  `ln -s "$(command -v sh)" $DIR/sshd; $DIR/sshd -c '` + ranks + `wait'`,
	} {
		t.Run(name, func(t *testing.T) {
			done, refused := script(t, "sh", text, "DIR="+t.TempDir()).outcome()
			require.Equal(t, []int{0, 2}, []int{done, refused})
		})
	}
}

func TestOneOfManyIsNotAlone(t *testing.T) {
	t.Parallel()
	for _, variables := range []string{
		"WORLD_SIZE=4", "WORLD_SIZE=4 RANK=", "RANK=2", "JOB_COMPLETION_INDEX=2", "JOB_COMPLETION_INDEX=0", "MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=4",
		"LWS_WORKER_INDEX=1 LWS_GROUP_SIZE=4 LWS_LEADER_ADDRESS=localhost", "RANK=0 WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=3",
	} {
		t.Run(variables, func(t *testing.T) {
			script(t, "sh", variables+" BRAID_TIMEOUT=100ms $P rank 5").fails("allreduce: ")
			script(t, "sh", variables+" BRAID_WORLD_SIZE=1 $P rank 5").says("done 0/1")
		})
	}
}
