package allreduce

import (
	"cmp"
	"net/netip"

	"github.com/braid-collectives/braid/internal/site/launch"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// A naming says what a job is called at each place where its ranks may meet.
type naming struct {
	job    string
	launch launch.Launch
}

func (s *settings) naming() naming { return naming{s.Job, s.launch} }

// aliased reports whether the job's name has in it an address that its ranks may spell differently.
func (n naming) aliased() bool { return n.launch.Alias != "" && n.job == n.launch.Run }

// at returns the job's name at each directory where that is not its own.
func (n naming) at(p *plan) map[netip.AddrPort]string {
	names := map[netip.AddrPort]string{}
	if p.rendezvous == nil {
		return names
	}
	atSwitch := n.job
	switch {
	case p.rendezvousOnly:
		atSwitch = p.decoy
	case n.aliased() && p.launched && p.rendezvous.Loopback() && !n.launch.Spread:
		atSwitch = launch.OnHost(n.launch.Alias, udp.HostID()) // a clone of this machine answers to the same host name
	}
	for _, addr := range p.switches {
		names[addr] = atSwitch
	}
	for _, addr := range p.rendezvous.Addrs {
		if n.aliased() {
			names[addr] = n.launch.Alias
		}
	}
	return names
}

// local is the job's name among the processes of this user on this machine.
func (n naming) local() string {
	if n.aliased() {
		return n.launch.Alias
	}
	return n.job + "\x00" + cmp.Or(n.launch.Alias, n.launch.Run)
}

// jobID takes the nonce of the job's owner, which counts only if the job meets by ticket.
func (n naming) jobID(plan *plan, owner wire.Nonce) jobID {
	if plan.meet != nil {
		return jobID{owner: owner}
	}
	names := []string{n.job, n.local()}
	for _, name := range n.at(plan) {
		names = append(names, name)
	}
	return jobID{names: names}
}
