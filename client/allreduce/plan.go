package allreduce

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/braid-collectives/braid/internal/site/launch"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

const maxSwitches = 64

// A plan is the addresses that the settings come to.
type plan struct {
	bind       netip.Addr
	switches   []netip.AddrPort
	names      []name // of the switches and the rendezvous, which are looked up again
	late       []name // switches whose names have yet to resolve
	rendezvous *udp.Endpoint
	launched   bool     // the rendezvous is the launcher's choice, and its keeper's to serve
	meet       MeetFunc // if set, the only way of meeting

	oneSwitchName bool          // all the switches' addresses come from one name
	launchersPort uint16        // on which the launcher may itself take TCP
	ports         setting.Ports // that a rendezvous may use

	local          bool        // ranks on this machine meet at the local socket
	rendezvousOnly bool        // the job has no name, so the rendezvous is all that tells it from others
	decoy          string      // what such a job looks up at switches, where any launch may come: a name that nobody has
	kin            *launch.Kin // whom the job takes in, if it has neither
}

// directories lists where the job's owner may be looked up.
func (p *plan) directories() []netip.AddrPort {
	if p.rendezvous == nil {
		return p.switches
	}
	return append(slices.Clone(p.switches), p.rendezvous.Addrs...)
}

func (p *plan) hasSwitch() bool { return len(p.switches)+len(p.late) > 0 }

// tunnels reports whether a process may send its datagrams over connections to its switches.
func (p *plan) tunnels(t setting.Transports) bool { return t.Allows(setting.Stream) && p.hasSwitch() }

// places lists the directories whose addresses come from one name, so that a refusal at one speaks for all.
func (p *plan) places() (places [][]netip.AddrPort) {
	if p.oneSwitchName {
		places = append(places, p.switches)
	}
	if p.rendezvous != nil {
		places = append(places, p.rendezvous.Addrs)
	}
	return places
}

// rendezvousOverTCP returns where a rendezvous takes TCP: at the same address, unless that port is the launcher's own.
func (p *plan) rendezvousOverTCP(addr netip.AddrPort) netip.AddrPort {
	if p.launched && addr.Port() == p.launchersPort {
		return netip.AddrPortFrom(addr.Addr(), p.ports.Beside(addr.Port()))
	}
	return addr
}

func (s *settings) plan(ctx context.Context, meet MeetFunc) (*plan, error) {
	p := &plan{meet: meet, oneSwitchName: len(setting.List(s.Switch)) == 1, launchersPort: s.launch.Port, ports: s.addressing.ports}
	names, err := s.names(p)
	if err != nil {
		return nil, err
	}
	if err := s.nameJob(p, len(names) > 0 && names[len(names)-1].rendezvous); err != nil {
		return nil, err
	}
	s.Logger = s.Logger.With("job", s.Job)
	if err := s.resolve(ctx, p, names); err != nil {
		if p.kin != nil {
			p.kin.Done()
		}
		return nil, err
	}
	p.chooseBind(s.mayLeaveHost())
	return p, nil
}

// resolve fills in the plan's addresses.
func (s *settings) resolve(ctx context.Context, p *plan, names []name) error {
	if p.rendezvousOnly {
		if err := s.resolver().await(ctx, names[len(names)-1:], false); err != nil {
			return err
		}
	}
	if err := s.resolver().await(ctx, names, p.meet != nil); err != nil {
		return err
	}
	p.names = names
	for _, n := range names {
		switch {
		case !n.rendezvous && n.resolved():
			p.switches = append(p.switches, n.endpoint.Dialable().Addrs...)
		case !n.rendezvous:
			p.late = append(p.late, n)
		case n.resolved():
			p.rendezvous = s.addressing.behindNAT(n.endpoint)
		}
	}
	slices.SortFunc(p.switches, netip.AddrPort.Compare)
	p.switches = slices.Compact(p.switches)
	if len(p.switches)+len(p.late) > maxSwitches {
		return fmt.Errorf("BRAID_SWITCH: %d addresses, where the limit is %d", len(p.switches)+len(p.late), maxSwitches)
	}
	toldLocalhost := s.launch.Host == launch.Localhost
	if p.launched && toldLocalhost && p.rendezvous != nil {
		p.rendezvous.Named = true // ranks elsewhere were told another name for this machine
	}
	masterIsHere := toldLocalhost || p.launched && p.rendezvous != nil && p.rendezvous.Loopback()
	p.local = len(p.directories()) == 0 || s.launch.Alias != "" && masterIsHere && s.Rendezvous == "" && s.Switch == ""
	return nil
}

// names lists the switches, and last the rendezvous. With neither, ranks on several machines meet where their
// launcher allows. So they do beside a switch, if they may not all have the same name for their job there.
func (s *settings) names(p *plan) (names []name, err error) {
	for _, text := range setting.List(s.Switch) {
		names = append(names, name{source: "BRAID_SWITCH", text: text})
	}
	switch l := s.launch; {
	case s.Switch != "" && len(names) == 0:
		return nil, fmt.Errorf("BRAID_SWITCH: %q has no address in it", s.Switch)
	case s.Rendezvous != "":
		return append(names, name{source: "BRAID_RENDEZVOUS", text: s.Rendezvous, rendezvous: true}), nil
	case s.Switch != "" && (!s.naming().aliased() || !s.mayLeaveHost()) || p.meet != nil || s.WorldSize == 1:
	case l.Host == launch.Localhost && !s.mayLeaveHost():
	case l.Spread && !s.mayLeaveHost():
		return nil, fmt.Errorf("%s has started ranks on several machines, and %w", l.Launcher, errNoKey)
	case l.Host != "":
		p.launched = true
		host := l.Host
		if host == launch.Localhost {
			host = udp.Localhost.String()
		}
		text := net.JoinHostPort(host, strconv.Itoa(int(p.ports.ForMeeting(cmp.Or(l.Alias, l.Run), l.Port))))
		return append(names, name{source: "the rendezvous that " + l.Launcher + " implies", text: text, rendezvous: true}), nil
	case l.Spread && s.Switch == "":
		return nil, fmt.Errorf("%s has started ranks on several machines, and does not tell them where to meet: "+
			"set BRAID_SWITCH, or BRAID_RENDEZVOUS to a host:port of rank 0's machine", l.Launcher)
	}
	return names, nil
}

// chooseBind keeps the socket on loopback unless ranks on other machines are both allowed and possible.
// A switch on loopback may have other addresses, and so may a name; a ticket may go anywhere.
func (p *plan) chooseBind(mayLeaveHost bool) {
	if mayLeaveHost && (p.meet != nil || p.hasSwitch() || p.rendezvous != nil && (p.rendezvous.Named || !p.rendezvous.Loopback())) {
		p.bind = netip.IPv6Unspecified()
		return
	}
	all := p.directories()
	if len(all) > 0 && !slices.ContainsFunc(all, func(a netip.AddrPort) bool { return a.Addr().Is4() }) {
		p.bind = netip.IPv6Loopback()
		return
	}
	p.bind = udp.Localhost
	is6 := func(a netip.AddrPort) bool { return a.Addr().Is6() }
	p.switches = slices.DeleteFunc(p.switches, is6)
	if r := p.rendezvous; r != nil && r.Addrs[0].Addr().Is4() {
		r.Addrs = slices.DeleteFunc(r.Addrs, is6)
	}
}
