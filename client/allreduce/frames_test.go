package allreduce_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/switchd/server"
)

// large is a count of int64s that takes a Way, and has a short last frame.
const large = 50_003

// A framing is one of the ways in which frames travel.
type framing struct {
	name, transport string
	route           steer.Route
	// imposed says that the transports leave a choice. That goes by speed, and on a loaded machine would be no frames.
	imposed bool
}

var (
	onlyStreams      = framing{"stream", "stream", steer.Route{Streamed: true}, false}
	onlyTCP          = framing{"tcp", "tcp", steer.Route{Streamed: true, Direct: true}, false}
	switchedStreams  = framing{"streams through a switch", "^shm", steer.Route{Streamed: true}, true}
	directStreams    = framing{"direct streams", "^shm", steer.Route{Streamed: true, Direct: true}, true}
	switchedSegments = framing{"segments through a switch", "^shm", steer.Route{}, true}
	directSegments   = framing{"direct segments", "^shm", steer.Route{Direct: true}, true}

	allFramings = []framing{onlyStreams, onlyTCP, switchedStreams, directStreams, switchedSegments, directSegments}
)

func forFramings(t *testing.T, size int, test func(*testing.T, *job, framing), framings ...framing) {
	t.Parallel()
	for _, f := range framings {
		t.Run(f.name, func(t *testing.T) {
			if testing.Short() && !f.route.Streamed {
				t.Skip("segments add no goroutine to those of blocks")
			}
			t.Parallel()
			test(t, newJob(t, size), f)
		})
	}
}

// join returns the ranks of a job that has a switch, once all send frames in this way.
func (f framing) join(j *job) groups {
	j.t.Helper()
	j.Transport, j.Interfaces = f.transport, "lo"
	return f.settle(j.t, j.join())
}

func (f framing) settle(t *testing.T, all groups) groups {
	t.Helper()
	if f.imposed {
		all = all.steeredBy(t, func() steer.Way { return steer.Way{Size: steer.MaxSize, Route: f.route} })
	}
	all.awaitFrames(t, f.route)
	return all
}

func (all groups) steeredBy(t *testing.T, propose func() steer.Way) groups {
	t.Helper()
	all[0].ChooseWaysBy(propose)
	return all.regroup(t, (*allreduce.Group).Grow)
}

