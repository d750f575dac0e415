package hop

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const roomy = 8 << 20

func TestCleanPathResendsNothingAcrossTheWrap(t *testing.T) {
	l := newLink(t, math.MaxUint32-500, roomy)
	l.queue(wire.KindPartial, 1000)
	l.finish()
	require.Equal(t, Counters{Sent: 1000}, l.sender.port.Counters)
	require.IsIncreasing(t, l.got)
}

func TestEachBlockArrivesOnceOnABadPath(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			l := newLink(t, -wire.Seq(random.IntN(300)), datagram<<random.IntN(10))
			loss, jitter := 0.05+random.Float64()/4, int64(ms)<<random.IntN(6)
			l.fate = func(*wire.Data) (delays []time.Duration) {
				for range 1 + random.IntN(10)/9 {
					if random.Float64() > loss {
						delays = append(delays, time.Duration(1+random.Int64N(jitter)))
					}
				}
				return delays
			}
			l.queue(wire.KindPartial, 200)
			l.run(20 * ms)
			l.queue(wire.KindResult, 100)
			l.finish()
			require.NotZero(t, l.sender.port.Resent)
			require.NotZero(t, l.receiver.port.Duplicates)
		})
	}
}

func TestOnlyWhatIsLostIsResent(t *testing.T) {
	for name, lost := range map[string]map[wire.Block]int{
		"first": {0: 1}, "middle": {50: 1, 52: 1}, "resend too": {50: 3}, "last": {99: 1}, "tail": {96: 1, 97: 1, 98: 1, 99: 2},
	} {
		t.Run(name, func(t *testing.T) {
			l, losses := newLink(t, 0, roomy), 0
			for _, n := range lost {
				losses += n
			}
			l.lose(lost)
			l.queue(wire.KindPartial, 100)
			l.finish()
			require.EqualValues(t, losses, l.sender.port.Resent)
			require.Less(t, l.now, 100*ms)
		})
	}
}

func TestMoreGapsThanAnAckHolds(t *testing.T) {
	for _, times := range []int{1, 3} {
		l, lost := newLink(t, 0, roomy), map[wire.Block]int{}
		for b := wire.Block(800); b < 1000; b += 2 {
			lost[b] = times
		}
		l.lose(lost)
		l.queue(wire.KindPartial, 1000)
		l.finish()
		require.Less(t, l.now, time.Second)
	}
}

func TestOneMissingPacketBoundsTheSpan(t *testing.T) {
	l, lost := newLink(t, math.MaxUint32-2000, roomy), map[wire.Block]int{1000: math.MaxInt}
	l.lose(lost)
	l.queue(wire.KindPartial, ack.MaxSpan+2000)
	l.run(5 * time.Second)
	require.Len(t, l.got, 1000+ack.MaxSpan-1)
	clear(lost)
	l.finish()
}

func TestSlowNeighbourCostsOnlyProbes(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.fate = func(*wire.Data) []time.Duration { return []time.Duration{20 * ms} }
	l.queue(wire.KindPartial, ack.InitialCredit)
	l.finish()
	require.EqualValues(t, 1, l.sender.port.Resent)
}

func TestSilentNeighbourStallsAndRecovers(t *testing.T) {
	l, lost := newLink(t, 0, roomy), map[wire.Block]int{0: math.MaxInt}
	l.lose(lost)
	l.queue(wire.KindPartial, 1)
	l.run(time.Second)
	require.False(t, l.sender.Stalled())
	l.run(time.Second)
	require.True(t, l.sender.Stalled())
	clear(lost)
	l.finish()
	require.False(t, l.sender.Stalled())
}

func TestSenderKeepsWithinCredit(t *testing.T) {
	for _, credit := range []int{1, 3, 20} {
		l, most := newLink(t, 0, credit*datagram), 0
		near := []time.Duration{ms / 10}
		l.fate = func(d *wire.Data) []time.Duration {
			if d != nil && d.Block >= ack.InitialCredit {
				most = max(most, int(d.Block)+1-len(l.got))
			}
			return near
		}
		l.queue(wire.KindPartial, 300)
		l.finish()
		require.Equal(t, credit, most)
		require.Less(t, l.now, 300*ms, "no packet waits for a delayed acknowledgement")
	}
}

func TestResultsGoFirst(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.queue(wire.KindPartial, 2)
	l.queue(wire.KindResult, 2)
	l.finish()
	require.Equal(t, []wire.Block{2, 3, 0, 1}, l.got)
}

func TestHopWithoutAPathWaits(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.sender.Path = packet.Path{}
	l.queue(wire.KindPartial, 3)
	l.run(time.Second)
	require.Equal(t, 3, l.sender.Waiting())
	l.sender.Path = somewhere
	l.finish()
}

func TestPacketsOfOtherSessionsChangeNothing(t *testing.T) {
	l := newLink(t, 1<<20, roomy)
	l.queue(wire.KindPartial, 4)
	l.run(0)
	for _, seq := range []wire.Seq{0, 1<<20 + ack.MaxSpan, 1<<20 + 1<<31} {
		require.False(t, l.receiver.Accept(0, &wire.HopHeader{Seq: seq}))
		require.False(t, l.sender.Acknowledged(0, &wire.Ack{Next: seq}))
	}
	unsent := wire.Ack{Next: 1 << 20, Count: 1}
	unsent.Ranges[0].Start, unsent.Ranges[0].End = 1, 5
	require.False(t, l.sender.Acknowledged(0, &unsent))
	require.Equal(t, 4, l.pool.Held())
	l.finish()
}

func TestCloseLetsGoOfEverything(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.lose(map[wire.Block]int{2: 100})
	l.queue(wire.KindPartial, 100)
	l.run(3 * ms)
	l.sender.Close()
	require.Zero(t, l.pool.Held())
	require.Equal(t, packet.Never, l.sender.port.Deadline())
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	l, n := newLink(t, 0, 64*datagram), 0
	lossy := func(from packet.Path, b []byte) {
		n++
		if n%50 != 0 {
			l.arrive(from, b)
		}
	}
	require.Zero(t, testing.AllocsPerRun(10, func() {
		l.got = l.got[:0]
		for l.queue(wire.KindPartial, 2000); l.pool.Held() > 0; l.now += ms {
			for _, p := range [...]*Port{l.sender.port, l.receiver.port} {
				p.Expire(l.now)
				p.Transmit(l.now)
				p.out.Drain(lossy)
			}
		}
	}))
	require.Len(t, l.got, 2000)
}
