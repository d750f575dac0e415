//go:build peers

package torch

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// A launch is ranks of the recovering example, which all print to one pipe.
type launch struct {
	installation
	t      *testing.T
	ctx    context.Context
	output *os.File
	lines  *bufio.Scanner
	seen   strings.Builder
}

func (in installation) launch(t *testing.T) *launch {
	const patience = 6 * time.Minute // only a hang takes this long
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	require.NoError(t, r.SetReadDeadline(time.Now().Add(patience)))
	return &launch{installation: in, t: t, ctx: ctx, output: w, lines: bufio.NewScanner(r)}
}

func (l *launch) start(ticketFile string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, l.python, "../../examples/torch/recover.py", "--steps", "800", "--batch", "128", "--ticket-file", ticketFile)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(l.dir, "site"), "OMP_NUM_THREADS=1", "BRAID_DEAD_AFTER=3s")
	cmd.Env = append(cmd.Env, env...)
	cmd.Stdout, cmd.Stderr = l.output, l.output
	require.NoError(l.t, cmd.Start())
	l.t.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

// await reads up to the next line that matches, and returns its first group.
func (l *launch) await(pattern string) string {
	for wanted := regexp.MustCompile(pattern); l.lines.Scan(); {
		line := l.lines.Text()
		fmt.Fprintln(&l.seen, line)
		if match := wanted.FindStringSubmatch(line); match != nil {
			return match[1]
		}
		if strings.Contains(line, "test accuracy") || strings.Contains(line, "Traceback") {
			_ = l.output.Close()
		}
	}
	require.FailNow(l.t, "no line matches "+pattern, l.seen.String())
	return ""
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// recovery kills the rank that holds PyTorch's store. The replacement starts first, so that the job cannot end while
// it loads, and its ticket file leads to the job's only once that has gone on with three ranks.
func (in installation) recovery(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/usr/share/datasets/fashion-mnist"); err != nil {
		need.Lacking(t, "this needs Debian's dataset-fashion-mnist")
	}
	l, dir := in.launch(t), t.TempDir()
	ticket, link := filepath.Join(dir, "ticket"), filepath.Join(dir, "link")
	replacement := l.start(link, "BRAID_REPLACEMENT=1")
	require.Eventually(t, func() bool {
		_, err := os.Stat(link + ".lock")
		return err == nil
	}, 3*time.Minute, 20*time.Millisecond)

	var ranks []*exec.Cmd
	port := freePort(t)
	for rank := range 4 {
		ranks = append(ranks, l.start(ticket, "MASTER_ADDR=127.0.0.1", "MASTER_PORT="+port, "WORLD_SIZE=4", fmt.Sprint("RANK=", rank)))
	}
	l.await(`step (1): 4 ranks`)
	require.NoError(t, ranks[0].Process.Kill())
	t.Logf("training again after %s s, with BRAID_DEAD_AFTER=3s", l.await(`3 ranks, .*, ([\d.]+) s after`))
	require.NoError(t, os.Symlink(ticket, link))
	l.await(`step (\d+): 4 ranks`)

	accuracy, err := strconv.ParseFloat(l.await(`test accuracy ([\d.]+)%`), 64)
	require.NoError(t, err)
	require.Greater(t, accuracy, 80.0)
	weights := l.await(`rank 0 weights (\w+)`)
	for rank := 1; rank < 4; rank++ {
		require.Equal(t, weights, l.await(fmt.Sprintf(`rank %d weights (\w+)`, rank)))
	}
	for _, cmd := range append(ranks[1:], replacement) {
		require.NoError(t, cmd.Wait(), l.seen.String())
	}
}
