package hop

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A validatingPair is a validating hop and its neighbour, a millisecond apart. Only the validating one's datagrams can be lost.
type validatingPair struct {
	t          *testing.T
	now        packet.Time
	near, far  *Hop
	pool       packet.Pool
	passes     func(source uint8) bool
	data, acks map[uint8]int // by the validating hop's source port
	probes     int
}

func newValidatingPair(t *testing.T, qps int, to packet.Path, passes func(source uint8) bool) *validatingPair {
	near, far := NewPort(packet.NewOutbox(), 4<<20), NewPort(packet.NewOutbox(), 4<<20)
	near.SpreadValidated(qps)
	cfg := Config{Size: 2, Path: to, Datagram: datagram}
	return &validatingPair{t: t, near: near.Open(cfg), far: far.Open(cfg), passes: passes, data: map[uint8]int{}, acks: map[uint8]int{}}
}

func anyPort(uint8) bool           { return true }
func onlyMain(source uint8) bool   { return source == 0 }
func allButMain(source uint8) bool { return source != 0 }

// send returns once a hop has had so many packets acknowledged, and says how long that took.
func (p *validatingPair) send(from *Hop, packets int) time.Duration {
	label := wire.Label{Kind: wire.KindPartial, Width: 900, Ranks: wire.Only(0), Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 900}}
	for range packets {
		f := p.pool.Copy(&label, make([]byte, 900))
		from.Send(f)
		f.Release()
	}
	began := p.now
	for p.pool.Held() > 0 {
		p.step()
		require.Less(p.t, p.now-began, 10*time.Second)
	}
	return p.now - began
}

func (p *validatingPair) step() {
	for _, way := range [][2]*Hop{{p.near, p.far}, {p.far, p.near}} {
		p.now += ms
		way[0].port.Expire(p.now)
		way[0].port.Transmit(p.now)
		way[0].port.out.Drain(func(via packet.Path, b []byte) { p.arrive(way[1], via.Source, b) })
	}
}

func (p *validatingPair) arrive(at *Hop, source uint8, b []byte) {
	kind, _, _ := wire.Peek(b)
	switch {
	case at == p.near:
	case kind == wire.KindPartial:
		p.data[source]++
	case kind == wire.KindAck:
		p.acks[source]++
	default:
		p.probes++
	}
	var d wire.Data
	var ack wire.Ack
	switch {
	case at == p.far && !p.passes(source):
	case Absorbs(kind):
		_, _, err := at.Absorb(p.now, kind, b)
		require.NoError(p.t, err)
	case ack.Parse(b) == nil:
		at.Acknowledged(p.now, &ack)
	default:
		require.NoError(p.t, d.Parse(b))
		at.Accept(p.now, &d.HopHeader)
	}
}

func (p *validatingPair) controlSources() (sources []uint8) {
	for path := range p.near.Paths() {
		sources = append(sources, path.Source)
	}
	return sources
}

func TestValidatingHopSpreadsOnlyBulk(t *testing.T) {
	for _, qps := range []int{2, 4, MaxQPs} {
		p := newValidatingPair(t, qps, somewhere, anyPort)
		p.send(p.near, 100)
		require.Equal(t, map[uint8]int{0: 100}, p.data)
		require.Zero(t, p.probes)

		p.send(p.near, 4000)
		require.Len(t, p.data, qps)

		clear(p.data)
		for range 10 {
			p.send(p.near, 20)
		}
		require.Equal(t, map[uint8]int{0: 200}, p.data)
		require.Equal(t, []uint8{0}, p.controlSources())
	}
}

func TestValidatingHopProbesNothingOnLoopback(t *testing.T) {
	p := newValidatingPair(t, 4, packet.Path{Remote: netip.MustParseAddrPort("127.0.0.1:1")}, anyPort)
	p.near.Doubt(0)
	p.send(p.near, 2000)
	require.Zero(t, p.probes)
}

func TestFirewallCostsAValidatingHopOnlyEverRarerProbes(t *testing.T) {
	plain, p := newValidatingPair(t, 0, somewhere, anyPort), newValidatingPair(t, 4, somewhere, onlyMain)
	for range 10 {
		require.Equal(t, plain.send(plain.near, 2000), p.send(p.near, 2000))
	}
	require.Equal(t, map[uint8]int{0: 20000}, p.data)
	const leastProbed = 3 // ports in a round
	require.InDelta(t, 5*leastProbed, p.probes, 2*leastProbed, "in %v", p.now)
}

func TestValidatingHopLeavesADeadMainPortAndComesBack(t *testing.T) {
	for _, qps := range []int{1, 4} {
		p := newValidatingPair(t, qps, somewhere, anyPort)
		p.send(p.near, 10)
		p.passes = allButMain
		require.Less(t, p.send(p.near, 100), 250*ms, "%d QPs", qps)
		require.Less(t, p.send(p.near, 100), 250*ms, "%d QPs", qps)
		require.True(t, slices.ContainsFunc(p.controlSources(), p.passes), "%d QPs", qps)

		p.passes = onlyMain
		require.Less(t, p.send(p.near, 100), time.Second, "%d QPs", qps)
		require.Contains(t, p.controlSources(), uint8(0))
	}
}

func TestValidatingHopAcknowledgesOnlyFromPortsThatAreHeard(t *testing.T) {
	p := newValidatingPair(t, 4, somewhere, allButMain)
	require.Less(t, p.send(p.far, 100), 500*ms)

	p = newValidatingPair(t, 4, somewhere, nil)
	p.passes = func(source uint8) bool { return source == 0 && p.now > 300*ms }
	p.send(p.far, 100)
	require.Len(t, p.acks, 1)
}

func TestDoubtedMainPortHasASpareUntilItIsHeard(t *testing.T) {
	p := newValidatingPair(t, 4, somewhere, func(source uint8) bool { return source == 5 })
	doubt := func() {
		p.near.Doubt(p.now)
		for range 10 {
			p.step()
		}
	}
	doubt()
	require.Equal(t, []uint8{0}, p.controlSources())
	doubt()
	require.Equal(t, []uint8{0, 5}, p.controlSources())
	p.passes = anyPort
	doubt()
	require.Equal(t, []uint8{0}, p.controlSources())
}

func TestAnswerToAProbeThatWasNotSentOpensNoQP(t *testing.T) {
	p := newValidatingPair(t, 4, somewhere, anyPort)
	p.send(p.near, 1)
	for _, m := range []wire.MTUProbe{{Round: 3}, {Round: 255}, {Rail: 7, Round: 1}} {
		m.Reply, m.Port = true, true
		p.arrive(p.near, 0, wire.AppendControl(nil, wire.Sender{}, &m))
	}
	p.passes = onlyMain
	p.send(p.near, 2000)
	require.Equal(t, map[uint8]int{0: 2001}, p.data)
}
