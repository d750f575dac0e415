package hop

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// A bottleneck is the sending Ports of a switch's shards, a simulated link of 200 Mbit/s with a deep queue, and the far ends.
type bottleneck struct {
	now       packet.Time
	near, far *Port
	shards    []*Port       // near is the first
	policies  []*qos.Policy // theirs
	common    Common
	asleep    *Port              // a shard that does not run
	hops      map[uint16][2]*Hop // by port
	fragments packet.Pool
	queue     []queued
	freeAt    packet.Time
	delivered [3]int           // packets, by level
	delays    [3][]packet.Time // from Send
}

type queued struct {
	at       packet.Time
	to       uint16
	datagram []byte
}

const (
	linkBytes    = 25e6 // a second
	testDatagram = 1472
	framing      = 66 // bytes that Ethernet, IPv4 and UDP add
)

func newBottleneck(t *testing.T, policy string) *bottleneck {
	b := &bottleneck{near: NewPort(packet.NewOutbox(), 4<<20), far: NewPort(packet.NewOutbox(), 4<<20), hops: map[uint16][2]*Hop{}}
	b.shards = []*Port{b.near, NewPort(packet.NewOutbox(), 4<<20), NewPort(packet.NewOutbox(), 4<<20)}
	for i := 0; policy != "" && i < len(b.shards); i++ {
		p, err := qos.Parse("policy", "version 1\nrule job=urgent level=2\n"+policy, nil)
		require.NoError(t, err)
		b.shards[i].Join(&b.common, uint8(i))
		b.shards[i].Govern(p)
		b.policies = append(b.policies, p)
	}
	return b
}

// offer keeps so many packets of a level waiting, on a hop of its own or on one for all.
func (b *bottleneck) offer(level uint8, shared bool, waiting int) {
	b.offerAt(0, level, shared, waiting)
}

func (b *bottleneck) offerAt(shard int, level uint8, shared bool, waiting int) {
	port, size := uint16(level)+1, 2
	if shared {
		port, size = 9, 0
	}
	port += 10 * uint16(shard)
	if _, ok := b.hops[port]; !ok {
		cfg := Config{Size: size, Datagram: testDatagram, Path: packet.Path{Remote: netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), port)}}
		b.hops[port] = [2]*Hop{b.shards[shard].Open(cfg), b.far.Open(cfg)}
	}
	for h := b.hops[port][0]; h.Ahead(&packet.Fragment{Token: wire.Token(level)}) < waiting; {
		f := b.fragments.Copy(&wire.Label{
			Kind: wire.KindResult, Operation: wire.Operation(b.now), Width: 1408, Ranks: wire.Only(0),
			Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1408},
		}, make([]byte, 1408))
		f.Level, f.Token, f.Size = level, wire.Token(level), 2
		h.Send(f)
		f.Release()
	}
}

func (b *bottleneck) run(t *testing.T, d time.Duration, feed func()) {
	for end := b.now + d; b.now < end; b.now += 100 * time.Microsecond {
		feed()
		for ; len(b.queue) > 0 && b.queue[0].at <= b.now; b.queue = b.queue[1:] {
			if kind, _, _ := wire.Peek(b.queue[0].datagram); kind == wire.KindMTUProbe { // after a timeout
				continue
			}
			var d wire.Data
			require.NoError(t, d.Parse(b.queue[0].datagram))
			if b.hops[b.queue[0].to][1].Accept(b.now, &d.HopHeader) {
				b.delivered[d.Level]++
				b.delays[d.Level] = append(b.delays[d.Level], b.now-packet.Time(d.Operation))
			}
		}
		b.far.Transmit(b.now)
		b.far.out.Drain(func(to packet.Path, datagram []byte) {
			var ack wire.Ack
			require.NoError(t, ack.Parse(datagram))
			b.hops[to.Remote.Port()][0].Acknowledged(b.now, &ack)
		})
		for _, p := range b.shards {
			if p == b.asleep {
				continue
			}
			if b.now >= p.Deadline() {
				p.Expire(b.now)
			}
			p.Transmit(b.now)
			p.out.Drain(func(to packet.Path, datagram []byte) {
				b.freeAt = max(b.freeAt, b.now) + time.Duration(float64(len(datagram)+framing)/linkBytes*1e9)
				b.queue = append(b.queue, queued{b.freeAt, to.Remote.Port(), slices.Clone(datagram)})
			})
		}
	}
}

