package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const asCommand = "SWITCHD_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	m.Run()
}

func command(t *testing.T, args string) (*exec.Cmd, *strings.Builder) {
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	t.Cleanup(cancel)
	cmd, stderr := exec.CommandContext(ctx, os.Args[0], strings.Fields(args)...), new(strings.Builder)
	cmd.Env, cmd.Stderr = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0"), stderr
	return cmd, stderr
}

func TestServesUntilSignalled(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		cmd, stderr := command(t, "--listen 127.0.0.1:0 --memory 0 --disable gso,gro --socket-buffer 128K")
		pipe, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		stdout := bufio.NewReader(pipe)
		line, err := stdout.ReadString('\n')
		require.NoError(t, err)
		require.Regexp(t, `^listening on 127\.0\.0\.1:[1-9]\d*\n$`, line)

		require.NoError(t, cmd.Process.Signal(signal))
		rest, err := io.ReadAll(stdout)
		require.NoError(t, err)
		require.Empty(t, rest)
		require.NoError(t, cmd.Wait(), stderr)
		require.Regexp(t, `gso=false gro=false buffer=131072 shards=\d+ .*\n.*msg=stopped`, stderr.String())
	}
}

func TestBadArguments(t *testing.T) {
	taken, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { require.NoError(t, taken.Close()) }()
	const listen = "--listen 127.0.0.1:0 "
	for args, want := range map[string]string{
		"":              "--listen",
		"--listen 7400": "not host:port",
		"--listen :0":   "give --key-file, or --insecure",

		"--listen " + taken.LocalAddr().String(): "address already in use",

		listen + "--memory lots":           "--memory",
		listen + "--socket-buffer 1":       "at least 64K",
		listen + "--log loud":              "--log",
		listen + "--disable tso":           `"tso" is not one of`,
		listen + "--insecure --key-file k": "can't be used together",
		listen + "--key-file absent":       "no such file",
		listen + "--colour":                "unknown flag",
	} {
		refuses(t, args, want)
	}
}

// refuses expects one line that names the cause, and no service.
func refuses(t *testing.T, args, want string) {
	t.Helper()
	cmd, stderr := command(t, args)
	stdout, _ := cmd.Output()
	require.Positive(t, cmd.ProcessState.ExitCode(), args)
	require.Empty(t, stdout, args)
	require.Regexp(t, `^switchd: .*\n$`, stderr.String())
	require.Contains(t, stderr.String(), want)
}
