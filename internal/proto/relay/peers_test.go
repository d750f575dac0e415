package relay

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A mesh is switches that reach each other at once and without loss. Each one's port is its index, plus one.
type mesh struct {
	switches []*Switch
	now      packet.Time
}

func meshAddr(i int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), uint16(i+1))
}

func newMesh(t *testing.T, size int) *mesh {
	m := new(mesh)
	for i := range size {
		s := New(Config{Buffer: 1 << 20, Random: rand.New(rand.NewPCG(1, uint64(i))), Log: slog.New(slog.DiscardHandler)}, packet.NewOutbox())
		t.Cleanup(s.Close)
		m.switches = append(m.switches, s)
	}
	return m
}

// peer sets a switch's peers, lets time pass, and returns how many links each switch then has.
func (m *mesh) peer(i int, peers ...int) (links []int) {
	var addrs []netip.AddrPort
	for _, p := range peers {
		addrs = append(addrs, meshAddr(p))
	}
	m.switches[i].SetPeers(m.now, addrs)
	for end := m.now + 2*time.Second; m.now < end; m.now += ms {
		for from, s := range m.switches {
			if s.Deadline() <= m.now {
				s.Expire(m.now)
			}
			s.self.Out.Drain(func(to packet.Path, b []byte) {
				m.switches[to.Remote.Port()-1].Receive(m.now, packet.Path{Remote: meshAddr(from)}, b)
			})
		}
	}
	for _, s := range m.switches {
		links = append(links, len(s.links.All()))
	}
	return links
}

func TestALinkLastsWhileEitherEndNamesIt(t *testing.T) {
	for first := range 2 {
		m := newMesh(t, 3)
		require.Equal(t, []int{2, 1, 1}, m.peer(0, 1, 2))
		require.Equal(t, []int{2, 1, 1}, m.peer(1, 0))
		kept := m.switches[0].links.At(meshAddr(2))
		without := [][]int{{2}, nil}
		require.Equal(t, []int{2, 1, 1}, m.peer(first, without[first]...))
		require.Equal(t, []int{1, 0, 1}, m.peer(1-first, without[1-first]...))
		require.Same(t, kept, m.switches[0].links.At(meshAddr(2)))
		for _, s := range m.switches {
			require.Zero(t, s.Stats().LinkFailures)
		}
	}
}

func TestASurveyShowsNodesWhoseRanksHaveLeft(t *testing.T) {
	f := newFixture(t)
	r := f.rank(1, 0, 1)
	r.request.Node = "first"
	r.attach()
	r.poll(true)
	require.Equal(t, []wire.Contact{{Name: "first"}}, f.reception.survey(&wire.Survey{}).(*wire.Surveyed).Contacts)
}