// shares returns what part of the link's capacity each level gets, once things have settled.
func (b *bottleneck) shares(t *testing.T, feed func()) (parts []float64) {
	const span = 500 * time.Millisecond
	b.run(t, span/2, feed)
	b.delivered, b.delays = [3]int{}, [3][]packet.Time{}
	b.run(t, span, feed)
	for _, n := range b.delivered {
		parts = append(parts, float64(n*(testDatagram+framing))/linkBytes/span.Seconds())
	}
	return parts
}

func TestLanesShareALinkByWeight(t *testing.T) {
	for _, rate := range []string{"rate 200mbit", "# measured"} {
		for _, shared := range []bool{true, false} {
			b := newBottleneck(t, rate)
			both := func() { b.offer(0, shared, 200); b.offer(1, shared, 200) }
			require.InDeltaSlice(t, []float64{0.2, 0.8, 0}, b.shares(t, both), 0.03, "%s, one hop: %t", rate, shared)
			require.InDeltaSlice(t, []float64{1, 0, 0}, b.shares(t, func() { b.offer(0, shared, 200) }), 0.03, "%s, one hop: %t", rate, shared)
		}
	}
}

func TestWithoutAPolicyJobsTakeTurns(t *testing.T) {
	b := newBottleneck(t, "")
	require.InDeltaSlice(t, []float64{0.5, 0.5, 0}, b.shares(t, func() { b.offer(0, true, 2000); b.offer(1, true, 100) }), 0.05)
}

func TestHighLaneMeetsNoQueueOnAPacedLink(t *testing.T) {
	for _, shared := range []bool{true, false} {
		b := newBottleneck(t, "rate 200mbit")
		parts := b.shares(t, func() {
			b.offer(1, shared, 1000)
			if b.now%(7*time.Millisecond) == 0 {
				b.offer(2, shared, 1)
			}
		})
		require.Greater(t, parts[1], 0.95)
		require.Less(t, slices.Max(b.delays[2]), 3*time.Millisecond)
	}
}

func TestHighLaneMeetsLittleQueueWhereNoRateIsStated(t *testing.T) {
	for _, c := range []struct {
		shared bool
		shard  int // of the high lane
	}{{true, 0}, {false, 0}, {true, 1}} {
		b := newBottleneck(t, "# measured")
		b.run(t, time.Second, func() { b.offer(1, c.shared, 1000) }) // fills the link's queue
		parts := b.shares(t, func() {
			b.offer(1, c.shared, 1000)
			if b.now%(70*time.Millisecond) == 0 {
				b.offerAt(c.shard, 2, c.shared, 1)
			}
		})
		require.Greater(t, parts[1], 0.95, "%+v", c)
		require.Less(t, slices.Max(b.delays[2]), 2*time.Millisecond, "%+v", c)
	}
}

func TestHighLimitHoldsWhereNoRateIsStated(t *testing.T) {
	b := newBottleneck(t, "# measured")
	parts := b.shares(t, func() { b.offer(1, true, 200); b.offer(2, true, 200) })
	require.InDeltaSlice(t, []float64{0, 1.0 / 13, 12.0 / 13}, parts, 0.02)
}

func TestEmptyPacketsOvertakeData(t *testing.T) {
	b := newBottleneck(t, "")
	b.offer(0, false, 500)
	ready := b.fragments.Copy(&wire.Label{Kind: wire.KindPartial}, nil)
	b.hops[1][0].Send(ready)
	b.near.Transmit(0)
	kind, _, _ := wire.Peek(b.near.out.Runs()[0].Bytes)
	require.Equal(t, wire.KindPartial, kind)
}

func TestAHopHasTheEgressOfItsPathUntilItIsClosed(t *testing.T) {
	b := newBottleneck(t, "\n")
	b.run(t, time.Millisecond, func() { b.offer(0, false, 10) })
	h := b.hops[1][0]
	before := h.egress
	h.Path.Remote = netip.MustParseAddrPort("192.0.2.2:1")
	b.near.Transmit(b.now)
	require.NotSame(t, before, h.egress)
	h.Close()
	b.near.Transmit(b.now)
	require.Nil(t, h.egress, "it was closed while busy")
}
