package streams

import (
	"bytes"
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// An end is a Set, with its Owner and its Sockets.
type end struct {
	Set
	pool            packet.Pool
	dialled, hungUp []*Stream
	addresses       []netip.AddrPort
	got, resent     []wire.Block
	delivered, lost int // frames
}

func (e *end) Header(*packet.Fragment) (wire.HopHeader, int) { return wire.HopHeader{}, 2 }
func (e *end) Class() packet.Mark                            { return 0 }
func (e *end) AckDelay() time.Duration                       { return 0 }
func (e *end) RoundTrip() time.Duration                      { return 0 }
func (e *end) Stirred()                                      {}
func (e *end) Wake()                                         {}
func (e *end) Receive(_ packet.Time, d *wire.Data)           { e.got = append(e.got, d.Block) }
func (e *end) Resend(f *packet.Fragment)                     { e.resent = append(e.resent, f.Block) }
func (e *end) Lost(_ packet.Time, frames int)                { e.lost += frames }

func (e *end) Delivered(packet.Time, int, time.Duration, time.Duration) { e.delivered++ }

func (e *end) Place(_ packet.Time, head *wire.Data, length int) *packet.Fragment {
	return e.pool.Get(&head.Label, length)
}

type sockets struct{ *end }

func (s sockets) Wake(*Stream)          {}
func (s sockets) Hangup(stream *Stream) { s.hungUp = append(s.hungUp, stream) }

func (s sockets) Dial(stream *Stream, to netip.AddrPort, _ wire.Sender, _ wire.Opening) {
	s.dialled = append(s.dialled, stream)
	s.addresses = append(s.addresses, to)
}

func (e *end) config() Config { return Config{Owner: e, Sockets: sockets{e}, Pool: &e.pool} }

// dial returns the one Stream that an end has.
func (e *end) dial() *Stream {
	e.Dial(e.config(), 1, make([]netip.AddrPort, 1), wire.Sender{}, wire.Opening{})
	return e.all[0]
}

func (e *end) frame(block wire.Block, length int) *packet.Fragment {
	return e.pool.Get(&wire.Label{
		Kind: wire.KindResult, Block: block, Width: uint32(length), Frame: true, Streamed: true, Ranks: wire.Only(0),
		Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1 << 40},
	}, length)
}

// connect returns both ends of a Stream that is up.
func connect(t *testing.T, now packet.Time, a, b *end) (near, far *Stream) {
	near, far = a.dial(), b.Accept(now, b.config())
	near.Connected(now, nil)
	far.Connected(now, nil)
	carry(t, now, near, far)
	carry(t, now, far, near)
	require.Equal(t, 1, a.Up())
	return near, far
}

// carry moves what one end has to write, in reads of at most 3000 bytes.
func carry(t *testing.T, now packet.Time, from, to *Stream) {
	all := bytes.Join(from.Unsent(now, make([][]byte, 0, 32)), nil)
	require.False(t, from.Wrote(len(all)))
	for len(all) > 0 {
		read := all[:min(len(all), 3000)]
		payload, preamble := to.Space()
		n := copy(payload, read)
		n += copy(preamble, read[n:])
		to.Filled(n)
		require.NoError(t, to.Deliver(now))
		all = all[n:]
	}
}

func TestAStreamCountsPastFourGiB(t *testing.T) {
	const start = math.MaxUint32 - 25_000
	var a, b end
	near, far := connect(t, 0, &a, &b)
	for _, s := range []*Stream{near, far} {
		w, r := &s.writer, &s.reader
		w.queued, w.sent, w.acked, w.told, r.whole, r.received = start, start, start, start, start, start
	}
	for i, length := range []int{10_000, 15_001, 10_000, 10_000} {
		require.True(t, a.Send(0, a.frame(wire.Block(i), length)))
	}
	carry(t, 0, near, far)
	b.Expire(0)
	carry(t, 0, far, near)
	require.Equal(t, []wire.Block{0, 1, 2, 3}, b.got)
	require.Equal(t, 4, a.delivered)
	require.Zero(t, a.pool.Held()+b.pool.Held())
}

func TestALostStreamGivesBackWhatIsUnacknowledged(t *testing.T) {
	var a, b end
	near, far := connect(t, 0, &a, &b)
	a.Send(0, a.frame(0, 100))
	carry(t, 0, near, far)
	a.Send(1, a.frame(1, 100))
	carry(t, 1, near, far)
	a.Send(2, a.frame(2, 100))
	require.Zero(t, a.Oldest())
	a.Expire(stallAfter - 1)
	require.Equal(t, 1, a.Up())
	a.Expire(stallAfter)
	require.Equal(t, []wire.Block{0, 1, 2}, a.resent)
	require.Equal(t, []int{3, 0, 0}, []int{a.lost, a.Up(), a.pool.Held()})
	require.Equal(t, packet.Never, a.Oldest())
}

func TestDialsThatFailAreEverFurtherApart(t *testing.T) {
	var a, b end
	var now packet.Time
	awaitDial := func(pause time.Duration) {
		t.Helper()
		now += pause
		require.False(t, a.MayDial(now-1))
		require.True(t, a.MayDial(now))
	}
	for i := range 10 {
		a.dial().Lost(now)
		awaitDial(min(firstRedial<<i, lastRedial))
	}
	near, _ := connect(t, now, &a, &b)
	now += provenAfter
	near.Lost(now)
	awaitDial(firstRedial)
}

func TestEveryAddressIsDialledAndTheyTakeTurns(t *testing.T) {
	x, y := netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("192.0.2.2:1")
	var a end
	for _, c := range []struct{ want, have int }{{1, 2}, {3, 3}, {100, maxDialled}} {
		a.Dial(a.config(), c.want, []netip.AddrPort{x, y}, wire.Sender{}, wire.Opening{})
		require.Len(t, a.dialled, c.have)
	}
	require.Equal(t, slices.Repeat([]netip.AddrPort{x, y}, maxDialled/2), a.addresses)
}

func TestOneStreamTooManyEndsTheOldest(t *testing.T) {
	var b end
	var accepted []*Stream
	for range maxDialled + 2 {
		accepted = append(accepted, b.Accept(0, b.config()))
	}
	require.True(t, slices.Equal(accepted[2:], b.all))
	require.True(t, slices.Equal(accepted[:2], b.hungUp))
}
