package hop

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	stalledAfter = 6 * rail.MaxBackoff
	ms           = time.Millisecond
	datagram     = 1000 // as far as credit is concerned
)

var somewhere = packet.Path{Remote: netip.MustParseAddrPort("192.0.2.1:1")}

// A link is a hop that sends numbered blocks, one that receives them, and the network between.
type link struct {
	t                *testing.T
	now              packet.Time
	sender, receiver *Hop
	pool             packet.Pool
	queued           wire.Block
	width            int // of its blocks, in bytes
	got              []wire.Block
	onTheWay         []transit
	// fate returns the delay of each copy of a packet that arrives. d is nil for an acknowledgement.
	fate func(d *wire.Data) []time.Duration
}

type transit struct {
	at    packet.Time
	bytes []byte
}

var once = []time.Duration{ms}

func newLink(t *testing.T, first wire.Seq, buffer int) *link {
	cfg := Config{Size: 2, First: first, Path: somewhere, Datagram: datagram}
	return &link{
		t: t, width: 1, sender: NewPort(packet.NewOutbox(), buffer).Open(cfg), receiver: NewPort(packet.NewOutbox(), buffer).Open(cfg),
		fate: func(*wire.Data) []time.Duration { return once },
	}
}

func (l *link) queue(kind wire.Kind, blocks int) {
	label := wire.Label{
		Kind: kind, Width: uint32(l.width), Ranks: wire.Only(0), Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1 << 30},
	}
	for range blocks {
		label.Block = l.queued
		l.queued++
		f := l.pool.Copy(&label, make([]byte, l.width))
		l.sender.Send(f)
		f.Release()
	}
}

// lose drops so many transmissions of each block.
func (l *link) lose(times map[wire.Block]int) {
	l.fate = func(d *wire.Data) []time.Duration {
		if d != nil && times[d.Block] > 0 {
			times[d.Block]--
			return nil
		}
		return once
	}
}

func (l *link) post(_ packet.Path, b []byte) {
	d := new(wire.Data)
	if d.Parse(b) != nil {
		d = nil
	}
	for _, delay := range l.fate(d) {
		i, _ := slices.BinarySearchFunc(l.onTheWay, l.now+delay+1, func(p transit, at packet.Time) int { return int(p.at - at) })
		l.onTheWay = slices.Insert(l.onTheWay, i, transit{l.now + delay, slices.Clone(b)})
	}
}

func (l *link) arrive(_ packet.Path, b []byte) {
	var d wire.Data
	var ack wire.Ack
	if ack.Parse(b) == nil {
		l.sender.Acknowledged(l.now, &ack)
	} else if d.Parse(b) == nil && l.receiver.Accept(l.now, &d.HopHeader) {
		l.got = append(l.got, d.Block)
	}
}

// run goes on until nothing is left to happen, or for at most d.
func (l *link) run(d time.Duration) {
	for end := l.now + d; ; {
		next := packet.Never
		for _, p := range []*Port{l.sender.port, l.receiver.port} {
			p.Expire(l.now)
			for more := true; more; p.out.Drain(l.post) {
				more = p.Transmit(l.now)
			}
			next = min(next, p.Deadline())
		}
		require.Greater(l.t, next, l.now, "a deadline that has been served must move on")
		if len(l.onTheWay) > 0 {
			next = min(next, max(l.now, l.onTheWay[0].at))
		}
		if next > end {
			return
		}
		for l.now = next; len(l.onTheWay) > 0 && l.onTheWay[0].at <= l.now; l.onTheWay = l.onTheWay[1:] {
			l.arrive(somewhere, l.onTheWay[0].bytes)
		}
	}
}

// finish checks that each block arrives once, and that nothing is then held or waited for.
func (l *link) finish() {
	l.t.Helper()
	l.run(time.Hour)
	require.Equal(l.t, int(l.queued), len(l.got))
	require.Equal(l.t, int(l.queued), len(slices.Compact(slices.Sorted(slices.Values(l.got)))))
	require.Zero(l.t, l.pool.Held())
	require.Empty(l.t, slices.Concat(l.sender.port.scheduler.busy, l.receiver.port.scheduler.busy))
}
