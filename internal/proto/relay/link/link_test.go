package link

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// An end is a Set with as much of a switch round it as it needs.
type end struct {
	*Set
	gate       *join.Gate
	ups, downs int
	deaf       bool
}

func (e *end) LinkUp(packet.Time, *Link)                { e.ups++ }
func (e *end) LinkDown(packet.Time, []*packet.Fragment) { e.downs++ }

func (e *end) receive(now packet.Time, from packet.Path, b []byte) {
	kind, _, _ := wire.Peek(b)
	m, _ := wire.ParseControl(b)
	pulse, _ := m.(*wire.Pulse)
	switch l := e.At(from.Remote); {
	case e.deaf:
	case pulse != nil && l != nil:
		e.Pulsed(now, l, pulse)
	case kind.Request():
		if r, ok := e.gate.Admit(now, from, b); ok {
			e.gate.Answer(r, e.Accept(now, r, r.Message.(*wire.Peer)))
		}
	case kind.Handshake():
		e.Answered(now, from.Remote, b)
	}
}

// A network is ends that reach each other at once. Each one's port is its index, plus one.
type network struct {
	ends []*end
	now  packet.Time
}

func addr(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), uint16(i+1))
}

func newNetwork(peers ...[]netip.AddrPort) *network {
	n := new(network)
	for i, own := range peers {
		self := shard.New(wire.Nonce(i+1), packet.NewOutbox(), 1<<20)
		self.Random = rand.New(rand.NewPCG(1, uint64(i)))
		e := &end{gate: join.NewGate(nil, self.Random, self.Out, self.Drops)}
		e.Set = NewSet(self, nil, route.NewStore(self.ID), e)
		e.SetPeers(0, own)
		n.ends = append(n.ends, e)
	}
	return n
}

func (n *network) wait(d time.Duration) {
	for until := n.now + d; n.now < until; n.now += time.Millisecond {
		for from, e := range n.ends {
			e.Expire(n.now)
			sent := make([][][]byte, len(n.ends))
			e.self.Out.Drain(func(to packet.Path, b []byte) {
				sent[to.Remote.Port()-1] = append(sent[to.Remote.Port()-1], slices.Clone(b))
			})
			for to, datagrams := range sent {
				for _, b := range datagrams {
					n.ends[to].receive(n.now, packet.Path{Remote: addr(from)}, b)
				}
			}
		}
	}
}

func TestOneListOfPeersGivesEachPairOneLink(t *testing.T) {
	all := []netip.AddrPort{addr(0), addr(1), addr(2)}
	n := newNetwork(all, all, all)
	n.wait(2 * time.Second)
	for _, e := range n.ends {
		require.Len(t, e.All(), 2)
		require.NotEqual(t, e.All()[0].Index, e.All()[1].Index)
		require.Empty(t, e.Unlinked())
		require.Zero(t, e.Failures)
	}
	require.Equal(t, n.ends[0].At(addr(1)).epoch, n.ends[1].At(addr(0)).epoch)
}

func TestASilentLinkFailsAndComesBackUnderItsIndex(t *testing.T) {
	n := newNetwork([]netip.AddrPort{addr(1), addr(2)}, nil, nil)
	e := n.ends[0]
	n.wait(time.Second)
	first := e.At(addr(1))
	require.NotEqual(t, first.attempt, e.At(addr(2)).attempt, "an answer replayed to both would give their links one key")

	n.ends[1].deaf = true
	n.wait(time.Second)
	require.Equal(t, []netip.AddrPort{addr(1)}, e.Unlinked())
	n.ends[1].deaf = false
	n.wait(time.Second)
	require.Equal(t, first.Index, e.At(addr(1)).Index)
	require.Equal(t, []any{3, 1, uint64(1)}, []any{e.ups, e.downs, e.Failures})
}

func TestADrainingSwitchMakesNoLink(t *testing.T) {
	n := newNetwork([]netip.AddrPort{addr(1)}, []netip.AddrPort{addr(0)})
	n.ends[1].Drain(0)
	n.wait(time.Second)
	require.Zero(t, n.ends[0].ups+n.ends[1].ups)
	require.True(t, n.ends[1].Statement().Draining)
}

func TestNeighboursOnOneMachineAreToldApartByTag(t *testing.T) {
	n := newNetwork([]netip.AddrPort{addr(1), addr(2)}, nil, nil)
	n.wait(time.Second)
	e, side := n.ends[0], addr(40000)
	require.Equal(t, addr(1), e.Origin(side, 2))
	require.Equal(t, addr(2), e.Origin(side, 3))
	require.Equal(t, side, e.Origin(side, 4))

	e.connect(n.now, packet.Path{Remote: addr(9)}, &Link{ID: 1<<16 + 3})
	require.Equal(t, side, e.Origin(side, 3), "two have that tag")
	require.Equal(t, addr(9), e.Origin(addr(9), 3))
	e.close(n.now, e.At(addr(2)))
	require.Equal(t, addr(9), e.Origin(side, 3))
}
