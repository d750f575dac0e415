package steer

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	runBytes = 62_000
	gigabyte = 1e9
)

var fourRoutes = []Route{{}, {Streamed: true}, {Direct: true}, {Streamed: true, Direct: true}}

// A workload is a Chooser's job: operations of one size, which follow its proposals some operations later.
type workload struct {
	*Chooser
	sight   Sight
	bytes   int
	rate    func(Route) float64
	planned []Way
}

func newWorkload(transports Transports, ranks int, switched bool, lag int) *workload {
	first := transports.FirstWay(switched)
	w := &workload{Chooser: NewChooser(transports, ranks, runBytes, first), sight: Sight{Switches: int(flag(switched))}, bytes: 16 << 20}
	for range 1 + lag {
		w.planned = append(w.planned, first)
	}
	return w
}

// favour makes one route twice as quick as the others.
func (w *workload) favour(quickest Route, rate float64) {
	w.rate = func(r Route) float64 {
		if r == quickest {
			return rate
		}
		return rate / 2
	}
}

// run returns the share of some gigabytes that each Way has carried.
func (w *workload) run(gigabytes int) map[Way]float64 { return w.operate(gigabytes << 30 / w.bytes) }

// operate does so for n operations.
func (w *workload) operate(n int) map[Way]float64 {
	shares := map[Way]float64{}
	for range n {
		way := w.planned[0]
		w.Begin(way, w.bytes)
		w.planned = append(w.planned[1:], w.Propose(w.sight))
		w.End(way, w.bytes, time.Duration(float64(w.bytes)/w.rate(way.Route)*float64(time.Second)), w.sight)
		shares[way] += 1 / float64(n)
	}
	return shares
}

// settled lets the Chooser learn, and returns the Way that then carries most, and its share.
func (w *workload) settled() (most Way, share float64) {
	w.run(40)
	for way, own := range w.run(40) {
		if own > share {
			most, share = way, own
		}
	}
	return most, share
}

func TestChooserFindsTheQuickestRouteAndKeepsToIt(t *testing.T) {
	if testing.Short() {
		t.Skip("one goroutine simulates it all")
	}
	for _, bytes := range []int{1 << 20, 16 << 20, 128 << 20} {
		for lag := range 3 {
			for _, quickest := range fourRoutes {
				w := newWorkload(AllTransports, 4, true, lag)
				w.bytes = bytes
				w.rate = func(r Route) float64 { // the carrier and the path each count by themselves
					return gigabyte * (1 + 0.4*float64(flag(r.Streamed == quickest.Streamed))) * (1 + 0.4*float64(flag(r.Direct == quickest.Direct)))
				}
				way, share := w.settled()
				name := fmt.Sprintf("%v, for %d MiB and a lag of %d", quickest, bytes>>20, lag)
				require.Equal(t, Way{Size: MaxSize, Route: quickest}, way, name)
				require.Greater(t, share, 0.8, name)
			}
		}
	}
}

func TestChooserFollowsAChangeOfTheNetwork(t *testing.T) {
	w := newWorkload(AllTransports, 4, true, 1)
	for _, quickest := range []Route{{Streamed: true}, {}, {Direct: true}, {Streamed: true, Direct: true}, {Streamed: true}} {
		w.favour(quickest, gigabyte)
		way, _ := w.settled()
		require.Equal(t, quickest, way.Route)
	}
}

// Each of two rails has a switch. All routes gain or lose alike with a rail, so the quickest stays the same.
func TestATrialIsNotSetAgainstAReadingWithOtherSwitches(t *testing.T) {
	for _, switches := range [][2]int{{1, 2}, {2, 1}} {
		for lag := range 3 {
			for before := range 120 {
				w := newWorkload(AllTransports, 4, true, lag)
				w.rate = func(r Route) float64 {
					return gigabyte * float64(w.sight.Switches) / (1 + 0.5*float64(flag(r.Direct)))
				}
				w.sight.Switches = switches[0]
				w.operate(before)
				w.sight.Switches = switches[1]
				direct := 0.0
				for way, share := range w.operate(40) {
					direct += share * float64(flag(way.Direct))
				}
				require.Less(t, direct, 0.25, "from %d switches to %d after %d operations, with a lag of %d", switches[0], switches[1], before, lag)
			}
		}
	}
}

func TestChooserProposesOnlyWhatTheTransportsAllow(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for transports := Transports(1); transports <= AllTransports; transports++ {
		w := newWorkload(transports, 4, true, 1)
		w.sight.Behind, w.rate = true, func(Route) float64 { return gigabyte * (1 + r.Float64()) }
		tried := Transports(0)
		for way := range w.run(20) {
			require.True(t, transports.allow(way.Route), "%04b: %v", transports, way)
			same, ok := wayOf(way.Proposal())
			require.True(t, ok && same == way)
			tried |= 1 << (2*flag(way.Direct) + flag(way.Streamed))
		}
		require.Equal(t, transports, tried)
	}
}

