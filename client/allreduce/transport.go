package allreduce

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/braid-collectives/braid/internal/join"
	"github.com/braid-collectives/braid/internal/loop"
	"github.com/braid-collectives/braid/internal/packet"
	"github.com/braid-collectives/braid/internal/rank"
	"github.com/braid-collectives/braid/internal/setting"
	"github.com/braid-collectives/braid/internal/tcp"
	"github.com/braid-collectives/braid/internal/udp"
	"github.com/braid-collectives/braid/wire"
)

func parseTransport(value string, haveSwitch bool) (setting.Transports, error) {
	t, err := setting.ParseTransports(value)
	if err == nil && !t.Allows(setting.SHM) && !t.Allows(setting.Direct) && !t.Allows(setting.TCP) && (!haveSwitch || !t.Allows(setting.Switch)) {
		err = fmt.Errorf("%q leaves no way to send: allow shm, direct or tcp, or switch with BRAID_SWITCH set", value)
	}
	return t, err
}

// onlyTCP reports whether ranks use TCP without trying UDP.
func (s *settings) onlyTCP() bool {
	return s.transports.Allows(setting.TCP) && !s.transports.Allows(setting.Direct)
}

// openSockets binds this process's port, for TCP too if that is allowed. A far end that refuses fails the Join.
func (p *process) openSockets(plan *plan, joined chan<- outcome) (err error) {
	listen := func() (*udp.Conn, error) { return p.listen(plan.bind) }
	if !p.transports.Allows(setting.TCP) {
		p.sockets.UDP, err = listen()
		return err
	}
	var once sync.Once
	o := tcp.Options{Key: p.key, Log: p.Logger, TrafficClass: p.TrafficClass}
	o.Refused = func(err error) {
		if !p.refusedByDirectory(err) {
			once.Do(func() { joined <- outcome{nil, err} })
		}
	}
	if p.onlyTCP() {
		o.Always = func(addr netip.AddrPort) bool { return !p.node.IsSwitch(addr) && !p.launchers(plan, addr) }
	}
	if p.sockets, err = tcp.ListenPair(listen, o); p.sockets.NoTCP != nil && p.onlyTCP() {
		p.sockets.Close()
		return about("BRAID_TRANSPORT", p.sockets.NoTCP)
	}
	return err
}

// launchers reports whether an address is a rendezvous whose port, for TCP, is the launcher's own.
func (s *settings) launchers(plan *plan, addr netip.AddrPort) bool {
	return plan.launched && plan.rendezvous != nil && addr.Port() == s.launch.Port && slices.Contains(plan.rendezvous.Addrs, addr)
}

// stream lets the Machine use TCP, if this process has it, and returns its carrier.
func (p *process) stream(plan *plan, machine *rank.Config) []loop.Carrier {
	c := p.sockets.TCP
	if c == nil {
		return nil
	}
	machine.Silent = func(now packet.Time, addr netip.AddrPort, since packet.Time) {
		if !p.launchers(plan, addr) {
			c.Silent(now, addr, since)
		}
	}
	for i := 0; p.onlyTCP() && i < len(machine.Card.Rails); i++ {
		machine.Card.Rails[i].Datagram = wire.MaxDatagram // a stream has no MTU
	}
	return []loop.Carrier{c}
}

// serveRendezvous starts the directory at the rendezvous address, on TCP too where it can.
func (s *settings) serveRendezvous(plan *plan) (*loop.Loop, error) {
	addr := plan.rendezvous.Bind(s.open())
	conn, err := udp.Listen(addr, udp.Options{Buffer: s.SocketBuffer, Log: s.Logger})
	if err != nil {
		return nil, err
	}
	var carriers []loop.Carrier
	if s.transports.Allows(setting.TCP) && !s.launchers(plan, plan.rendezvous.Addrs[0]) {
		switch c, err := tcp.Listen(conn.Addr(), tcp.Options{Key: s.key, Log: s.Logger, Directory: true}); {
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
