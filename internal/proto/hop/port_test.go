package hop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestPortsOfOneSocketDivideItsBuffer(t *testing.T) {
	var senders Senders
	var ports []*Port
	for range 5 {
		p := NewPort(packet.NewOutbox(), 120*datagram)
		p.CountSendersIn(&senders)
		ports = append(ports, p)
	}
	for _, p := range []*Port{ports[0], ports[0], ports[1], ports[2]} {
		p.Open(Config{}).Accept(0, &wire.HopHeader{})
	}
	for _, p := range ports {
		require.EqualValues(t, 30, p.senders.Credit(p.buffer, datagram))
	}
}
