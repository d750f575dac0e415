package allreduce

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// openSockets binds the endpoint's port, for TCP too if that is allowed.
func (e *endpoint) openSockets(s *settings, plan *plan) (err error) {
	options := udp.Options{Buffer: s.SocketBuffer, NoGSO: s.off.GSO, NoGRO: s.off.GRO, TrafficClass: s.TrafficClass, Log: e.log}
	listen := func() (*udp.Conn, error) { return s.addressing.listen(plan.bind, options) }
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
	if s.transports.OnlyTCP() {
		o.Always = func(addr netip.AddrPort) bool { return !e.isSwitch(addr) }
	}
	if e.sockets, err = tcp.ListenPair(listen, o); e.sockets.NoTCP != nil && (s.transports.OnlyTCP() || e.tunnels && !s.transports.Allows(setting.Switch)) {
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
			return p.dialler.plan.rendezvousOverTCP(addr)
		}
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
	for i := 0; p.transports.OnlyTCP() && i < len(machine.Card.Rails); i++ {
		machine.Card.Rails[i].Datagram = wire.MaxDatagram // a stream has no MTU
	}
}
