package hop

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// A cable is one rail, alike in both directions.
type cable struct {
	mbits int // 0 for no limit
	burst int // bytes that a shaper lets through at once
	mtu   int // the longest datagram; 0 for any
	loses func() bool

	freeAt  [2]packet.Time
	carried int // bytes
	dropped int // datagrams
}

// cross returns when a datagram arrives, or false if it does not.
func (c *cable) cross(now packet.Time, side, length int) (packet.Time, bool) {
	const latency = 50 * time.Microsecond
	if length > cmp.Or(c.mtu, wire.MaxDatagram) || c.loses != nil && c.loses() {
		c.dropped++
		return 0, false
	}
	c.carried += length
	if c.mbits == 0 {
		return now + latency, true
	}
	took := func(bytes int) time.Duration { return time.Duration(bytes * 8000 / c.mbits) }
	c.freeAt[side] = max(c.freeAt[side], now-took(c.burst)) + took(length)
	return max(now, c.freeAt[side]) + latency, true
}

// A pair is two hops with cables between them, which send each other full datagrams.
type pair struct {
	t        *testing.T
	now      packet.Time
	hops     [2]*Hop
	cables   []*cable
	pool     packet.Pool
	queued   wire.Block
	got      int
	onTheWay []crossing
	dead     func(side int, source uint8) bool
}

type crossing struct {
	at    packet.Time
	to    int
	bytes []byte
}

func newPair(t *testing.T, datagram int, encrypt bool, cables ...*cable) *pair {
	p := &pair{t: t, now: time.Minute, cables: cables}
	rail := func(i int) packet.Path {
		return packet.Path{Remote: netip.AddrPortFrom(somewhere.Remote.Addr(), uint16(i))}
	}
	for side := range p.hops {
		h := NewPort(packet.NewOutbox(), 8<<20).Open(Config{Size: 2, Path: rail(0), Datagram: datagram})
		if encrypt {
			h.Seal = seal.New(wire.Key("key"), seal.Ranks, side == 0)
		}
		for i := range cables {
			h.AddRail(rail(i))
		}
		p.hops[side] = h
	}
	return p
}

// exchange sends so many datagrams each way, and returns how long it took until all had arrived.
func (p *pair) exchange(datagrams int) time.Duration {
	width := p.hops[0].Datagram - wire.DataHeaderLen(2) - p.hops[0].Seal.Overhead()
	label := wire.Label{
		Kind: wire.KindPartial, Width: uint32(width), Ranks: wire.Only(0),
		Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1 << 40},
	}
	for i := range 2 * datagrams {
		label.Block = p.queued
		p.queued++
		f := p.pool.Copy(&label, bytes.Repeat([]byte{byte(label.Block)}, width))
		p.hops[i%2].Send(f)
		f.Release()
	}
	began := p.now
	for p.got < int(p.queued) {
		p.step()
		require.Less(p.t, p.now-began, time.Minute, "the hops are stuck")
	}
	return p.now - began
}

func (p *pair) step() {
	next := packet.Never
	for side, h := range p.hops {
		h.port.Expire(p.now)
		for more := true; more; {
			more = h.port.Transmit(p.now)
			h.port.out.Drain(func(to packet.Path, b []byte) { p.post(side, to, b) })
		}
		next = min(next, h.port.Deadline())
	}
	if len(p.onTheWay) > 0 {
		next = min(next, p.onTheWay[0].at)
	}
	for p.now = next; len(p.onTheWay) > 0 && p.onTheWay[0].at <= p.now; p.onTheWay = p.onTheWay[1:] {
		p.arrive(p.hops[p.onTheWay[0].to], p.onTheWay[0].bytes)
	}
}

func (p *pair) post(side int, to packet.Path, b []byte) {
	if p.dead != nil && p.dead(side, to.Source) {
		return
	}
	if at, arrives := p.cables[to.Remote.Port()].cross(p.now, side, len(b)); arrives {
		i, _ := slices.BinarySearchFunc(p.onTheWay, at+1, func(c crossing, at packet.Time) int { return cmp.Compare(c.at, at) })
		p.onTheWay = slices.Insert(p.onTheWay, i, crossing{at, 1 - side, slices.Clone(b)})
	}
}

func (p *pair) arrive(h *Hop, b []byte) {
	kind, _, _ := wire.Peek(b)
	b, err := h.Open(b)
	if err == nil && Absorbs(kind) {
		kind, b, err = h.Absorb(p.now, kind, b)
	}
	var d wire.Data
	var ack wire.Ack
	switch {
	case err != nil || b == nil:
	case kind == wire.KindAck:
		err = ack.Parse(b)
		h.Acknowledged(p.now, &ack)
	default:
		err = d.Parse(b)
		if err == nil && h.Accept(p.now, &d.HopHeader) {
			p.got++
		}
	}
	if err != nil {
		p.t.Fatal(err)
	}
}

// took is the simulated time of so many exchanges, after one in which the rails are first tried.
func took(t *testing.T, exchanges, datagrams, burst int, mbits ...int) (total time.Duration) {
	var cables []*cable
	for _, rate := range mbits {
		cables = append(cables, &cable{mbits: rate, burst: burst})
	}
	p := newPair(t, 1472, false, cables...)
	p.exchange(datagrams)
	for range exchanges {
		total += p.exchange(datagrams)
	}
	return total
}

func TestASlowRailDoesNotHoldUpAFastOne(t *testing.T) {
	if testing.Short() {
		t.Skip("one goroutine simulates it all")
	}
	for _, c := range []struct{ datagrams, burst int }{{44, 0}, {700, 0}, {44, 128 << 10}} {
		exchanges := 14_000 / c.datagrams
		alone := took(t, exchanges, c.datagrams, c.burst, 200)
		for _, rails := range [][]int{{2, 200}, {200, 2}, {200, 25}} {
			require.Less(t, took(t, exchanges, c.datagrams, c.burst, rails...), alone*103/100, "%+v on %v", c, rails)
		}
	}
}

func TestEqualRailsAddUp(t *testing.T) {
	require.Less(t, took(t, 2, 3000, 0, 200, 200), took(t, 2, 3000, 0, 200)*60/100)
}

func TestAMendedRailIsInFullUseAtOnce(t *testing.T) {
	cut := false
	p := newPair(t, 1472, false, &cable{mbits: 200, loses: func() bool { return cut }}, &cable{mbits: 200})
	p.exchange(400)
	before := p.exchange(400)
	for cut = true; p.now < time.Minute+time.Second; {
		p.exchange(400)
	}
	cut = false
	for mended := p.now; p.now < mended+2*rail.MaxBackoff; {
		p.exchange(400)
	}
	require.Less(t, p.exchange(400), before*5/4)
}
