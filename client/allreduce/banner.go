package allreduce

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/internal/version"
)

// reach is what probing found of each transport, as a Join ends.
type reach struct {
	near, far, streamed int // other ranks: on this host, elsewhere, and of both those reached by TCP
	inMemory            bool
	switches, datagram  int
	gso, gro            bool
}

func (p *process) reach(g *rank.Group) (v reach) {
	p.loop.Do(func(packet.Time) {
		near, far := g.Addresses()
		v.near, v.far, v.inMemory = len(near), len(far), g.Memory() != nil
		for _, addr := range slices.Concat(near, far) {
			if c := p.sockets.TCP; c != nil && c.Carries(addr) {
				v.streamed++
			}
		}
		stats := p.node.Stats()
		v.switches, v.datagram = stats.Switches, stats.Datagram
		v.gso, v.gro = p.sockets.UDP.Offloads()
	})
	return v
}

// announce logs the banner, and warns of a transport that was asked for by name and cannot work.
// It returns an error if none of those allowed reaches the other hosts.
func (p *process) announce(g *rank.Group, plan *plan) error {
	v, t := p.reach(g), p.transports
	haveSwitch := plan.hasSwitch()
	if v.far > 0 && !t.LeaveHost(haveSwitch) {
		return fmt.Errorf("allreduce: BRAID_TRANSPORT: %q leaves no way to the %s on other hosts: allow direct or tcp", p.Transport, ranks(v.far))
	}
	for _, transport := range []setting.Transport{setting.Switch, setting.Stream} {
		if t.Names(transport) && !haveSwitch {
			p.Logger.Warn("BRAID_TRANSPORT names " + string(transport) + ", but BRAID_SWITCH is not set")
		}
	}
	if t.Names(setting.TCP) && p.sockets.NoTCP != nil {
		p.Logger.Warn("BRAID_TRANSPORT names tcp, which cannot be used", "why", p.sockets.NoTCP)
	}
	verdict := func(transport setting.Transport, words string) string {
		if !t.Allows(transport) {
			return "excluded"
		}
		return words
	}
	p.Logger.Info("Braid", "version", version.String(), "rank", g.Rank(), "size", g.Size(), "leaf", p.place.Leaf,
		"kernels", p.node.Kernels.Name(), "gso", v.gso, "gro", v.gro, "portable", poll.Portable,
		"buffer", p.node.Buffer, "datagram", v.datagram, "rails", p.railNames(),
		"shm", verdict(setting.SHM, v.shmWords(p.host.unusable)), "switch", verdict(setting.Switch, v.switchWords(haveSwitch)),
		"direct", verdict(setting.Direct, v.directWords()), "tcp", verdict(setting.TCP, v.tcpWords(p.sockets.NoTCP, t.OnlyTCP())),
		"stream", verdict(setting.Stream, v.switchWords(haveSwitch)))
	return nil
}

func ranks(n int) string {
	if n == 1 {
		return "1 rank"
	}
	return fmt.Sprint(n, " ranks")
}

func (p *process) railNames() (names []string) {
	all, _ := udp.ListInterfaces() // without them, the addresses say enough
	for _, rail := range p.node.Card.Rails {
		names = append(names, railName(all, rail.Addr))
	}
	return names
}

func railName(all udp.Interfaces, addr netip.AddrPort) string {
	if name := all.NameOf(addr.Addr()); name != "" {
		return name + "/" + addr.String()
	}
	return addr.String()
}

func (v reach) shmWords(unusable error) string {
	switch {
	case unusable != nil:
		return fmt.Sprint("unusable: ", unusable)
	case v.near == 0:
		return "unused: no other rank on this host"
	case v.inMemory:
		return "used for collectives: all ranks are on this host"
	}
	return "offered for packets to " + ranks(v.near) + " on this host"
}

func (v reach) switchWords(configured bool) string {
	switch {
	case !configured:
		return "unused: BRAID_SWITCH is not set"
	case v.switches == 0:
		return "unusable for now: none has answered"
	}
	return fmt.Sprint("used: ", v.switches, " attached")
}

func (v reach) directWords() string {
	switch others := v.near + v.far; {
	case others == 0:
		return "unused: no other rank"
	case others == v.streamed:
		return "unusable: no rank answers over UDP"
	default:
		return "reaches " + ranks(others-v.streamed)
	}
}

func (v reach) tcpWords(unusable error, only bool) string {
	switch {
	case unusable != nil:
		return "unusable: " + unusable.Error()
	case only:
		return "used for " + ranks(v.streamed) + ": direct is excluded"
	case v.streamed > 0:
		return "used for " + ranks(v.streamed) + ": UDP does not get through"
	}
	return "offered for large operations"
}
