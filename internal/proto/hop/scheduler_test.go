package hop

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// bothWays runs a test on a Port with no policy, and on one with the default policy.
func bothWays(t *testing.T, test func(t *testing.T, p *Port)) {
	for name, policy := range map[string]*qos.Policy{"no policy": nil, "policy": defaultPolicy(t)} {
		t.Run(name, func(t *testing.T) {
			p := NewPort(packet.NewOutbox(), 1<<20)
			p.Govern(policy)
			test(t, p)
		})
	}
}

func defaultPolicy(t *testing.T) *qos.Policy {
	policy, err := qos.Parse("policy", "version 1\n", nil)
	require.NoError(t, err)
	return policy
}

// loaded opens a hop to a port of a machine, and queues full partials on it.
func loaded(p *Port, machine byte, port uint16, packets int) *Hop {
	to := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, machine}), port)
	h := p.Open(Config{Size: 2, Datagram: wire.MaxDatagram, Path: packet.Path{Remote: to}})
	load(h, packets)
	return h
}

func load(h *Hop, packets int) {
	var pool packet.Pool
	for range packets {
		h.Send(pool.Get(&wire.Label{Kind: wire.KindPartial}, wire.MaxDatagram-wire.DataHeaderLen(2)))
	}
}

// servedPorts transmits until nothing more can go, and lists the port that each run went to.
func servedPorts(p *Port) (ports []uint16) {
	for more := true; more; p.out.Drain(func(packet.Path, []byte) {}) {
		more = p.Transmit(0)
		for _, r := range p.out.Runs() {
			ports = append(ports, r.Path.Remote.Port())
		}
	}
	return ports
}

func TestAFullOutboxCostsNobodyATurn(t *testing.T) {
	bothWays(t, func(t *testing.T, p *Port) {
		var want []uint16
		for i := range uint16(20) {
			loaded(p, byte(i), i, 2)
			want = append(want, i)
		}
		require.Equal(t, want, servedPorts(p))
	})
}

func TestAHopWithoutCreditHoldsUpNobody(t *testing.T) {
	bothWays(t, func(t *testing.T, p *Port) {
		blocked := loaded(p, 1, 1, ack.InitialCredit)
		servedPorts(p)
		load(blocked, 3*ack.InitialCredit)
		other := loaded(p, 1, 2, 2)
		require.Equal(t, []uint16{2}, servedPorts(p))
		require.Equal(t, []int{3 * ack.InitialCredit, 0}, []int{blocked.Waiting(), other.Waiting()})
	})
}

func TestAcknowledgementsGoBeforeData(t *testing.T) {
	bothWays(t, func(t *testing.T, p *Port) {
		loaded(p, 1, 1, 1)
		loaded(p, 2, 2, 0).Accept(0, &wire.HopHeader{AckNow: true})
		require.Equal(t, []uint16{2, 1}, servedPorts(p))
		require.Len(t, p.scheduler.busy, 1, "a hop that has only acknowledged is idle again")
	})
}

func TestUnderAPolicyTheHopsToOneMachineHaveOneTurn(t *testing.T) {
	p := NewPort(packet.NewOutbox(), 1<<20)
	open := func() []uint16 {
		for port, machine := range []byte{1, 1, 2} {
			loaded(p, machine, uint16(port), 1)
		}
		p.scheduler.turn = 0
		return servedPorts(p)
	}
	p.Govern(defaultPolicy(t))
	require.Equal(t, []uint16{0, 2, 1}, open())
	p.Govern(nil)
	require.Equal(t, []uint16{0, 1, 2}, open())
}
