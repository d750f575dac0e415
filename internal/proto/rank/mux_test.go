package rank

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

var testKey = wire.Key("key")

// A muxPair is two Muxes on a network without delay.
type muxPair struct {
	muxes  [2]*Mux
	random *rand.Rand
	now    packet.Time
	cut    bool
	silent time.Duration // the longest silence that a carrier has been told of
	groups map[*Node]*Group
}

func addrOf(side int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + side)}), 7)
}

func newMuxPair() *muxPair {
	p := &muxPair{random: rand.New(rand.NewPCG(1, 2)), groups: map[*Node]*Group{}}
	for side := range p.muxes {
		p.muxes[side] = NewMux(wire.Nonce(1+side), testKey, p.random, packet.NewOutbox())
	}
	return p
}

// addJob starts a job with a rank on each side.
func (p *muxPair) addJob() (nodes [2]*Node) {
	for side, m := range p.muxes {
		nodes[side] = m.Add(Config{
			Config: join.Config{
				Rank: wire.Rank(side), Size: 2, Key: testKey, Random: p.random,
				Card:   wire.Card{Nonce: wire.Nonce(p.random.Uint64()), Host: uint64(side), Rails: []wire.Rail{{Addr: addrOf(side), Datagram: 1400}}},
				Silent: func(now packet.Time, _ netip.AddrPort, since packet.Time) { p.silent = max(p.silent, now-since) },
			},
			Kernels: kernel.Scalar(), Buffer: 1 << 20, Timeout: time.Hour, DeadAfter: 10 * time.Second, Log: slog.New(slog.DiscardHandler),
			Joined: func(g *Group, _ error) { p.groups[nodes[side]] = g },
		})
	}
	nodes[1].Agent().Found(&nodes[0].Card)
	return nodes
}

func (p *muxPair) run(d time.Duration) {
	for end := p.now + d; p.now < end; {
		busy := false
		for side, m := range p.muxes {
			if p.now >= m.Deadline() {
				m.Expire(p.now)
			}
			busy = m.Transmit(p.now) || busy
			m.out.Drain(func(_ packet.Path, datagram []byte) {
				if !p.cut {
					busy = true
					p.muxes[1-side].Receive(p.now, packet.Path{Remote: addrOf(side)}, datagram)
				}
			})
		}
		if !busy {
			p.now = max(p.now+1, min(end, p.muxes[0].Deadline(), p.muxes[1].Deadline()))
		}
	}
}

func TestEachNodeGetsItsOwnPacketsAndCountsStrays(t *testing.T) {
	p := newMuxPair()
	var jobs [][2]*Node
	for range 50 {
		jobs = append(jobs, p.addJob())
	}
	p.run(20 * time.Second)
	p.muxes[0].Receive(p.now, packet.Path{}, []byte("junk"))
	late := p.addJob()
	for _, nodes := range jobs {
		require.True(t, p.groups[nodes[0]].Usable() && p.groups[nodes[1]].Usable())
		require.Equal(t, p.groups[nodes[0]].Epoch(), p.groups[nodes[1]].Epoch())
		require.EqualValues(t, 1, nodes[0].Stats().Drops[packet.Foreign])
	}
	require.Zero(t, late[0].Stats().Drops)
}

func TestAMuxKeepsTheTokensThatANodeCanAnswer(t *testing.T) {
	p := newMuxPair()
	nodes := p.addJob()
	for range 2 * maxPastEpochs {
		p.run(time.Second)
		for _, n := range nodes {
			n.Touch()
			p.groups[n].Regroup(p.now, false, func(g *Group, err error) {
				require.NoError(t, err)
				p.groups[n] = g
			})
		}
	}
	p.run(time.Second)
	m := p.muxes[0]
	require.Len(t, m.byToken, 1+maxPastEpochs)
	for _, past := range nodes[0].history.epochs {
		require.Same(t, nodes[0], m.NodeOf(past.self.Token))
	}
	m.Remove(nodes[0])
	require.Equal(t, []any{0, 0, packet.Never}, []any{len(m.byToken), len(m.byNonce), m.Deadline()})
}

// An invited newcomer does not know the nonce of whoever has invited it.
func TestAJoinThatNamesNoOwnerReachesTheSendersJob(t *testing.T) {
	p := newMuxPair()
	jobs := [][2]*Node{p.addJob(), p.addJob(), p.addJob()}
	p.run(time.Second)
	for _, nodes := range jobs {
		out, m := packet.NewOutbox(), p.muxes[0]
		client := join.NewClient(testKey, nodes[1].Card.Nonce, out, new(packet.Drops))
		client.Ask(addrOf(0), &wire.Join{Replacement: true, Size: 1, Card: nodes[1].Card})
		var answer wire.Message
		for range 2 { // the first is challenged
			out.Drain(func(_ packet.Path, datagram []byte) { m.Receive(p.now, packet.Path{Remote: addrOf(1)}, datagram) })
			m.out.Drain(func(_ packet.Path, datagram []byte) { answer = client.Open(addrOf(0), datagram) })
		}
		require.Equal(t, nodes[0].group.table.Cards, answer.(*wire.Page).Cards)
	}
}

func TestOnlyACutPathIsSilentForLong(t *testing.T) {
	p := newMuxPair()
	gone := p.addJob()
	p.addJob()
	p.addJob()
	p.run(time.Second)
	p.muxes[1].Remove(gone[1])
	p.run(15 * time.Second)
	require.False(t, p.groups[gone[0]].Usable())
	require.LessOrEqual(t, p.silent, 100*time.Millisecond, "the first probe that goes unanswered")

	p.cut = true
	p.run(3 * time.Second)
	require.Greater(t, p.silent, 2*time.Second)
}
