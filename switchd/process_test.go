package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

const patience = 30 * time.Second

// A daemon is a switchd process on loopback.
type daemon struct {
	t               *testing.T
	name, addr, key string
	cmd             *exec.Cmd

	mu  sync.Mutex
	log strings.Builder
}

func newKey(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(file, []byte(rand.Text()), 0o600))
	return file
}

// start returns once the switch listens. Later flags override earlier ones.
func start(t *testing.T, name, key string, flags ...string) *daemon {
	t.Helper()
	d := &daemon{t: t, name: name, key: key}
	d.cmd, _ = command(t, "--listen 127.0.0.1:0 --name "+name+" "+strings.Join(flags, " "))
	d.cmd.Stderr = d
	if key != "" {
		d.cmd.Args = append(d.cmd.Args, "--key-file", key)
	}
	stdout, err := d.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, d.cmd.Start())
	t.Cleanup(func() {
		d.kill()
		if t.Failed() {
			t.Logf("%s at %s:\n%s", name, d.addr, d.logged())
		}
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	d.addr = strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
	return d
}

func peers(named ...*daemon) (flags string) {
	for _, d := range named {
		flags += " --peer " + d.addr
	}
	return flags
}

func (d *daemon) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(p)
}

func (d *daemon) logged() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.String()
}

func (d *daemon) await(pattern string) {
	d.t.Helper()
	re := regexp.MustCompile(pattern)
	require.Eventually(d.t, func() bool { return re.MatchString(d.logged()) }, patience, 2*time.Millisecond, "%s never logged %s", d.name, pattern)
}

// awaitLinks waits until both ends have logged each link.
func (d *daemon) awaitLinks(others ...*daemon) {
	d.t.Helper()
	for _, other := range others {
		d.await(`"link up" peer=\S+ name=` + other.name + `\n`)
		other.await(`"link up" peer=\S+ name=` + d.name + `\n`)
	}
}

func (d *daemon) kill() {
	_, _ = d.cmd.Process.Kill(), d.cmd.Wait() // it may have ended already
}

// stop ends the switch cleanly, and returns its counters.
func (d *daemon) stop() map[string]int {
	d.t.Helper()
	require.NoError(d.t, d.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(d.t, d.cmd.Wait())
	_, line, found := strings.Cut(d.logged(), "msg=stopped ")
	require.True(d.t, found)
	counters := map[string]int{}
	for _, match := range regexp.MustCompile(`(\w+)=(\d+)`).FindAllStringSubmatch(line, -1) {
		counters[match[1]], _ = strconv.Atoi(match[2])
	}
	return counters
}

// A job is ranks in this process, each of which knows only its own leaf.
type job struct {
	t      *testing.T
	groups []*allreduce.Group
	sums   int
}

// join gives rank r the leaf r modulo their number, so that the ranks of a leaf are not a range.
func join(t *testing.T, ranks int, leaves ...*daemon) *job {
	t.Helper()
	j, name := &job{t: t, groups: make([]*allreduce.Group, ranks)}, rand.Text()
	t.Cleanup(j.close)
	require.NoError(t, j.each(func(ctx context.Context, r int) (err error) {
		leaf := leaves[r%len(leaves)]
		j.groups[r], err = allreduce.Join(ctx, allreduce.Config{
			Rank: r, WorldSize: ranks, Job: name, Switch: leaf.addr, Transport: "^shm", KeyFile: leaf.key, Logger: slog.New(slog.DiscardHandler),
		})
		return err
	}))
	return j
}

func (j *job) each(do func(ctx context.Context, rank int) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	errs := make([]error, len(j.groups))
	var all sync.WaitGroup
	for r := range j.groups {
		all.Go(func() { errs[r] = do(ctx, r) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (j *job) close() {
	require.NoError(j.t, j.each(func(_ context.Context, r int) error {
		if j.groups[r] == nil {
			return nil
		}
		defer func() { j.groups[r] = nil }()
		return j.groups[r].Close()
	}))
}

// trySum gives rank r the bit r of every element, times a factor that changes with the place and the sum.
func (j *job) trySum() error {
	j.sums++
	factor := func(i int) uint32 { return uint32(1 + (i+j.sums)%65521) }
	return j.each(func(ctx context.Context, r int) error {
		values := make([]uint32, 100_000)
		for i := range values {
			values[i] = factor(i) << r
		}
		if err := allreduce.Sum(ctx, j.groups[r], values); err != nil {
			return err
		}
		for i, got := range values {
			if want := factor(i) * (1<<len(j.groups) - 1); got != want {
				return fmt.Errorf("rank %d, sum %d: element %d is %d, not %d", r, j.sums, i, got, want)
			}
		}
		return nil
	})
}

// sumUntilMerged sums until leaders get, on average, more than so many contributions in a partial.
func (j *job) sumUntilMerged(above float64) {
	j.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		before := j.total()
		require.NoError(j.t, j.trySum())
		after := j.total()
		merge := float64(after.Contributions-before.Contributions) / float64(after.Partials-before.Partials)
		if merge > above {
			return
		}
		require.True(j.t, time.Now().Before(deadline), "%.2f contributions in a partial, not above %v", merge, above)
	}
}

func (j *job) total() (sum allreduce.Stats) {
	for _, g := range j.groups {
		s := g.Stats()
		sum.Contributions += s.Contributions
		sum.Partials += s.Partials
	}
	return sum
}

// during keeps sums running back to back while something happens.
func (j *job) during(happen func()) {
	j.t.Helper()
	ctx, stop := context.WithCancel(j.t.Context())
	running, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		err := j.trySum()
		for close(running); err == nil && ctx.Err() == nil; {
			err = j.trySum()
		}
		ended <- err
	}()
	defer func() {
		stop()
		require.NoError(j.t, <-ended)
	}()
	<-running
	happen()
}
