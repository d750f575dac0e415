package rank

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A sender is a Machine with datagrams to send and one timer, which counts its calls.
type sender struct {
	entry
	out                  *packet.Outbox
	unsent, burst, calls int // burst is sent as the timer expires
	timer                packet.Time
	expiredAt            packet.Time
}

func (s *sender) Receive(packet.Time, packet.Path, []byte) {}

func (s *sender) Expire(now packet.Time) {
	s.calls++
	s.timer, s.expiredAt = packet.Never, now
	for range s.burst {
		s.out.Control(packet.Path{}, s.out.Tail()[:wire.MaxDatagram])
	}
}

func (s *sender) Transmit(packet.Time) bool {
	s.calls++
	for ; s.unsent > 0 && s.out.Roomy(); s.unsent-- {
		s.out.Data(packet.Path{}, s.out.Tail()[:1000])
	}
	return s.unsent > 0
}

func (s *sender) Deadline() packet.Time {
	s.calls++
	return s.timer
}

type bench struct {
	agenda
	out     *packet.Outbox
	senders []*sender
}

func newBench(n int, timer func(i int) packet.Time) *bench {
	b := &bench{out: packet.NewOutbox()}
	for i := range n {
		s := &sender{out: b.out, timer: timer(i)}
		b.add(&s.entry, s)
		b.senders = append(b.senders, s)
	}
	b.turn(0)
	b.deadline()
	return b
}

// turn returns how many datagrams were sent.
func (b *bench) turn(now packet.Time) (sent int) {
	if now >= b.deadline() {
		b.expire(now, b.out)
	}
	b.transmit(now, b.out)
	b.out.Drain(func(packet.Path, []byte) { sent++ })
	return sent
}

func never(int) packet.Time { return packet.Never }

func TestIdleMachinesAreNotCalled(t *testing.T) {
	b := newBench(300, func(int) packet.Time { return time.Hour })
	busy, before := b.senders[7], b.senders[8].calls
	for now := range packet.Time(100) {
		busy.unsent, busy.timer = 1, now+1
		b.touch(&busy.entry)
		require.Equal(t, 1, b.turn(now))
		require.Equal(t, now+1, b.deadline())
	}
	for _, s := range b.senders {
		require.True(t, s == busy || s.calls == before)
	}
}

func TestBusyMachinesTakeTurns(t *testing.T) {
	b := newBench(3, never)
	for i, unsent := range []int{1e6, 1e6, 1} {
		b.senders[i].unsent = unsent
		b.touch(&b.senders[i].entry)
	}
	batch := b.turn(1)
	for range 20 {
		b.turn(1)
	}
	require.Zero(t, b.senders[2].unsent)
	require.InDelta(t, b.senders[0].unsent, b.senders[1].unsent, float64(batch))
}

func TestARunIsOneMachines(t *testing.T) {
	b := newBench(2, never)
	for _, s := range b.senders {
		s.unsent = 2
		b.touch(&s.entry)
	}
	require.False(t, b.transmit(1, b.out))
	require.Len(t, b.out.Runs(), 2)
}

func TestNearTimersAreExactAndFarOnesBatched(t *testing.T) {
	timer := func(i int) packet.Time { return packet.Time(1+i*37%1000) * time.Millisecond }
	b, wakeUps := newBench(1000, timer), 0
	b.remove(&b.senders[1].entry)
	for now := b.deadline(); now != packet.Never; now = b.deadline() {
		b.turn(now)
		if now > farDeadline {
			wakeUps++
		}
	}
	require.EqualValues(t, (time.Second-farDeadline)/timerGrain, wakeUps)
	for i, s := range b.senders {
		switch {
		case i == 1:
			require.Zero(t, s.expiredAt)
		case timer(i) <= farDeadline:
			require.Equal(t, timer(i), s.expiredAt)
		default:
			require.True(t, timer(i) <= s.expiredAt && s.expiredAt < timer(i)+timerGrain)
		}
	}
}

func TestTimersThatAreDueTogetherDoNotOverflowTheOutbox(t *testing.T) {
	b, sent := newBench(100, func(int) packet.Time { return 5 }), 0
	for _, s := range b.senders {
		s.burst = 3
	}
	for b.deadline() != packet.Never {
		sent += b.turn(5)
	}
	require.Equal(t, 300, sent)
}
