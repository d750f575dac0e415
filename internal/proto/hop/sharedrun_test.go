package hop

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A fan is a switch's hops to some ranks, and theirs to it.
type fan struct {
	t        *testing.T
	now      packet.Time
	port     *Port
	down, up []*Hop
	pool     packet.Pool
	queued   wire.Block
	got      [][]wire.Block // by rank, copies included
	written  int            // runs that were no copy of another
	lose     func(rank int, datagram []byte) bool
}

const (
	fanRanks   = 4
	fanPayload = 600
)

func newFan(t *testing.T) *fan {
	f := &fan{t: t, port: NewPort(packet.NewOutbox(), 1<<20), got: make([][]wire.Block, fanRanks), lose: func(int, []byte) bool { return false }}
	f.port.ShareFrom = 4 * fanPayload
	for r := range wire.Rank(fanRanks) {
		cfg := Config{Size: fanRanks, First: wire.Seq(r) << 30, Datagram: datagram, Path: packet.Path{Remote: netip.AddrPortFrom(somewhere.Remote.Addr(), uint16(r))}}
		cfg.Self.Rank = r
		f.up = append(f.up, NewPort(packet.NewOutbox(), 1<<20).Open(cfg))
		cfg.Self, cfg.ToRank, cfg.Rank = wire.Sender{Switch: true}, true, r
		f.down = append(f.down, f.port.Open(cfg))
	}
	return f
}

// stripe queues results for all but their leader.
func (f *fan) stripe(kind wire.Collective, leader wire.Rank, blocks int) {
	label := wire.Label{Kind: wire.KindResult, Width: fanPayload, Leader: leader, Ranks: wire.Only(0)}
	label.Signature = wire.Signature{Collective: kind, Type: wire.Uint8, Count: 1 << 30}
	for range blocks {
		f.queued++
		label.Block = f.queued
		result := f.pool.Copy(&label, bytes.Repeat([]byte{byte(label.Block)}, fanPayload))
		for r, h := range f.down {
			if r != int(leader) {
				h.Send(result)
			}
		}
		result.Release()
	}
}

func (f *fan) arrive(to packet.Path, b []byte) {
	r := int(to.Remote.Port())
	var d wire.Data
	var numbering wire.Numbering
	switch {
	case f.lose(r, b):
	case numbering.Parse(b) == nil:
		f.up[r].Numbering(f.now, &numbering)
	default:
		require.NoError(f.t, d.Parse(b))
		require.Equal(f.t, byte(d.Block), d.Payload[fanPayload-1])
		if f.up[r].Accept(f.now, &d.HopHeader) {
			f.got[r] = append(f.got[r], d.Block)
		}
	}
}

// settle runs until every result has been acknowledged.
func (f *fan) settle() {
	for end := f.now + 5000*ms; f.pool.Held() > 0; f.now += ms {
		require.Less(f.t, f.now, end)
		f.port.Expire(f.now)
		for more := true; more; f.port.out.Drain(f.arrive) {
			more = f.port.Transmit(f.now)
			for _, r := range f.port.out.Runs() {
				if r.Copies == 0 {
					f.written++
				}
			}
		}
		for r, h := range f.up {
			h.port.Transmit(f.now)
			h.port.out.Drain(func(_ packet.Path, b []byte) {
				var ack wire.Ack
				require.NoError(f.t, ack.Parse(b))
				require.True(f.t, f.down[r].Acknowledged(f.now, &ack))
			})
		}
	}
}

func blocks(first, last wire.Block) (all []wire.Block) {
	for b := first; b <= last; b++ {
		all = append(all, b)
	}
	return all
}

func TestEachStripeIsWrittenOnceForAllRanks(t *testing.T) {
	f := newFan(t)
	f.stripe(wire.AllGather, 0, 4)
	f.stripe(wire.AllGather, 1, 4)
	f.settle()
	require.Equal(t, [][]wire.Block{blocks(5, 8), blocks(1, 4), blocks(1, 8), blocks(1, 8)}, f.got)
	require.Equal(t, 2, f.written)
	require.Equal(t, Counters{Sent: 24, Shared: 24}, f.port.Counters)
}

func TestOneRanksLossIsItsOwn(t *testing.T) {
	for name, lost := range map[string]func(*wire.Data, error) bool{
		"a result":      func(d *wire.Data, err error) bool { return err == nil && d.Shared && d.Block == 3 },
		"the Numbering": func(_ *wire.Data, err error) bool { return err != nil },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFan(t)
			f.lose = func(rank int, b []byte) bool {
				var d wire.Data
				return rank == 2 && lost(&d, d.Parse(b))
			}
			f.stripe(wire.AllGather, 0, 6)
			f.settle()
			require.Equal(t, blocks(1, 6), f.got[1])
			require.Equal(t, blocks(1, 6), slices.Compact(slices.Sorted(slices.Values(f.got[2]))))
			require.Positive(t, f.port.Resent)
			require.Zero(t, f.down[1].Reading(f.now).Resent+f.down[3].Reading(f.now).Resent)
		})
	}
}

func TestARankWithLessCreditHoldsUpNobody(t *testing.T) {
	f := newFan(t)
	f.up[3].port.buffer = 2 * datagram
	for leader := range wire.Rank(12) {
		f.stripe(wire.AllGather, leader%3, 8)
	}
	f.settle()
	require.Equal(t, blocks(1, 96), f.got[3])
	require.Len(t, f.got[0], 64)
	require.Greater(t, f.port.Shared, uint64(100))
	require.Zero(t, f.port.Resent)
}

func TestWhatIsCountedOrShortIsNotShared(t *testing.T) {
	f := newFan(t)
	f.stripe(wire.Scatter, 0, 8)
	f.settle()
	f.stripe(wire.AllGather, 0, 3)
	f.settle()
	require.Equal(t, blocks(1, 11), f.got[1])
	require.Zero(t, f.port.Shared)
}
