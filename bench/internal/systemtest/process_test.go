package systemtest

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/transcript"
)

const (
	asPuppet = "SYSTEMTEST_PUPPET"
	patience = 40 * time.Second // only a hang takes this long
	tick     = 10 * time.Millisecond
)

var switchdPath string

func TestMain(m *testing.M) {
	if os.Getenv(asPuppet) != "" {
		orders := pollableStdin() // a sandbox may refuse that
		enterSandbox()
		runPuppet(orders)
		return
	}
	dir, err := os.MkdirTemp("", "systemtest")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	switchdPath = filepath.Join(dir, "switchd")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", switchdPath, "../../../switchd").CombinedOutput(); err != nil {
		log.Panicf("building switchd: %v\n%s", err, out)
	}
	_ = flag.Set("test.parallel", "6") // the tests mostly wait; the command line still overrides this
	m.Run()
}

// A process is killed when its test ends, and if the test failed its output is logged.
type process struct {
	t      *testing.T
	name   string
	cmd    *exec.Cmd
	output transcript.Buffer
	ended  chan struct{}
}

// newProcess prepares a program to run in a node or, if that is nil, beside the test.
func newProcess(t *testing.T, name string, node *testnet.Node, program string, args ...string) *process {
	p := &process{t: t, name: name, cmd: exec.Command(program, args...), ended: make(chan struct{})}
	if node != nil {
		p.cmd = node.Command(program, args...)
	}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	return p
}

func (p *process) start() {
	require.NoError(p.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	p.t.Cleanup(func() {
		p.kill()
		if p.t.Failed() {
			p.t.Logf("%s:\n%s", p.name, &p.output)
		}
	})
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

func (p *process) signal(s syscall.Signal) { require.NoError(p.t, p.cmd.Process.Signal(s)) }

func (p *process) exitCode() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.hangs()
	}
	return p.cmd.ProcessState.ExitCode()
}

// hangs fails the test with where the process is: its threads in the kernel, and in its output its goroutines.
func (p *process) hangs() {
	p.t.Helper()
	const threads = `for t in /proc/$0/task/*; do cat $t/stat $t/syscall $t/stack; done`
	out, _ := exec.Command("sh", "-c", threads, fmt.Sprint(p.cmd.Process.Pid)).CombinedOutput() // only root may read all
	_ = p.cmd.Process.Signal(syscall.SIGQUIT)
	select {
	case <-p.ended:
	case <-time.After(5 * time.Second):
	}
	p.t.Fatalf("%s hangs:\n%s", p.name, out)
}

// await waits until the output matches a regular expression, and returns the submatches.
func (p *process) await(pattern string) (match []string) {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	eventually(p.t, fmt.Sprintf("%s prints %q", p.name, pattern), func() bool {
		match = wanted.FindStringSubmatch(p.output.String())
		return match != nil
	})
	return match
}

// eventually polls on the test's own goroutine, so that happened may fail the test.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

type switchd struct {
	*process
	addr string
}

func startSwitchd(t *testing.T, node *testnet.Node, listen string, args ...string) *switchd {
	p := newProcess(t, "switchd", node, switchdPath, append(args, "--listen", listen)...)
	p.start()
	return &switchd{p, p.await(`listening on (\S+)\n`)[1]}
}

// stop ends a switchd in good order, and checks that it has merged something.
func (s *switchd) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	require.Zero(s.t, s.exitCode())
	require.Regexp(s.t, `msg=stopped .* merged=[1-9]`, s.output.String())
}
