//go:build linux && system

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

const asRanks = "SWITCHD_TEST_RUN_RANKS"

func init() {
	var first, last, size int
	if _, err := fmt.Sscan(os.Getenv(asRanks), &first, &last, &size); err != nil {
		return
	}
	working, stop := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	var all sync.WaitGroup
	for rank := first; rank <= last; rank++ {
		all.Go(func() { fmt.Println("rank", rank, "ends:", train(working, rank, size)) })
	}
	all.Wait()
	stop()
	os.Exit(0)
}

// train sums a few times a second. Once it is no longer working it stays in the job, and makes no more calls.
func train(working context.Context, rank, size int) error {
	ctx := context.Background()
	g, err := allreduce.Join(ctx, allreduce.Config{Rank: rank, WorldSize: size})
	if err != nil {
		return err
	}
	defer func() { _ = g.Close() }()
	values := make([]float32, 100_000)
	for working.Err() == nil {
		if err := allreduce.Sum(ctx, g, values); err != nil {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
	time.Sleep(10 * time.Minute)
	return nil
}

// startRanks runs some of a job's ranks in a process of their own. All say that they are on the host gpu-17.
func (d *daemon) startRanks(job string, first, last, size int, settings ...string) *os.Process {
	cmd := exec.CommandContext(d.t.Context(), os.Args[0])
	cmd.Env = append(settings, fmt.Sprint(asRanks, "=", first, last, size), "BRAID_JOB="+job, "BRAID_NODE=gpu-17",
		"BRAID_SWITCH="+d.addr, "BRAID_KEY_FILE="+d.key, "BRAID_TRANSPORT=switch")
	var said strings.Builder
	cmd.Stdout = &said
	cmd.Stderr = &said
	require.NoError(d.t, cmd.Start())
	d.t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if d.t.Failed() {
			d.t.Logf("%s, from rank %d:\n%s", job, first, &said)
		}
	})
	return cmd.Process
}

// startWatched is start for a switch that serves HTTP, and lives as long as the test however slow the browser is.
func startWatched(t *testing.T, name string) *daemon {
	d := &daemon{t: t, name: name, key: newKey(t)}
	d.cmd = exec.CommandContext(t.Context(), os.Args[0], "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--name", name, "--key-file", d.key)
	d.cmd.Env = []string{asCommand + "=1"}
	d.cmd.Stderr = d
	stdout, err := d.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, d.cmd.Start())
	t.Cleanup(d.kill)
	_, err = fmt.Fscanf(stdout, "listening on %s\n", &d.addr)
	require.NoError(t, err)
	return d
}
