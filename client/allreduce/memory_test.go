package allreduce_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/switchd/server"
)

// The tests that measure the whole process are not parallel, and so run while all that are wait.

func TestNothingLeaks(t *testing.T) {
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	freeAddress(t) // the runtime's own descriptors come with the first socket
	before, running := descriptors(), goleak.IgnoreCurrent()
	for _, m := range []meeting{viaSwitch, viaRendezvous, locally, inMemory} {
		t.Run(m.name, func(t *testing.T) {
			j := newJob(t, 3)
			m.arrange(j)
			j.Timeout = 20 * time.Millisecond
			allRefused(t, "gave up", j.begin(0))
			j.Timeout = patience
			all := j.join().regroup(t, (*allreduce.Group).Grow)
			all.sum(t, 1000)
			all[1].Abort(nil)
		})
	}
	goleak.VerifyNone(t, running)
	require.Equal(t, before, descriptors())
}

func TestAllocationDoesNotFollowTheTensor(t *testing.T) {
	if poll.Portable {
		t.Skip("the portable datapath allocates for each datagram")
	}
	if testing.Short() {
		t.Skip("under the race detector a sum takes so long that the control packets of timers are counted")
	}
	const tensor = 32 << 20 // some 3,700 datagrams from each rank
	for _, m := range []meeting{viaSwitch, locally, inMemory} {
		t.Run(m.name, func(t *testing.T) {
			j := newJob(t, 2)
			m.arrange(j)
			if j.Switch != "" {
				j.Transport = "switch" // else a switch that is short of CPU is probed twice a window, and control packets allocate
			}
			all, bufs := j.join(), [2][]uint8{make([]uint8, tensor), make([]uint8, tensor)}
			// Pools grow until they have met the widest window, so the quietest round is the steady state.
			objects, size := uint64(math.MaxUint64), uint64(math.MaxUint64)
			for round := 0; round < 20 && (objects > 300 || size > tensor/100); round++ {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				all.must(t, func(g *allreduce.Group) error { return allreduce.Sum(t.Context(), g, bufs[g.Rank()]) })
				runtime.ReadMemStats(&after)
				objects, size = min(objects, after.Mallocs-before.Mallocs), min(size, after.TotalAlloc-before.TotalAlloc)
			}
			require.LessOrEqual(t, objects, uint64(300))
			require.LessOrEqual(t, size, uint64(tensor/100))
		})
	}
}

// Each rank overwrites its buffers as soon as its call returns. A late read spoils a peer's sum, a late write
// shows in the buffer, and the race detector sees either.
func TestBuffersAreLeftAloneAfterReturn(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		all := j.join()
		for _, limit := range []time.Duration{patience, 0, 200 * time.Microsecond, time.Millisecond, 4 * time.Millisecond, patience} {
			bufs := make([][]int64, 2*len(all))
			all.must(t, func(g *allreduce.Group) error {
				dst, src := make([]int64, 200_000), telltale(g.Rank(), 200_000)
				bufs[2*g.Rank()], bufs[2*g.Rank()+1] = dst, src
				return sumAndClear(t.Context(), g, dst, src, limit)
			})
			all = all.regroup(t, (*allreduce.Group).Shrink)
			all.sum(t, 10_000)
			for _, buf := range bufs {
				require.False(t, slices.ContainsFunc(buf, func(v int64) bool { return v != 0 }), "written after a call limited to %v", limit)
			}
		}
	})
}

func sumAndClear(ctx context.Context, g *allreduce.Group, dst, src []int64, limit time.Duration) error {
	if g.Rank() != 1 {
		limit = patience
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer clear(dst)
	defer clear(src)
	err := allreduce.Do(ctx, g, allreduce.OpSum, dst, src)
	if aborted := (*allreduce.AbortError)(nil); errors.As(err, &aborted) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return errors.Join(err, checkTelltale(dst, g.Size()))
}

func TestCountAboveTwoBillion(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	if testing.Short() || math.MaxInt == math.MaxInt32 || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it takes over 4 GiB, and several times that under the race detector")
	}
	var machine syscall.Sysinfo_t
	require.NoError(t, syscall.Sysinfo(&machine))
	if float64(machine.Totalram)*float64(machine.Unit) < 7<<30 {
		t.Skip("it takes over 4 GiB, which this machine cannot spare")
	}
	defer debug.FreeOSMemory()
	const period = 251 * 4096
	count := min(1<<31+12_345, math.MaxInt)
	j := newJob(t, 2)
	j.through(server.Config{})
	j.join().must(t, func(g *allreduce.Group) error {
		own := generate(period, number[uint8], func(i int) float64 { return float64(i % 251 * (g.Rank() + 1) % 256) })
		want := generate(period, number[uint8], func(i int) float64 { return float64(i % 251 * 3 % 256) })
		buf := make([]uint8, count)
		for chunk := range slices.Chunk(buf, period) {
			copy(chunk, own)
		}
		err := allreduce.Sum(t.Context(), g, buf)
		for at := 0; err == nil && at < count; at += period {
			if n := min(period, count-at); !bytes.Equal(buf[at:at+n], want[:n]) {
				err = fmt.Errorf("wrong sum after element %d", at)
			}
		}
		return err
	})
}
