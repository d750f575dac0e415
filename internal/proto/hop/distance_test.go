package hop

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func (l *link) lengthen(oneWay time.Duration) {
	l.fate = func(*wire.Data) []time.Duration { return []time.Duration{oneWay} }
}

func TestPathLongerThanTheTimeoutIsMeasured(t *testing.T) {
	for _, before := range []int{0, 100} {
		l := newLink(t, 0, roomy)
		l.queue(wire.KindPartial, before)
		l.finish()
		l.lengthen(150 * ms)
		var resent uint64
		for range 8 {
			resent = l.sender.port.Resent
			l.queue(wire.KindPartial, 1)
			l.finish()
		}
		require.Equal(t, resent, l.sender.port.Resent)
	}
}

func TestExpectedRoundTripSparesTheFirstFlight(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.lengthen(150 * ms)
	l.sender.Expect(300 * ms)
	l.queue(wire.KindPartial, 100)
	l.finish()
	require.Zero(t, l.sender.port.Resent)
}

func TestSmallBufferDoesNotBoundALongPath(t *testing.T) {
	l := newLink(t, 0, 20*datagram)
	l.lengthen(25 * ms)
	l.queue(wire.KindPartial, 3000)
	l.finish()
	require.Less(t, l.now, 12*50*ms)
}

func TestSwitchShortOfMemoryBoundsALongPathToo(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.lengthen(25 * ms)
	l.receiver.Expect(50 * ms)
	l.receiver.MaxCredit = 100
	l.queue(wire.KindPartial, 3000)
	l.finish()
	require.Greater(t, l.now, 29*50*ms)
}

func TestRangesTellAllThatHasArrived(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		const first, span = wire.Seq(math.MaxUint32 - 100), 300
		in, told := inbound{next: first, end: first}, map[wire.Seq]bool{}
		arrived := map[wire.Seq]bool{}
		for range 1 + random.IntN(8) {
			for range 1 + random.IntN(100) {
				seq := first + wire.Seq(random.IntN(span))
				require.Equal(t, !arrived[seq], in.accept(0, &wire.HopHeader{Seq: seq}, 0))
				arrived[seq] = true
			}
			for in.due == 0 {
				var ack wire.Ack
				in.report(0, &ack)
				require.NoError(t, new(wire.Ack).Parse(ack.Append(nil)))
				for seq := first; seq != ack.Next; seq++ {
					told[seq] = true
				}
				for _, r := range ack.Ranges[:ack.Count] {
					for i := r.Start; i < r.End; i++ {
						told[ack.Next+wire.Seq(i)] = true
					}
				}
			}
			require.Equal(t, arrived, told)
		}
	}
}
