package allreduce

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// onlyTCP reports whether ranks use TCP without trying UDP.
func (s *settings) onlyTCP() bool {
	return s.transports.Allows(setting.TCP) && !s.transports.Allows(setting.Direct)
}

// usesSwitches reports whether data may go through switches, by UDP or by TCP.
func (s *settings) usesSwitches() bool {
	return s.transports.Allows(setting.Switch) || s.transports.Allows(setting.Stream)
}

// tunnels reports whether this process may send its datagrams over connections to its switches.
func (s *settings) tunnels(plan *plan) bool {
	return s.transports.Allows(setting.Stream) && len(plan.switches)+len(plan.late) > 0
}

// openSockets binds this process's port, for TCP too if that is allowed. A far end that refuses fails the Join.
func (p *process) openSockets(plan *plan, joined chan<- outcome) (err error) {
	listen := func() (*udp.Conn, error) { return p.listen(plan.bind) }
	if !p.transports.Allows(setting.TCP) && !p.tunnels(plan) {
		p.sockets.UDP, err = listen()
		return err
	}
	var once sync.Once
	o := tcp.Options{Key: p.key, Log: p.Logger, TrafficClass: p.TrafficClass, OnlyTunnels: !p.transports.Allows(setting.TCP)}
	o.Refused = func(err error) {
		if !p.refusedByDirectory(err) && !p.refusedBySwitch(err) {
			once.Do(func() { joined <- outcome{nil, err} })
		}
	}
	if p.onlyTCP() {
		o.Always = func(addr netip.AddrPort) bool { return !p.node.KnownSwitches().Has(addr) }
	}
	if p.sockets, err = tcp.ListenPair(listen, o); p.sockets.NoTCP != nil && (p.onlyTCP() || p.tunnels(plan) && !p.transports.Allows(setting.Switch)) {
		p.sockets.Close()
		return about("BRAID_TRANSPORT", p.sockets.NoTCP)
	}
	return err
}

// rendezvousOverTCP returns where a rendezvous takes TCP: at the same address, unless that port is the launcher's own.
func (s *settings) rendezvousOverTCP(plan *plan, addr netip.AddrPort) netip.AddrPort {
	if plan.launched && addr.Port() == s.launch.Port {
		return netip.AddrPortFrom(addr.Addr(), s.ports.Beside(addr.Port()))
	}
	return addr
}

// stream lets the Machine use TCP, if this process has it, and returns its carrier.
func (p *process) stream(plan *plan, machine *rank.Config) []loop.Carrier {
	c := p.sockets.TCP
	if c == nil {
		return nil
	}
	machine.Silent, machine.Crawls = c.Silent, c.Crawls
	c.Via = func(addr netip.AddrPort) netip.AddrPort {
		if slices.Contains(p.node.Agent().Directories, addr) {
			return p.rendezvousOverTCP(plan, addr)
		}
		return addr
	}
	if p.tunnels(plan) {
		machine.Card.Mailbox = true
		c.TunnelTo(tcp.Switches{
			Self: machine.Card.Nonce, Always: !p.transports.Allows(setting.Switch),
			Has: func(addr netip.AddrPort) bool { return p.node.KnownSwitches().Has(addr) },
			All: func() []netip.AddrPort { return p.node.KnownSwitches().Addresses() },
		})
	}
	for i := 0; p.onlyTCP() && i < len(machine.Card.Rails); i++ {
		machine.Card.Rails[i].Datagram = wire.MaxDatagram // a stream has no MTU
	}
	return []loop.Carrier{c}
}

// serveRendezvous starts the directory at the rendezvous address, on TCP too where it can.
func (s *settings) serveRendezvous(plan *plan) (*loop.Loop, error) {
	addr := plan.rendezvous.Bind(s.mayLeaveHost())
	conn, err := udp.Listen(addr, udp.Options{Buffer: s.SocketBuffer, Log: s.Logger})
	if err != nil {
		return nil, err
	}
	var carriers []loop.Carrier
	if s.transports.Allows(setting.TCP) {
		switch c, err := tcp.Listen(s.rendezvousOverTCP(plan, conn.Addr()), tcp.Options{Key: s.key, Log: s.Logger, Directory: true}); {
		case err == nil:
			carriers = append(carriers, c)
		case s.onlyTCP():
			conn.Close()
			return nil, err
		default:
			s.Logger.Info("the rendezvous takes UDP alone", "why", err)
		}
	}
	out := packet.NewOutbox()
	return loop.Start(conn, out, join.NewRendezvous(s.key, setting.Random(), out), carriers...)
}
