package allreduce

import (
	"net/netip"
	"slices"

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

// openSockets binds the endpoint's port, for TCP too if that is allowed.
func (e *endpoint) openSockets(s *settings, plan *plan) (err error) {
	listen := func() (*udp.Conn, error) { return s.listen(plan.bind, e.log) }
	if !s.transports.Allows(setting.TCP) && !e.tunnels {
		e.sockets.UDP, err = listen()
		return err
	}
	o := tcp.Options{Key: s.key, Log: e.log, TrafficClass: s.TrafficClass, OnlyTunnels: !s.transports.Allows(setting.TCP), Via: e.via}
	o.Refused = func(err error) {
		for _, p := range e.processes {
			p.refused(err)
		}
	}
	if s.onlyTCP() {
		o.Always = func(addr netip.AddrPort) bool { return !e.isSwitch(addr) }
	}
	if e.sockets, err = tcp.ListenPair(listen, o); e.sockets.NoTCP != nil && (s.onlyTCP() || e.tunnels && !s.transports.Allows(setting.Switch)) {
		e.sockets.Close()
		return about("BRAID_TRANSPORT", e.sockets.NoTCP)
	}
	if e.sockets.TCP != nil && e.tunnels {
		e.sockets.TCP.TunnelTo(tcp.Switches{
			Self: e.id, Always: !s.transports.Allows(setting.Switch), Has: e.isSwitch, All: func() []netip.AddrPort { return e.switches },
		})
	}
	return err
}

// via returns the address to dial for another's own.
func (e *endpoint) via(addr netip.AddrPort) netip.AddrPort {
	for node, p := range e.processes {
		if slices.Contains(node.Agent().Directories, addr) {
			return p.rendezvousOverTCP(p.dialler.plan, addr)
		}
	}
	return addr
}

// rendezvousOverTCP returns where a rendezvous takes TCP: at the same address, unless that port is the launcher's own.
func (s *settings) rendezvousOverTCP(plan *plan, addr netip.AddrPort) netip.AddrPort {
	if plan.launched && addr.Port() == s.launch.Port {
		return netip.AddrPortFrom(addr.Addr(), s.ports.Beside(addr.Port()))
	}
	return addr
}

// A dialler is what the endpoint's TCP carrier needs to know of a process. It is guarded by the loop.
type dialler struct {
	plan   *plan
	sought map[netip.AddrPort]bool // the addresses that its Join has waited for; nil once that has ended
	fail   func(error)             // ends the Join
}

// useTCP lets the Machine use TCP, if the endpoint has it.
func (p *process) useTCP(plan *plan, machine *rank.Config, fail func(error)) {
	c := p.sockets.TCP
	if c == nil {
		return
	}
	p.dialler = dialler{plan, map[netip.AddrPort]bool{}, fail}
	machine.Crawls, machine.Card.Mailbox = c.Crawls, p.lease.tunnels
	machine.Silent = func(now packet.Time, addr netip.AddrPort, since packet.Time) {
		if p.dialler.sought != nil {
			p.dialler.sought[addr] = true
		}
		c.Silent(now, addr, since)
	}
	for i := 0; p.onlyTCP() && i < len(machine.Card.Rails); i++ {
		machine.Card.Rails[i].Datagram = wire.MaxDatagram // a stream has no MTU
	}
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
