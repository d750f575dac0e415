package peer

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

type noCalls struct{}

func (noCalls) Entered() wire.Operation   { return 0 }
func (noCalls) Completed() wire.Operation { return 0 }
func (noCalls) Len() int                  { return 0 }
func (noCalls) ProgressAt() time.Duration { return 0 }

// Two ranks, of which the first probes the second.
type pair struct {
	t      *testing.T
	now    packet.Time
	sets   [2]*Set
	passes func(rail int, source uint8, length int) bool
}

func newPair(t *testing.T, datagrams ...uint16) *pair {
	table := &join.Table{Cards: []wire.Card{{Host: 1}, {Host: 2}}}
	for r := range table.Cards {
		for i, datagram := range datagrams {
			addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(i), byte(r)}), 7400)
			table.Cards[r].Rails = append(table.Cards[r].Rails, wire.Rail{Addr: addr, Datagram: datagram})
		}
	}
	p := &pair{t: t}
	for r := range p.sets {
		out := packet.NewOutbox()
		port := hop.NewPort(out, 1<<20)
		port.Spread(4)
		p.sets[r] = New(Config{
			Port: port, Out: out, Self: wire.Sender{Rank: wire.Rank(r)}, Card: &table.Cards[r], Table: table, DeadAfter: time.Second,
			View: member.NewView(0, wire.Rank(r), 2, time.Second, noCalls{}), Received: func(wire.Rank) wire.Operation { return 0 },
		})
	}
	return p
}

func (p *pair) parse(datagram []byte) *wire.Probe {
	m, err := wire.ParseControl(datagram)
	require.NoError(p.t, err)
	return m.(*wire.Probe)
}

func (p *pair) rounds(n int) *Peer {
	for range n {
		p.now += time.Second
		p.sets[0].At(1).Probe(p.now)
		p.sets[0].cfg.Out.Drain(func(to packet.Path, datagram []byte) {
			if p.passes(int(to.Remote.Addr().As4()[2]), to.Source, len(datagram)) {
				p.sets[1].At(0).Reply(to, p.parse(datagram))
			}
		})
		p.sets[1].cfg.Out.Drain(func(_ packet.Path, datagram []byte) {
			_, err := p.sets[0].At(1).Answered(p.now, p.parse(datagram))
			require.NoError(p.t, err)
		})
	}
	return p.sets[0].At(1)
}

func TestTheDatagramIsTheLongestThatAnyRailCarries(t *testing.T) {
	for name, c := range map[string]struct {
		interfaces   []uint16
		paths        []int
		rounds, want int
	}{
		"as the interfaces say": {[]uint16{1472}, []int{1472}, 1, 1472},
		"a narrow path":         {[]uint16{8972}, []int{1400}, 4, 1392},
		"a wider second rail":   {[]uint16{1472, 8972}, []int{1472, 8972}, 2, 8972},
		"which leads nowhere":   {[]uint16{1472, 8972}, []int{1472, 0}, 4, 1472},
		"a dead first rail":     {[]uint16{1472, 1472}, []int{0, 1472}, 4, 1472},
	} {
		p := newPair(t, c.interfaces...)
		p.passes = func(rail int, _ uint8, length int) bool { return length <= c.paths[rail] }
		p.rounds(c.rounds - 1)
		require.Zero(t, p.sets[0].Datagram(), name)
		p.rounds(1)
		require.Equal(t, c.want, p.sets[0].Datagram(), name)
	}
}

func TestFurtherRailsAreTriedOnceTheDatagramIsAgreed(t *testing.T) {
	p := newPair(t, 1472, 1472)
	p.passes = func(int, uint8, int) bool { return true }
	require.Len(t, p.rounds(3).Rails(), 1)
	p.sets[0].SetDatagram(1472)
	require.True(t, p.sets[0].At(1).WantsProbe())
	require.Equal(t, 2, p.rounds(1).Hop.Rails())
	require.False(t, p.sets[0].At(1).WantsProbe())
}

func TestADeadPathIsLeftForAnotherSourcePort(t *testing.T) {
	p := newPair(t, 1472)
	p.passes = func(int, uint8, int) bool { return true }
	p.rounds(1)
	p.passes = func(_ int, source uint8, _ int) bool { return source == 5 }
	p.rounds(3).Tell(&wire.Repair{})
	require.EqualValues(t, 5, p.sets[0].cfg.Out.Runs()[0].Path.Source)
}

func TestASweepGoesOnOnlyWhileAPeerIsWanted(t *testing.T) {
	p, wanted := newPair(t, 1472), true
	s := NewSweep(0, p.sets[0], func(wire.Rank) bool { return wanted })
	var times []time.Duration
	for now := time.Duration(0); now != packet.Never; now = s.Deadline() {
		wanted = now < time.Second/2
		s.Expire(now)
		s.Transmit(now)
		if len(p.sets[0].cfg.Out.Runs()) > 0 {
			times = append(times, now/time.Millisecond)
		}
		p.sets[0].cfg.Out.Drain(func(packet.Path, []byte) {})
	}
	require.Equal(t, []time.Duration{0, 10, 30, 70, 150, 310}, times)
}

func TestAnOldAnswerDoesNotReviveASilentPeer(t *testing.T) {
	p := newPair(t, 1472)
	p.passes = func(int, uint8, int) bool { return true }
	peer, detector := p.rounds(2), p.sets[0].cfg.View.Detector
	for end := p.now + 700*time.Millisecond; p.now < end; p.now += 10 * time.Millisecond {
		detector.Expire(p.now, func(wire.Rank) {})
	}
	require.True(t, detector.Suspect(1))
	for _, asked := range []packet.Time{time.Second, p.now - time.Millisecond} {
		_, err := peer.Answered(p.now, &wire.Probe{Reply: true, Stamp: stampOf(asked)})
		require.NoError(t, err)
		require.Equal(t, asked == time.Second, detector.Suspect(1))
	}
}
