//go:build linux && system

package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// startCapture returns once the program has said on its standard error that it is ready.
func startCapture(t *testing.T, cmd *exec.Cmd, ready string) {
	cmd.Stderr = nil
	pipe, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(pipe); !strings.Contains(lines.Text(), ready); {
		require.True(t, lines.Scan(), "%v ended", cmd.Args)
	}
}

func TestDumpOfRealTraffic(t *testing.T) {
	need.Root(t)
	tcpdump, ip := need.Program(t, "tcpdump"), need.Program(t, "ip")
	runtime.LockOSThread() // for good: this thread, and all that it starts, get a network of their own
	require.NoError(t, unix.Unshare(unix.CLONE_NEWNET))
	require.NoError(t, exec.Command(ip, "link", "set", "lo", "up", "mtu", "1500").Run())

	live, _ := command(t, "dump --interface lo")
	var seen strings.Builder
	live.Stdout = &seen
	startCapture(t, live, "capturing on")
	captures, files := []*exec.Cmd{live}, []string{}
	for _, link := range []string{"lo", "any"} {
		file := filepath.Join(t.TempDir(), "capture")
		cmd := exec.CommandContext(t.Context(), tcpdump, "-Z", "root", "--immediate-mode", "-B", "131072", "-i", link, "-w", file, "udp")
		startCapture(t, cmd, "listening on")
		captures, files = append(captures, cmd), append(files, file)
	}
	key := newKey(t)
	plain, sealing := start(t, "plain", key), start(t, "sealing", key, "--encrypt")
	for _, variables := range []string{"BRAID_JOB=open BRAID_SWITCH=" + plain.addr, "BRAID_JOB=shut BRAID_ENCRYPT=1 BRAID_SWITCH=" + sealing.addr} {
		variables += " BRAID_KEY_FILE=" + key
		assert.Equal(t, 1, fly(t, 0, 2, "--patience 20s", variables, variables).Nodes[1].Switches)
	}
	for _, cmd := range captures {
		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		require.NoError(t, cmd.Wait())
	}

	dump := func(args string) string {
		cmd, stderr := command(t, "dump "+args)
		text, err := cmd.Output()
		require.NoError(t, err, stderr)
		return string(text)
	}
	for _, text := range []string{seen.String(), dump(files[0]), dump(files[1])} {
		assert.Regexp(t, `Attach: epoch=\w+ job="open" node="n1" size=2 rank=1`, text)
		assert.Regexp(t, `#9 \[\w{8} "open"\] Partial from rank 1: op \d+ \(Sum on 16384 float32\) block`, text)
		assert.Regexp(t, `#9 \[\w{8} "shut"\] Partial from rank 1: sealed, 14\d\d bytes`, text)
		assert.NotRegexp(t, `checksum|malformed|truncated|cut by`, text)
	}
	filtered := dump(files[0] + " --job open --operation 1 --rank 1")
	assert.NotEmpty(t, filtered)
	for line := range strings.Lines(filtered) {
		assert.Regexp(t, `"open"\] .*: op 1 `, line)
	}
}
