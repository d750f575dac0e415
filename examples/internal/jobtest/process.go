// Package jobtest runs an example as real processes, joined through a switch inside the test.
// The test binary doubles as the example, so the race detector covers the ranks too.
package jobtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/transcript"
	"github.com/braid-collectives/braid/switchd/server"
)

const (
	asExample = "JOBTEST_RUN_MAIN"
	patience  = time.Minute // only a hang takes this long
)

// Main is the body of an example's TestMain.
func Main(m *testing.M, example func()) {
	if os.Getenv(asExample) != "" {
		example()
		return
	}
	m.Run()
}

// A Job is a switch, and the variables that lead ranks to it.
type Job struct {
	Switch *server.Server
	Env    []string
	t      *testing.T
}

// New starts a switch on loopback for a job of the given size. It lasts until the test ends.
func New(t *testing.T, size int) *Job {
	s, err := server.Listen(server.Config{Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BRAID_") })
	return &Job{Switch: s, t: t, Env: append(env,
		asExample+"=1", "GORACE=atexit_sleep_ms=0",
		"BRAID_JOB=test", "BRAID_TRANSPORT=^shm", "BRAID_SWITCH="+s.Addr().String(), fmt.Sprint("BRAID_WORLD_SIZE=", size))}
}

// Start starts one rank.
func (j *Job) Start(rank int, args ...string) *Process {
	return j.start(fmt.Sprint("BRAID_RANK=", rank), args)
}

// Replace starts a replacement.
func (j *Job) Replace(args ...string) *Process { return j.start("BRAID_REPLACEMENT=1", args) }

// Run runs a whole job that must succeed, and returns each rank's output.
func Run(t *testing.T, size int, args ...string) []string {
	job := New(t, size)
	ranks, outputs := make([]*Process, size), make([]string, size)
	for rank := range ranks {
		ranks[rank] = job.Start(rank, args...)
	}
	for rank, p := range ranks {
		outputs[rank] = p.Succeeds()
	}
	return outputs
}

// A Process is one run of the example. It is killed when the test ends, and if the test failed, its
// output is logged.
type Process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output transcript.Buffer
	ended  chan struct{}
	err    error // set before ended is closed
}

func (j *Job) start(role string, args []string) *Process {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	p := &Process{t: j.t, cmd: exec.CommandContext(ctx, os.Args[0], args...), ended: make(chan struct{})}
	p.cmd.Env = append(slices.Clone(j.Env), role)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	j.t.Cleanup(cancel)
	require.NoError(j.t, p.cmd.Start())
	go func() {
		p.err = p.cmd.Wait()
		close(p.ended)
	}()
	j.t.Cleanup(func() {
		cancel()
		<-p.ended
		if j.t.Failed() {
			j.t.Logf("%s ended with %v:\n%s", role, p.cmd.ProcessState, &p.output)
		}
	})
	return p
}

// Await waits until the output matches a regular expression.
func (p *Process) Await(pattern string) {
	p.t.Helper()
	for wanted := regexp.MustCompile(pattern); !wanted.MatchString(p.output.String()); {
		select {
		case <-p.ended:
			require.Regexp(p.t, wanted, p.output.String())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Signal sends a signal to the process, which must still be running.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Succeeds waits for an exit with status 0, and returns the output.
func (p *Process) Succeeds() string {
	p.t.Helper()
	<-p.ended
	require.NoError(p.t, p.err)
	return p.output.String()
}

// Fails waits for an exit with status 1, which rules out panics and hangs, and returns the output.
func (p *Process) Fails() string {
	p.t.Helper()
	<-p.ended
	require.Equal(p.t, 1, p.cmd.ProcessState.ExitCode())
	return p.output.String()
}
