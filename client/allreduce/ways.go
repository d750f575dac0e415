package allreduce

import (
	"fmt"
	"net"
	"net/netip"
	"runtime"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/stream"
	"github.com/braid-collectives/braid/wire"
)

// minStreams are had even by a rank with one core, since a network may limit each flow, or hash one onto a bad path.
const minStreams = 2

func parseTransport(value string, haveSwitch bool) (setting.Transports, error) {
	t, err := setting.ParseTransports(value)
	if err == nil && !t.Allows(setting.SHM) && !t.LeaveHost(haveSwitch) {
		err = fmt.Errorf("%q leaves no way to send: allow shm, direct or tcp, or switch or stream with BRAID_SWITCH set", value)
	}
	return t, err
}

// openStreams makes the carrier of all the endpoint's streams.
func (e *endpoint) openStreams(s *settings) {
	e.streams = stream.New(stream.Options{
		TrafficClass: s.TrafficClass, Cores: runtime.GOMAXPROCS(0), Log: e.log,
		Accept: func(now packet.Time, _ wire.Key, from wire.Sender, opening *wire.Opening) *hop.Stream {
			return e.mux.AcceptStream(now, from, opening)
		},
	})
	if listener := e.sockets.TCP; listener != nil && s.transports.Allows(setting.TCP) {
		listener.Streams = func(socket *net.TCPConn, key wire.Key) error { return stream.Serve(socket, key, e.streams) }
	}
}

// useWays lets the Machine choose among the transports for large operations.
func (p *process) useWays(machine *rank.Config) {
	listener := p.sockets.TCP
	for transport, allowed := range map[steer.Transports]bool{
		steer.SwitchUDP: p.transports.Allows(setting.Switch), steer.SwitchTCP: p.transports.Allows(setting.Stream),
		steer.DirectUDP: p.transports.Allows(setting.Direct), steer.DirectTCP: p.transports.Allows(setting.TCP) && listener != nil,
	} {
		if allowed {
			machine.Transports |= transport
		}
	}
	machine.Sockets, machine.Streams, machine.Reach = p.lease.streams.Sockets(p.key), max(minStreams, runtime.GOMAXPROCS(0)), p.reachOf
}

func (p *process) reachOf(addr netip.AddrPort) rank.Reach {
	switch c := p.sockets.TCP; {
	case p.host.rings != nil && addr.Addr().IsLoopback() && !p.node.KnownSwitches().Has(addr):
		return rank.ByMemory
	case c != nil && c.Forwards(addr):
		return rank.ByRelay
	case c != nil && c.Carries(addr):
		return rank.ByTCP
	}
	return rank.ByUDP
}
