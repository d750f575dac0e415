package paper

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var small = Fabric{Radix: 4, Buffer: 32 << 10, Message: 256 << 10}

const partialHeader = 41 // of a rank's own, in a sum of some MiB

// onWire is the time that so many bytes take to leave.
func onWire(bytes int) time.Duration { return time.Duration(bytes * picosPerByte / 1000) }

func run(t *testing.T, trial Trial) Outcome {
	t.Helper()
	if testing.Short() && trial.Congested {
		t.Skip("one goroutine simulates it all, and would take the race detector minutes")
	}
	o, err := trial.Run()
	require.NoError(t, err)
	return o
}

// arrivals has each pair's first host send so many frames to its second, and returns when each arrived.
func arrivals(t *testing.T, n *network, frames int, pairs ...[2]node) map[node][]time.Duration {
	t.Helper()
	times, left := map[node][]time.Duration{}, frames*len(pairs)
	n.deliver = func(f frame) {
		require.Len(t, times[f.from], int(f.item), "frames of one flow keep their order")
		times[f.from] = append(times[f.from], n.now)
		left--
	}
	for _, pair := range pairs {
		for i := range frames {
			n.send(newFrame(pair[0], pair[1], 1250, 0, i))
		}
	}
	require.True(t, n.run(time.Second, func() bool {
		for from := range n.links {
			for i := range n.links[from] {
				if n.links[from][i].bytes >= n.Buffer+1250 {
					t.Fatalf("a link of node %d is overfull", from)
				}
			}
		}
		return left == 0
	}))
	return times
}

func TestAFrameTakesItsLatencyAndLengthOnEachLink(t *testing.T) {
	times := arrivals(t, newNetwork(small, nil), 2, [2]node{0, 1}, [2]node{2, 15})
	require.Equal(t, []time.Duration{800, 900}, times[0])
	require.Equal(t, []time.Duration{1600, 1700}, times[2])
}

func TestFlowsShareALinkEquallyAndLoseNothing(t *testing.T) {
	times := arrivals(t, newNetwork(small, nil), 500, [2]node{0, 15}, [2]node{4, 15}, [2]node{14, 15})
	// The two flows from other leaves enter the last one by one link, and so take one turn between them.
	require.InEpsilon(t, 100*time.Microsecond, times[14][499], 0.05)
	require.InEpsilon(t, 150*time.Microsecond, times[0][499], 0.02)
	require.InEpsilon(t, 150*time.Microsecond, times[4][499], 0.02)
}

func TestTimersFireInOrder(t *testing.T) {
	n, random := newNetwork(small, nil), Trial{}.random(0)
	var fired []time.Duration
	for range 200 {
		at := time.Duration(random.IntN(1e6))
		n.at(at, func() {
			require.Equal(t, at, n.now)
			fired = append(fired, at)
		})
	}
	n.wait(time.Millisecond)
	require.Len(t, fired, 200)
	require.IsNonDecreasing(t, fired)
}

func TestCrossTrafficDoesNotAllocate(t *testing.T) {
	s := newStage(Trial{Fabric: small, Congested: true})
	s.disturb()
	s.net.wait(5 * time.Millisecond) // for every queue to have been full once
	require.Zero(t, testing.AllocsPerRun(10, func() { s.net.wait(200 * time.Microsecond) }))
}

func TestQuietBaselinesReachTheirBounds(t *testing.T) {
	trial := Trial{Fabric: small, Jobs: 1, Ranks: 8, Bytes: 4 << 20}
	once := onWire(trial.Bytes / payload * modelFrame(payload))
	for a, bound := range map[Algorithm]time.Duration{Ring: once * 2 * 7 / 8, OneTree: once, FourTrees: once} {
		trial.Algorithm = a
		took := run(t, trial).Time
		require.GreaterOrEqual(t, took, bound, a)
		require.InEpsilon(t, bound, took, 0.01, a)
	}
}

func TestPausesAndCrossTrafficCostTime(t *testing.T) {
	quiet := Trial{Fabric: small, Algorithm: OneTree, Jobs: 1, Ranks: 6, Bytes: 4 << 20}
	late, congested := quiet, quiet
	late.Late, congested.Congested = 0.1, true
	base := run(t, quiet).Time
	require.InEpsilon(t, base+4096*lateBy/10, run(t, late).Time, 0.1)
	require.Greater(t, run(t, congested).Time, base*5/4)
}

func TestInputsTellRanksApart(t *testing.T) {
	in := newInputs(64, 8, Trial{}.random(0))
	want := make([]byte, 64)
	for r := 2; r < 7; r++ {
		require.NotEqual(t, in.window(r, 64), in.window(r+1, 64))
		for i := range 16 {
			put(want, i, get(want, i)+get(in.window(r, 64), i))
		}
	}
	require.Equal(t, want, in.sum(2, 5, 64))
}

func TestBraidMergesInTheNetworkAndRepeatsItself(t *testing.T) {
	trial := Trial{Fabric: small, Algorithm: Braid, Jobs: 1, Ranks: 8, Bytes: 4 << 20, Seed: 3}
	o := run(t, trial)
	require.Equal(t, o, run(t, trial))
	require.Positive(t, o.Memory)
	once := onWire(trial.Bytes / payload * (framing + partialHeader + payload))
	require.Greater(t, o.Time, once, "nothing beats the link")
	total := o.Time
	for trial.Seed = 1; trial.Seed < 3; trial.Seed++ {
		total += run(t, trial).Time
	}
	require.Less(t, total/3, once*11/10, "both directions of the hosts' links are kept busy")
}

func TestBraidKeepsItsSpeedUnderCrossTraffic(t *testing.T) {
	braid := Trial{Fabric: small, Algorithm: Braid, Jobs: 1, Ranks: 12, Bytes: 4 << 20, Congested: true}
	braid.Radix = 8
	tree := braid
	tree.Algorithm = OneTree
	require.Greater(t, run(t, braid).Goodput, 1.25*run(t, tree).Goodput)
}

func TestJobsThatFillTheNetworkDoNotCrowdEachOtherOut(t *testing.T) {
	trial := Trial{Fabric: small, Algorithm: Braid, Jobs: 8, Ranks: 8, Bytes: 1 << 20}
	trial.Radix = 8
	require.Greater(t, run(t, trial).Goodput, 60.0)
}

func TestSwitchMemoryFollowsTheWindowAndNotTheTensor(t *testing.T) {
	trial := Trial{Fabric: small, Algorithm: Braid, Jobs: 1, Ranks: 6, Bytes: 16 << 20, Congested: true}
	require.Less(t, run(t, trial).Memory, int64(4<<20))
}