func TestChooserLeavesASlowLinkAlone(t *testing.T) {
	for _, transports := range []Transports{0, AllTransports} {
		w := newWorkload(transports, 4, true, 1)
		w.favour(Route{Streamed: true}, 10e6)
		shares := w.run(1)
		require.Len(t, shares, 1)
		require.Contains(t, shares, transports.FirstWay(true))
	}
}

func TestFramesTakeAboutAsLongAtEveryRate(t *testing.T) {
	w := newWorkload(SwitchTCP, 4, true, 1)
	for _, rate := range []float64{20e6, 200e6, 100e6, 30e6, 60e6, 250e6, 15e6} {
		w.favour(Route{Streamed: true}, rate)
		way, share := w.settled()
		require.InDelta(t, 1, share, 1e-6)
		took := float64(int(runBytes)<<way.Size>>RunSize) / rate
		require.InDelta(t, 1.4, took/frameTime.Seconds(), 1, "at %v bytes a second", rate)
	}
}

func TestChooserReturnsToDatagramsWhenTheLinksSlowDown(t *testing.T) {
	for _, switchStays := range []bool{true, false} {
		for _, quickest := range fourRoutes {
			w := newWorkload(AllTransports, 4, true, 1)
			for _, earlier := range []Route{{Streamed: true, Direct: true}, {Direct: true}, {}, quickest} {
				w.favour(earlier, gigabyte)
				w.settled()
			}
			w.sight.Switches = int(flag(switchStays))
			w.favour(quickest, 10e6)
			way, share := w.settled()
			require.Equal(t, w.transports.FirstWay(switchStays), way, "after %v; the switch stays: %v", quickest, switchStays)
			require.InDelta(t, 1, share, 1e-6)
		}
	}
}

func TestChooserTriesNoSwitchThatIsNotThereAndOneThatComes(t *testing.T) {
	w := newWorkload(AllTransports, 4, false, 1)
	w.favour(Route{Streamed: true}, gigabyte)
	w.run(1)
	for way := range w.run(20) {
		require.True(t, way.Direct)
	}
	w.sight.Switches = 1
	way, _ := w.settled()
	require.Equal(t, Route{Streamed: true}, way.Route)
}

func TestChooserSpillsOnlyRoundSwitchesThatAreBehind(t *testing.T) {
	spilling := Route{Streamed: true, Spills: true}
	for _, test := range []struct {
		ranks        int
		behind, want bool
	}{{4, true, true}, {4, false, false}, {2, true, false}} {
		w := newWorkload(AllTransports, test.ranks, true, 1)
		w.sight.Behind = test.behind
		w.favour(spilling, gigabyte)
		way, _ := w.settled()
		require.Equal(t, test.want, way.Route == spilling, "%+v", test)
	}
}

func TestLateRanksDoNotUnseatTheQuickestRoute(t *testing.T) {
	w, r := newWorkload(AllTransports, 4, true, 1), rand.New(rand.NewPCG(2, 2))
	w.favour(Route{Streamed: true}, gigabyte)
	punctual := w.rate
	w.rate = func(route Route) float64 {
		if r.IntN(10) == 0 {
			return punctual(route) / 100
		}
		return punctual(route)
	}
	way, share := w.settled()
	require.Equal(t, Way{Size: MaxSize, Route: Route{Streamed: true}}, way)
	require.Greater(t, share, 0.8)
}

func TestAColdStartDoesNotCostTheQuickestRouteItsPlace(t *testing.T) {
	first, direct := Route{Streamed: true}, Route{Streamed: true, Direct: true}
	for _, quickest := range []Route{first, direct} {
		for seed := range uint64(30) {
			w, r := newWorkload(AllTransports, 4, true, int(seed%3)), rand.New(rand.NewPCG(seed, 3))
			uses := map[Route]int{}
			w.rate = func(route Route) float64 {
				rate := gigabyte * (0.95 + 0.1*r.Float64())
				if route != quickest {
					rate *= 0.8
				}
				uses[route]++
				if uses[route] == 1 || route == first && uses[route] == 2 { // the first frames of all also fill the pools
					rate *= 0.6
				}
				return rate
			}
			require.Greater(t, w.run(1)[Way{Size: MaxSize, Route: quickest}], 0.6, "%v, with seed %d", quickest, seed)
		}
	}
}
