package recovery

import (
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/meter"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

var first = wire.Seq(math.MaxUint32 - 1)

// sending returns a Sender that has sent so many packets at time 0.
func sending(pool *packet.Pool, packets int) *Sender {
	s := NewSender(rail.NewSet(&rail.Config{QPs: 1, Sources: 1, Counters: new(meter.Counters)}), first)
	s.Rails.Add(netip.AddrPort{}, 0, false)
	for i := range packets {
		s.Add(0, 0, pool.Get(&wire.Label{Block: wire.Block(i)}, 1), segment.Part{})
	}
	return &s
}

// upTo acknowledges so many packets, and a range that is counted from there.
func upTo(n wire.Seq, start, end uint16) *wire.Ack {
	a := &wire.Ack{Next: first + n, Credit: 100}
	if end > 0 {
		a.Count = 1
		a.Ranges[0].Start, a.Ranges[0].End = start, end
	}
	return a
}

func TestAnOvertakenPacketIsSentAgainUnderItsNumber(t *testing.T) {
	var pool packet.Pool
	s := sending(&pool, 4)
	require.True(t, s.Acknowledged(time.Millisecond, upTo(1, 1, 3), 1000))
	require.Equal(t, []int{3, 1, 0, 1}, []int{s.Len(), s.InFlight(), s.Lost(), pool.Held()})

	now := s.Deadline()
	s.Expire(now)
	require.Equal(t, 1, s.Lost())
	p := s.TakeLost(now, 0)
	require.Equal(t, []any{first + 1, wire.Block(1)}, []any{p.Seq, p.Fragment.Block})

	require.True(t, s.Acknowledged(now+time.Millisecond, upTo(4, 0, 0), 1000))
	require.Zero(t, s.Len()+pool.Held())
	require.Equal(t, packet.Never, s.Deadline())
}

func TestSilenceCostsOneProbeOfTheLastPacket(t *testing.T) {
	s := sending(new(packet.Pool), 2)
	s.Expire(s.Deadline() - 1)
	require.False(t, s.WantsProbe())
	now := s.Deadline()
	s.Expire(now)
	require.True(t, s.WantsProbe())
	p, _ := s.TakeProbe(now)
	require.Equal(t, first+1, p.Seq)
	require.False(t, s.WantsProbe())
	require.Zero(t, s.Lost())
}

func TestAnAcknowledgementOfWhatWasNotSentIsRefused(t *testing.T) {
	var pool packet.Pool
	s := sending(&pool, 4)
	for _, a := range []*wire.Ack{upTo(5, 0, 0), upTo(1, 1, 4), upTo(1<<31, 0, 0)} {
		require.False(t, s.Acknowledged(0, a, 1000))
	}
	require.Equal(t, []int{4, ack.InitialCredit}, []int{pool.Held(), s.Limit()})
	s.Close(func(int) netip.AddrPort { return netip.AddrPort{} })
	require.Zero(t, pool.Held())
}
