package hop

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestStreamDeliversInOrderHoweverItsBytesAreCut(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for seed := range uint64(10) {
			r, d := rand.New(rand.NewPCG(seed, 0)), connectedDuplex(t, sealed)
			d.take = func() int { return anyLengths(r, 1, 1<<16)[0] }
			d.a.queue(true, append(anyLengths(r, 20, 30_000), 1, wire.MaxFrame)...)
			d.b.queue(true, anyLengths(r, 20, 30_000)...)
			require.Zero(t, d.finish())
			require.IsIncreasing(t, d.b.got)
			require.Equal(t, Counters{Sent: 22, Frames: 22, Streamed: 22}, d.a.port.Counters)
			require.Equal(t, d.a.Bytes.Sent, d.b.Bytes.Received)
		}
	})
}

func TestFramesOutliveAResetAtAnyMoment(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for moment := range 40 {
			d := connectedDuplex(t, sealed)
			d.take = func() int { return 211 }
			d.a.queue(true, 2000, 1, 3000)
			d.b.queue(true, 1500)
			d.run(time.Duration(moment) * ms)
			d.connections[0].reset = true
			d.step()
			require.LessOrEqual(t, d.finish(), 4)
			require.Equal(t, [2]uint64{1, 1}, [2]uint64{d.a.port.StreamsLost, d.b.port.StreamsLost})
		}
	})
}

func TestDamageEndsAStreamAndSpoilsNoFrame(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for at := 0; at < 2*(wire.PreambleLen+100); at += 3 {
			d, left := connectedDuplex(t, sealed), at
			d.tamper = func(b []byte) {
				if left >= 0 && left < len(b) {
					b[left] ^= 1 << (at % 8)
				}
				left -= len(b)
			}
			d.a.queue(true, 100, 100)
			d.finish()
			require.EqualValues(t, 1, d.b.port.StreamsLost, "byte %d", at)
		}
	})
}

func TestOnlyAPlainStreamShowsItsPayload(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		d, seen := connectedDuplex(t, sealed), []byte{}
		d.tamper = func(b []byte) { seen = append(seen, b...) }
		d.a.queue(true, 1000)
		d.finish()
		require.Equal(t, !sealed, bytes.Contains(seen, payloadOf(0, 16)))
	})
}

func TestAcknowledgementOfWhatWasNeverSentEndsAStream(t *testing.T) {
	d, forged := connectedDuplex(t, false), make([]byte, wire.PreambleLen)
	(&wire.Preamble{Received: 1001}).Put(forged, 0, nil, nil)
	d.connections[0].unread[0] = forged
	d.a.queue(true, 1000)
	d.finish()
	require.EqualValues(t, 1, d.a.port.StreamsLost)
}

func TestStreamThatBringsNothingIsGivenUp(t *testing.T) {
	for name, passed := range map[string]int{"before a frame": 0, "within one": 5000} {
		t.Run(name, func(t *testing.T) {
			d, budget := connectedDuplex(t, false), []int{passed, passed}
			d.unreachable = true
			d.take = func() (n int) {
				if len(budget) > 0 {
					n, budget = budget[0], budget[1:]
				}
				return n
			}
			d.a.queue(true, 20_000)
			require.Zero(t, d.finish())
			require.Zero(t, d.a.Streams()+d.b.Streams())
			require.Less(t, d.now, 10*time.Second)
		})
	}
}

func TestStreamThatIsIdleSlowOrPausedIsKept(t *testing.T) {
	d, rate := connectedDuplex(t, false), 0
	d.take = func() int { return rate }
	d.run(20 * time.Second)
	d.a.queue(true, 10_000)
	d.run(200 * ms)
	rate = 1 // so that the one frame takes ten seconds
	require.Zero(t, d.finish())
	require.Zero(t, d.a.port.StreamsLost+d.b.port.StreamsLost)
}

