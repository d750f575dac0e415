package allreduce_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
)

// These tests protect each buffer as its call returns. The library would then crash on it, and the kernel would fail a
// read or write of a stream, which the debug log tells.

func (j *job) forbidFaults() {
	j.Logger = slog.New(slog.NewTextHandler(j.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	j.t.Cleanup(func() { require.NotContains(j.t, j.log.String(), unix.EFAULT.Error()) })
}

// onOwnPages returns a copy of some values, and the pages that it has to itself.
func onOwnPages(t *testing.T, values []int64) ([]byte, []int64) {
	pages, err := unix.Mmap(-1, 0, 8*len(values), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(pages)) })
	tensor := unsafe.Slice((*int64)(unsafe.Pointer(&pages[0])), len(values))
	copy(tensor, values)
	return pages, tensor
}

func TestCancelledCallLeavesItsBufferAlone(t *testing.T) {
	forFramings(t, 3, func(t *testing.T, j *job, f framing) {
		j.forbidFaults()
		j.through(server.Config{})
		all := f.join(j)
		for cancelled := 0; cancelled < 2; {
			victim := all[cancelled]
			if all.cancelAmidFrames(t, victim) {
				cancelled++
			}
			all = all.regroup(t, (*allreduce.Group).Shrink)
			all.awaitFrames(t, f.route)
		}
	}, onlyStreams, onlyTCP, switchedSegments)
}

// cancelAmidFrames ends a rank's context once that has sent some frames of a sum. It reports false if that came too late.
func (all groups) cancelAmidFrames(t *testing.T, victim *allreduce.Group) (inTime bool) {
	pages, tensors := make([][]byte, len(all)), make([][]int64, len(all))
	for rank := range all {
		pages[rank], tensors[rank] = onOwnPages(t, telltale(rank, 12*large))
	}
	ctx, cancel := context.WithCancel(t.Context())
	enough := victim.Stats().Frames + 6
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ctx.Err() == nil && victim.Stats().Frames < enough {
			time.Sleep(50 * time.Microsecond)
		}
		cancel()
	})
	errs := all.each(func(g *allreduce.Group) error {
		own := t.Context()
		if g == victim {
			own = ctx
		}
		err := allreduce.Sum(own, g, tensors[g.Rank()])
		if err == nil {
			err = checkTelltale(tensors[g.Rank()], g.Size())
		}
		return errors.Join(err, unix.Mprotect(pages[g.Rank()], unix.PROT_NONE))
	})
	cancel()
	watcher.Wait()
	for _, err := range errs {
		if err != nil && !errors.Is(err, context.Canceled) {
			require.ErrorAs(t, err, new(*allreduce.AbortError))
		}
	}
	return errs[victim.Rank()] != nil
}

// A valve stands between one rank and its switch. While it is shut, a connection passes less than a frame each way.
type valve struct {
	shut    atomic.Bool
	holding atomic.Int32 // directions of connections
	mu      sync.Mutex
	sockets []net.Conn
}

func newValve(t *testing.T, to string) (v *valve, addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	v = new(valve)
	var accepting, passing sync.WaitGroup
	accepting.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			v.mu.Lock()
			v.sockets = append(v.sockets, near, far)
			v.mu.Unlock()
			passing.Go(func() { v.pass(far, near) })
			passing.Go(func() { v.pass(near, far) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		v.cut()
		passing.Wait()
	})
	return v, listener.Addr().String()
}

func (v *valve) pass(to, from net.Conn) {
	defer to.Close()
	const allowance = 24 << 10
	buf, passed := make([]byte, 8<<10), 0
	for n, err := from.Read(buf); err == nil; n, err = from.Read(buf) {
		if v.shut.Load() {
			passed += n
		}
		if passed > allowance {
			v.holding.Add(1)
			for v.shut.Load() {
				time.Sleep(time.Millisecond)
			}
			v.holding.Add(-1)
			passed = 0
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// cut ends all connections, with what they hold.
func (v *valve) cut() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, socket := range v.sockets {
		_ = socket.Close()
	}
	v.shut.Store(false)
}

// joinWithValve has rank 0 behind it.
func joinWithValve(t *testing.T) (*valve, groups) {
	j := newJob(t, 3)
	j.forbidFaults()
	j.Transport = onlyStreams.transport
	plain := j.through(server.Config{}).Addr().String()
	v, behind := newValve(t, plain)
	j.Switch = behind
	first := j.begin(0)
	j.Switch = plain
	return v, onlyStreams.settle(t, j.join(first))
}

// cancelBehind shuts the valve, has all ranks make a call, and cancels rank 0's once its tensor is in the wanted state.
func (all groups) cancelBehind(t *testing.T, v *valve, ready func(tensor []int64) bool, call func(context.Context, *allreduce.Group, []int64) error) {
	pages, tensor := onOwnPages(t, telltale(0, 4*large))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var calls sync.WaitGroup
	v.shut.Store(true)
	calls.Go(func() { _ = call(ctx, all[0], tensor) })
	for _, g := range all[1:] {
		calls.Go(func() { _ = call(ctx, g, telltale(g.Rank(), len(tensor))) })
	}
	require.Eventually(t, func() bool { return v.holding.Load() > 0 && ready(tensor) }, patience, time.Millisecond)
	cancel()
	calls.Wait()
	require.NoError(t, unix.Mprotect(pages, unix.PROT_NONE))
}

func TestRestOfAResultDoesNotReachACancelledCallsBuffer(t *testing.T) {
	t.Parallel()
	v, all := joinWithValve(t)
	untouched := telltale(0, 4*large)
	all.cancelBehind(t, v, func(tensor []int64) bool { return !slices.Equal(tensor, untouched) },
		func(ctx context.Context, g *allreduce.Group, tensor []int64) error {
			return allreduce.Broadcast(ctx, g, tensor, 1)
		})
	v.shut.Store(false)
	require.Eventually(t, func() bool { return v.holding.Load() == 0 }, patience, tick)
	time.Sleep(10 * tick) // for the rest to arrive
	all.regroup(t, (*allreduce.Group).Shrink).sum(t, large)
}

func TestCancelledCallsBufferIsNotSentAgain(t *testing.T) {
	t.Parallel()
	v, all := joinWithValve(t)
	before := all[0].Stats().Frames
	all.cancelBehind(t, v, func([]int64) bool { return all[0].Stats().Frames > before+1 }, allreduce.Sum[int64])
	v.cut()
	require.Eventually(t, func() bool { return all[0].StreamsLost() > 0 }, patience, tick)
}
