package hop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/wire"
)

const perPacket = time.Microsecond

// bottleneck makes a link carry one packet at a time, each long enough to be timed. It returns when the link will be free, and the count of acknowledgements.
func (l *link) bottleneck(oneWay time.Duration) (freeAt *time.Duration, acks *int) {
	l.width = 2 * rail.ProbeSize
	freeAt, acks = new(time.Duration), new(int)
	l.fate = func(d *wire.Data) []time.Duration {
		if d == nil {
			*acks++
			return []time.Duration{oneWay}
		}
		*freeAt = max(*freeAt, l.now) + perPacket
		return []time.Duration{*freeAt - l.now + oneWay}
	}
	return freeAt, acks
}

func TestAPunctualSenderKeepsItsLinkBusyWithAShortQueue(t *testing.T) {
	const packets, stripe, oneWay = 8000, 8, 30 * time.Microsecond
	l := newLink(t, 0, roomy)
	freeAt, _ := l.bottleneck(oneWay)
	for range 10 {
		l.sender.port.Jitter.Woke(0, 0)
	}
	var longest time.Duration
	for ; l.queued < packets; l.now += perPacket {
		if l.sender.Waiting() < stripe && !l.sender.Outlasts(l.now) {
			l.queue(wire.KindPartial, stripe)
		}
		l.run(0)
		if l.queued > packets/2 {
			longest = max(longest, *freeAt-l.now)
		}
	}
	require.Less(t, longest, 3*ack.Every*perPacket)
	require.Less(t, *freeAt, packets*perPacket*21/20)
	l.finish()
}

func TestASenderThatMayPauseIsLeftToItsWindow(t *testing.T) {
	l := newLink(t, 0, roomy)
	l.bottleneck(perPacket)
	l.queue(wire.KindPartial, 2000)
	l.run(ms)
	require.False(t, l.sender.Outlasts(l.now))
	for range 10 {
		l.sender.port.Jitter.Woke(0, 0)
	}
	require.True(t, l.sender.Outlasts(l.now))
}

func TestShortRunsToARankAreNotEachAcknowledged(t *testing.T) {
	l := newLink(t, 0, 100*datagram)
	l.sender.Downlink = true
	_, acks := l.bottleneck(35 * perPacket)
	l.queue(wire.KindPartial, 1000)
	l.finish()
	for *acks = 0; l.queued < 2600; l.now += perPacket {
		l.queue(wire.KindPartial, 1)
		l.run(0)
	}
	require.InDelta(t, 1600/ack.Every, *acks, 10)
}