// until repeats a step until it reports true.
func until(t *testing.T, what string, step func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !step(); {
		require.True(t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// framesOf counts a rank's frames on streams, or in segments.
func framesOf(g *allreduce.Group, streamed bool) uint64 {
	stats := g.Stats()
	if streamed {
		return stats.Streamed
	}
	return stats.Frames - stats.Streamed
}

// framed runs f, and returns how many ranks have sent frames by a route meanwhile.
func (all groups) framed(route steer.Route, f func()) (ranks int) {
	before := make([]uint64, len(all))
	for i, g := range all {
		before[i] = framesOf(g, route.Streamed)
	}
	f()
	for i, g := range all {
		if way := g.Stats().Way; framesOf(g, route.Streamed) > before[i] && way.Switched != route.Direct && way.Streamed == route.Streamed {
			ranks++
		}
	}
	return ranks
}

// awaitFrames sums until a proposal has taken effect, and the streams are connected.
func (all groups) awaitFrames(t *testing.T, route steer.Route) {
	t.Helper()
	until(t, "all ranks send frames as "+route.String(), func() bool { return all.framed(route, func() { all.sum(t, large) }) == len(all) })
}

// inFrames has all ranks call f, with at least one frame. A loaded machine may cost a stream, so it may take several tries.
func (all groups) inFrames(t *testing.T, route steer.Route, f func(*allreduce.Group) error) {
	t.Helper()
	until(t, "frames go as "+route.String(), func() bool { return all.framed(route, func() { all.must(t, f) }) > 0 })
}

func (all groups) everyCollectiveInFrames(t *testing.T, route steer.Route) {
	t.Helper()
	all.inFrames(t, route, func(g *allreduce.Group) error {
		const count = 40_001
		ctx, root := t.Context(), g.Size()-1
		copied, parts := telltale(g.Rank(), count), telltale(g.Rank(), g.Size()*count)
		own := parts[g.Rank()*count:][:count]
		return errors.Join(everyCollective(ctx, g, count, root), everyUnevenCollective(ctx, g, count, root),
			allreduce.Broadcast(ctx, g, copied, root), same("Broadcast", copied, telltale(root, count)),
			allreduce.ReduceScatter(ctx, g, allreduce.OpSum, own, parts), allreduce.AllGather(ctx, g, parts, own), checkTelltale(parts, g.Size()))
	})
}

func (all groups) merged() (blocks uint64) {
	for _, g := range all {
		stats := g.Stats()
		blocks += stats.Contributions - stats.Partials
	}
	return blocks
}

func (all groups) awaitMerging(t *testing.T, route steer.Route) {
	t.Helper()
	until(t, "a switch merges frames", func() bool {
		before := all.merged()
		return all.framed(route, func() { all.sum(t, large) }) == len(all) && all.merged() > before
	})
}

func TestEveryCollectiveInFrames(t *testing.T) {
	forFramings(t, 4, func(t *testing.T, j *job, f framing) {
		j.through(server.Config{})
		all := f.join(j)
		all.everyCollectiveInFrames(t, f.route)
		if !f.route.Direct {
			all.awaitMerging(t, f.route)
		}
	}, allFramings...)
}

func TestEncryptedFrames(t *testing.T) {
	forFramings(t, 3, func(t *testing.T, j *job, f framing) {
		j.KeyFile, j.Encrypt = keyFile(t, "a key for sealed frames"), true
		j.through(server.Config{KeyFile: j.KeyFile, Encrypt: true})
		f.join(j).everyCollectiveInFrames(t, f.route)
	}, onlyStreams, onlyTCP, switchedSegments)
}

// It takes three recipients for a switch to splice, so the other tests of four ranks do.
func TestFramesWithoutSplice(t *testing.T) {
	forFramings(t, 4, func(t *testing.T, j *job, f framing) {
		j.through(server.Config{Disable: "splice"})
		f.join(j).everyCollectiveInFrames(t, f.route)
	}, onlyStreams)
}

func TestFramesOnEveryShardAndLink(t *testing.T) {
	forFramings(t, 4, func(t *testing.T, j *job, f framing) {
		near := newJob(t, 1).through(server.Config{Shards: 2, Spread: true})
		far := newJob(t, 1).through(server.Config{Shards: 2, Spread: true, Peers: []string{near.Addr().String()}})
		j.Transport, j.Switch = f.transport, near.Addr().String()
		begun := []func() (*allreduce.Group, error){j.begin(0), j.begin(1)}
		j.Switch = far.Addr().String()
		all := f.settle(t, j.join(begun...))
		all.awaitMerging(t, f.route)
		all.everyCollectiveInFrames(t, f.route)
	}, switchedStreams)
}

func TestTenantsFramesStayApart(t *testing.T) {
	t.Parallel()
	l := newLandlord(t, "red", "blue")
	s := newJob(t, 1).through(l.Config)
	red, blue := onlyStreams.join(l.job("red", 4, s)), switchedStreams.join(l.job("blue", 3, s))
	both := slices.Concat(red, blue)
	both.awaitFrames(t, onlyStreams.route)

	require.NoError(t, os.Remove(l.path("blue")))
	require.NoError(t, s.ReloadTenants())
	both.sum(t, large)
	blue.awaitSwitches(t, 0)
	red.awaitMerging(t, onlyStreams.route)
}

func TestFramesInLanes(t *testing.T) {
	t.Parallel()
	for name, rate := range map[string]string{"stated rate": "rate 10gbit\n", "measured rate": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bulk, urgent, file := newJob(t, 3), newJob(t, 3), filepath.Join(t.TempDir(), "policy")
			require.NoError(t, os.WriteFile(file, []byte("version 1\nrule job="+urgent.Job+" level=2\n"+rate), 0o600))
			bulk.through(server.Config{QoSFile: file})
			urgent.Switch = bulk.Switch
			low, high := switchedStreams.join(bulk), onlyStreams.join(urgent)
			require.Equal(t, [2]int{0, 2}, [2]int{low[0].Service().Level, high[0].Service().Level})
			slices.Concat(low, high).awaitFrames(t, onlyStreams.route)
			high.awaitMerging(t, onlyStreams.route)
		})
	}
}

func TestReproducibleSumsAreTheSameInFrames(t *testing.T) {
	t.Parallel()
	const size, count = 3, 70_001
	var values [size][]float64
	for rank := range values {
		r := rand.New(rand.NewPCG(uint64(rank), 0))
		values[rank] = generate(count, number[float64], func(int) float64 { return math.Ldexp(r.NormFloat64(), r.IntN(40)) })
	}
	type sums struct {
		doubles []float64
		singles []float32
		halves  []allreduce.BFloat16
	}
	sum := func(t *testing.T, g *allreduce.Group) (sums, error) {
		own := func(i int) float64 { return values[g.Rank()][i] }
		half := func(v float64) allreduce.BFloat16 { return allreduce.NewBFloat16(float32(v)) }
		s := sums{generate(count, number[float64], own), generate(count, number[float32], own), generate(count, half, own)}
		return s, errors.Join(allreduce.Sum(t.Context(), g, s.doubles), allreduce.Sum(t.Context(), g, s.singles), allreduce.Avg(t.Context(), g, s.halves))
	}
	reproducible := func(t *testing.T) *job {
		j := newJob(t, size)
		j.Reproducible = true
		j.through(server.Config{})
		return j
	}

	var want [size]sums
	plain := reproducible(t).join().steeredBy(t, func() steer.Way { return steer.Way{} })
	plain.must(t, func(g *allreduce.Group) (err error) {
		want[g.Rank()], err = sum(t, g)
		return err
	})
	require.Zero(t, plain[0].Stats().Frames)
	for _, f := range []framing{onlyStreams, onlyTCP, switchedSegments} {
		t.Run(f.name, func(t *testing.T) {
			f.join(reproducible(t)).inFrames(t, f.route, func(g *allreduce.Group) error {
				got, err := sum(t, g)
				return errors.Join(err, same("float64", got.doubles, want[0].doubles), same("float32", got.singles, want[0].singles),
					same("BFloat16", got.halves, want[0].halves))
			})
		})
	}
}

func TestGroupsSendFramesAtOnce(t *testing.T) {
	t.Parallel()
	for _, disable := range []string{"", "mux"} {
		t.Run("disable="+disable, func(t *testing.T) {
			forFramings(t, 3, func(t *testing.T, j *job, f framing) {
				j.Disable = disable
				j.through(server.Config{})
				parents, children := f.join(j), make(groups, j.WorldSize)
				parents.must(t, func(parent *allreduce.Group) error {
					g, err := parent.Split(t.Context(), 0, -parent.Rank())
					if err == nil {
						children[parent.Rank()] = g
						t.Cleanup(func() { _ = g.Close() })
					}
					return err
				})
				require.Equal(t, disable == "", parents[0].SharesEndpointWith(children[0]))
				slices.Concat(parents, children).awaitFrames(t, f.route)
				parents.must(t, (*allreduce.Group).Close)
				children.awaitFrames(t, f.route)
			}, onlyStreams, onlyTCP)
		})
	}
}

func TestWaysChangeAmongOperationsInFlight(t *testing.T) {
	t.Parallel()
	j, r := newJob(t, 4), rand.New(rand.NewPCG(1, 2))
	j.through(server.Config{})
	all := j.join().steeredBy(t, func() steer.Way {
		size := uint8(r.IntN(steer.MaxSize + 1))
		return steer.Way{Size: size, Route: steer.Route{Streamed: size > 0 && r.IntN(2) == 0, Direct: r.IntN(2) == 0, Spills: r.IntN(2) == 0}}
	})
	until(t, "frames have gone on streams and in segments", func() bool {
		all.must(t, func(g *allreduce.Group) error { return overlappedSums(t, g, 16, func(*allreduce.Request) {}) })
		return framesOf(all[1], true) > 0 && framesOf(all[1], false) > 0
	})
}

// overlappedSums has so many in flight at once, and checks those that succeed.
func overlappedSums(t *testing.T, g *allreduce.Group, n int, beforeLast func(first *allreduce.Request)) (err error) {
	sums, requests := make([][]int64, n), make([]*allreduce.Request, n)
	for i := range sums {
		sums[i] = telltale(g.Rank(), large+i)
	}
	for i, sum := range sums {
		if i == n-1 {
			beforeLast(requests[0])
		}
		requests[i] = allreduce.Start(t.Context(), g, allreduce.OpSum, sum, sum)
	}
	for i, r := range requests {
		if failure := r.Wait(); failure != nil {
			err = failure
		} else if wrong := checkTelltale(sums[i], g.Size()); wrong != nil {
			t.Error(wrong)
		}
	}
	return err
}

// Whatever this machine's speed makes of it, all ranks take the same way, and the sums are right.
func TestRanksFollowTheMeasuredWay(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector leaves no speed at which there is a choice")
	}
	t.Parallel()
	j := newJob(t, 3)
	j.through(server.Config{})
	all := j.join()
	for range 8 {
		all.sum(t, 4<<20/8)
		first := all[0].Stats().Way
		for _, g := range all[1:] {
			way := g.Stats().Way
			way.Switched = first.Switched // that is each rank's own view
			require.Equal(t, first, way)
		}
	}
}

func TestWayIsInStatsAndInTheLog(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.Transport = "stream,tcp"
	s, all := j.through(server.Config{}), j.join()
	all.awaitSwitches(t, 1)
	const message = `level=INFO msg="the way of large operations"`
	all.sum(t, 1000)
	require.NotContains(t, j.log.String(), message)
	require.Zero(t, all[1].Stats().Frames)

	for i, switched := range []bool{true, false} {
		all.sum(t, large)
		all.sum(t, large)
		way := all[1].Stats().Way
		require.Equal(t, [2]bool{switched, true}, [2]bool{way.Switched, way.Streamed})
		require.Greater(t, way.FrameBytes, all[1].Stats().Datagram)
		require.Contains(t, j.log.String(), fmt.Sprintf("%s job=%s switched=%t streamed=true frame=%d\n", message, j.Job, switched, way.FrameBytes))
		require.Equal(t, i+1, strings.Count(j.log.String(), message))

		require.NoError(t, s.Close())
		all.awaitSwitches(t, 0)
	}
}
