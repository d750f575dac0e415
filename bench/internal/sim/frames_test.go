package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/steer"
)

// These tests aim at one hazard of frames each, so that mutants_test.go need not wait for a lucky seed.

// streaming is a calm job of which every operation goes on streams.
func streaming(ranks int) Scenario {
	s := calm(ranks)
	s.Operations, s.Memory, s.Messages, s.Geometry.Large = 8, 1<<20, true, 1
	s.Ways = &Ways{Transports: steer.SwitchTCP | steer.DirectTCP, Stretch: 4, Streams: 2, Buffer: 1 << 20}
	return s
}

// playSeeds runs a scenario under some seeds, in turn without a switch and with one, and adds up what happened.
func playSeeds(t *testing.T, s Scenario, seeds uint64) Counts {
	total := Counts{}
	for s.Seed = range seeds {
		s.Switches = int(s.Seed % 2)
		counts, err := Run(s, nil)
		require.NoError(t, err, "seed %d", s.Seed)
		total.add(counts)
	}
	return total
}

func TestResultsAreReadInPlace(t *testing.T) {
	counts := playSeeds(t, streaming(3), 2)
	require.Positive(t, counts["result read in place"])
	require.Zero(t, counts["stream lost by a switch"]+counts["packet repaired end to end"]+counts[malformed])
}

func TestStreamsMayEndAtAnyByte(t *testing.T) {
	s := streaming(3)
	s.InFlight, s.Think = 2, 300*time.Millisecond // long enough to dial again
	s.Ways.Mishaps, s.Ways.MishapWithin = 1, 4000
	counts := playSeeds(t, s, 24)
	for _, m := range mishaps {
		require.Positive(t, counts[string(m)], m)
	}
	require.Zero(t, counts[malformed], "a frame that comes twice is no fault of its sender's")
}

func TestAnyWaysGiveTheRightResults(t *testing.T) {
	s := streaming(4)
	s.InFlight, s.Think, s.Weather.Reorder = 5, time.Millisecond, 0.5
	s.Ways.ChangeOneIn = 1
	counts := playSeeds(t, s, 6)
	require.Positive(t, counts["frame sent on a stream by a rank"])
	require.Positive(t, counts["frame sent in segments by a rank"])
	require.Zero(t, counts[malformed])
}

func TestCallMayFailWhileStreamsUseItsTensor(t *testing.T) {
	s := streaming(3)
	s.OnlyAllReduce, s.Messages = true, false
	s.Ways.Buffer = 150 // so that a frame takes several round trips
	for delay := range time.Duration(8) {
		s.Faults = []Fault{{Kind: RankAbort, Ranks: []int{1}, After: 6, Delay: delay * 3 * latency}}
		require.Positive(t, playSeeds(t, s, 2)["error: aborted"])
	}
}

func TestChooserTriesRoutesOnAFastNetwork(t *testing.T) {
	if testing.Short() {
		t.Skip("one goroutine simulates it all")
	}
	s := streaming(2)
	s.Geometry, s.MTUs, s.Buffer, s.Weather.Latency = collective.Geometry{}, []int{8972}, 8<<20, 20*time.Microsecond
	s.OnlySmallSums, s.Operations, s.Long = true, chooserCalls, &LongCall{Further: chooserCalls, Bytes: chooserSample}
	s.Ways.Transports, s.Ways.Stretch = steer.AllTransports, 1
	counts := playSeeds(t, s, 1)
	require.Positive(t, counts["frame sent on a stream by a rank"])
	require.Positive(t, counts["frame sent in segments by a rank"])
}

func TestSendsFindTheirOwnWayOnAFastNetwork(t *testing.T) {
	if testing.Short() {
		t.Skip("one goroutine simulates it all")
	}
	s := streaming(2)
	s.Geometry, s.MTUs, s.Buffer, s.Weather.Latency = collective.Geometry{}, []int{8972}, 8<<20, 20*time.Microsecond
	s.OnlySmallSums, s.Operations = true, 2*chooserCalls
	s.Ways.Transports, s.Ways.Stretch, s.Ways.LongSends = steer.AllTransports, 1, s.Operations
	counts := playSeeds(t, s, 1)
	require.Positive(t, counts["frame sent on a stream by a rank"])
	require.Positive(t, counts["frame sent in segments by a rank"])
	require.Positive(t, counts["result read in place"], "of the Recvs, since no sum is large")
}

func TestMessageMayFailWhileStreamsUseItsBuffer(t *testing.T) {
	s := streaming(2)
	s.Geometry, s.MTUs = collective.Geometry{}, []int{8972}
	s.OnlySmallSums, s.Operations, s.Think = true, 40, latency
	s.Ways.Stretch, s.Ways.LongSends, s.Ways.Buffer = 1, 1, 5000 // so that a frame takes several round trips
	s.Faults = []Fault{{Kind: RankAbort, Ranks: []int{1}, After: 30}}
	require.Positive(t, playSeeds(t, s, 2)["error: aborted"])
}

// A connection that takes all that it is given holds no sender back, and acknowledgements take their time.
func TestLongTransfersDoNotPileUpOnAStream(t *testing.T) {
	s := streaming(2)
	s.Ways.Stretch, s.Operations, s.InFlight = 1000, 12, 1
	s.Geometry.Stripe, s.Geometry.Window = 1, 24
	require.Positive(t, playSeeds(t, s, 1)["checked: Send"])
}
