package hop

import (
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