func TestFrameIsAcknowledgedAfterAPreambleThatHadToWait(t *testing.T) {
	d := connectedDuplex(t, false)
	d.connections[0].full[1] = true
	for range 2 {
		d.a.queue(true, 1000)
		d.run(50 * ms)
	}
	d.connections[0].full[1] = false
	require.Zero(t, d.finish())
	require.Zero(t, d.a.port.StreamsLost)
}

func TestStreamLetsGoOfABorrowedPayload(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for moment := range 16 {
			for _, reset := range []bool{false, true} {
				d, tensor := connectedDuplex(t, sealed), slices.Clone(payloadOf(0, 10_000))
				var borrowed packet.Borrowed
				d.take = func() int { return 1000 }
				d.a.give(d.a.pool.Borrow(d.a.nextLabel(len(tensor), true), tensor, &borrowed))
				d.run(time.Duration(moment) * ms)
				borrowed.Return()
				clear(tensor)
				d.connections[0].reset = reset
				d.quiesce()
				require.True(t, reset || len(d.b.got) == 1, "only a frame that nobody needs any more may be missing")
			}
		}
	})
}

func TestStreamLetsGoOfABorrowedPlace(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for moment := range 16 {
			d, tensor := connectedDuplex(t, sealed), make([]byte, 10_000)
			var borrowed packet.Borrowed
			d.take = func() int { return 1000 }
			d.b.place = func(head *wire.Data, _ int) *packet.Fragment { return d.b.pool.Borrow(&head.Label, tensor, &borrowed) }
			d.a.queue(true, len(tensor))
			d.runUntil("the frame has its place", func() bool { return d.b.pool.Held() > 0 })
			d.run(time.Duration(moment) * ms)
			require.Equal(t, len(d.b.got) == 1, bytes.Equal(tensor, payloadOf(0, len(tensor))), "it is read straight into the tensor")
			borrowed.Return()
			clear(tensor)
			require.Zero(t, d.finish())
			require.Equal(t, make([]byte, len(tensor)), tensor)
		}
	})
}

func TestFrameWithNoPlaceComesInSegments(t *testing.T) {
	d := connectedDuplex(t, false)
	d.b.place = func(*wire.Data, int) *packet.Fragment { return nil }
	d.a.queue(true, 5000, 5000)
	require.Zero(t, d.finish())
	require.EqualValues(t, 1, d.b.port.StreamsLost)
}

func TestReceiverMayCloseTheHop(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for _, inPlace := range []bool{false, true} {
			d := connectedDuplex(t, sealed)
			d.copies, d.b.received = func([]byte) int { return 0 }, d.b.Close
			if inPlace {
				d.b.place = func(head *wire.Data, length int) *packet.Fragment {
					d.b.Close()
					return d.b.pool.Get(&head.Label, length)
				}
			}
			d.a.queue(true, 5000, 5000)
			d.b.queue(true, 100_000, 100_000, 100_000)
			d.run(10 * ms)
			require.Zero(t, d.b.pool.Held()+d.b.Streams())
			require.Equal(t, inPlace, len(d.b.got) == 0)
			d.a.Close()
			d.quiesce()
		}
	})
}

func TestOnlyAPlainResultForSeveralHopsIsNamed(t *testing.T) {
	plainAndSealed(t, func(t *testing.T, sealed bool) {
		for _, hops := range []int32{1, 3} {
			d := connectedDuplex(t, sealed)
			s, f := d.connections[0].ends[0], d.a.pool.Copy(d.a.nextLabel(1000, true), payloadOf(0, 1000))
			f.Copies = hops - 1
			d.a.give(f)
			d.a.transmit()
			want := f.Order
			if sealed || hops == 1 {
				want = 0
			}
			for _, n := range []int{1, wire.PreambleLen - 1} {
				parts := s.Unsent(d.now, make([][]byte, 0, 4))
				require.Equal(t, want, s.NextResult())
				require.Equal(t, !sealed, bytes.Equal(payloadOf(0, 1000), parts[1]))
				s.Wrote(n)
			}
			require.Zero(t, s.NextResult(), "the payload is now the first part")
		}
	})
}
