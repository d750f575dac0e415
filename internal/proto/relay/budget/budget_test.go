package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestShardsAndSlotsShareOneBudget(t *testing.T) {
	const limit = 16 * grantCost
	b := new(Budget)
	first, second := NewAllowances(b, limit), NewAllowances(b, limit)
	require.True(t, first.Packets.covers(packetFloor+6*grantBytes))
	require.False(t, second.Packets.covers(packetFloor+3*grantBytes), "packets get half")
	b.Slots.Store(7 * grantCost)
	claim, full := Claim{Of: &second.Sessions}, sessionFloor+grantBytes
	require.True(t, claim.Resize(full))
	require.False(t, claim.Resize(full+1))

	require.Nil(t, first.Settle(0, 0), "it has just needed them")
	repay := first.Settle(first.Deadline(), 0)
	require.False(t, claim.Resize(full+1), "the garbage is still there")
	repay()
	require.True(t, claim.Resize(full+1))
	require.Equal(t, packet.Never, first.Deadline())
}

func TestAFullBufferShedsTheHoarderForANewcomer(t *testing.T) {
	hoarder, newcomer := &Holding{Job: 1, Weight: 1}, &Holding{Job: 2, Weight: 1}
	held := map[wire.Token][]*packet.Fragment{}
	b := &Buffer{Room: &NewAllowances(new(Budget), 0).Packets, Pool: new(packet.Pool), Holdings: func() []*Holding { return []*Holding{hoarder, newcomer} }}
	b.Shed = func(job wire.Token) {
		for _, f := range held[job] {
			f.Release()
		}
		delete(held, job)
	}
	book := func(now packet.Time, h *Holding) bool {
		f := b.Pool.Get(new(wire.Label), wire.MaxDatagram)
		held[h.Job] = append(held[h.Job], f)
		return b.Book(now, h, f)
	}
	require.True(t, book(0, hoarder))
	credit, fits := b.Credit(0, hoarder, 1500)
	require.Equal(t, []any{uint16(0), true}, []any{credit, fits}, "no limit while there is room")

	hoarder.keepsUp(0) // it is timed from here
	for b.Pool.Booked() < packetFloor*13/16 {
		require.True(t, book(0, hoarder))
	}
	credit, fits = b.Credit(time.Second, hoarder, 1500)
	require.Equal(t, []any{uint16(1), false}, []any{credit, fits})

	newcomer.keepsUp(time.Second)
	require.True(t, book(time.Second, newcomer))
	_, fits = b.Credit(time.Second, newcomer, 1500)
	require.True(t, fits)
	require.Zero(t, hoarder.account.Bytes())
	require.Len(t, held[newcomer.Job], 1)
}
