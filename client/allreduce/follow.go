package allreduce

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// While some of a name's addresses are out of use, it is looked up again after a quarter of the time that this has
// lasted. Every rank asks, so the pause grows to restingLookUp, which is also that of a name whose addresses all work.
const (
	followEvery   = time.Second
	ownersLookUp  = 10 * time.Second
	restingLookUp = time.Minute
)

// A followedName is a name, and when it is to be looked up again.
type followedName struct {
	name
	most, used int // of its addresses: the most that it has had, and those that were in use at the last look
	since, at  time.Time
	complaint  string
}

// due is told how many of the name's addresses are in use, and the longest pause while that is too few.
func (n *followedName) due(now time.Time, used int, longest time.Duration) bool {
	n.most = max(n.most, len(n.endpoint.Addrs), 1)
	if used < n.used {
		n.since = now
	}
	n.used = used
	pause := restingLookUp
	if used < n.most {
		pause = min(now.Sub(n.since)/4, longest)
	}
	return now.Sub(n.at) >= pause
}

// A follower keeps a process's switches and meeting points to what their names say: a switchd or a rank 0 that is
// started again, as a Kubernetes pod, has a new address.
type follower struct {
	*settings
	loop     nodeLoop
	endpoint *endpoint
	node     *rank.Node // guarded by loop
	plan     *plan
	mu       sync.Mutex
	names    []name // as they last resolved
}

// followNames returns once ctx has ended, or at once if the plan has only addresses.
func (p *process) followNames(ctx context.Context, plan *plan) {
	f := &follower{settings: p.settings, loop: p.loop, endpoint: p.lease.endpoint, node: p.node, plan: plan, names: slices.Clone(plan.names)}
	var all sync.WaitGroup
	for i, n := range plan.names {
		_, notAnAddress := netip.ParseAddrPort(strings.TrimSpace(n.text))
		if notAnAddress != nil && (!n.rendezvous || plan.meet == nil) {
			all.Go(func() { f.follow(ctx, i, n) })
		}
	}
	all.Wait()
}

func (f *follower) follow(ctx context.Context, i int, first name) {
	began := time.Now()
	n := &followedName{name: first, since: began, at: began}
	for sleep(ctx, followEvery) {
		used, longest := f.use(&n.name)
		if longest == 0 || !n.due(time.Now(), used, longest) {
			continue
		}
		before := n.endpoint.Addrs
		err := f.resolver().lookUp(ctx, &n.name) // a name that no longer resolves keeps its addresses
		n.at = time.Now()
		if err != nil && err.Error() != n.complaint {
			n.complaint = err.Error()
			f.Logger.Warn("ignoring what a name has come to mean", "why", err)
		}
		if !slices.Equal(before, n.endpoint.Addrs) {
			f.Logger.Info("a name has new addresses", "name", n.text, "addresses", n.endpoint.Addrs)
		}
		f.adopt(i, n.name)
	}
}

// use returns how many of a name's addresses carry data, and how long this process can wait for more: 0 if it
// has no use for the name.
func (f *follower) use(n *name) (used int, longest time.Duration) {
	var role join.Role
	f.loop.Do(func(packet.Time) {
		role = f.node.Agent().Role()
		for _, addr := range n.endpoint.Dialable().Addrs {
			if f.node.Uses(addr) {
				used++
			}
		}
	})
	switch {
	case role.Seeking:
		return used, lastLookUp
	case role.Owner: // replacements find it only where it claims the job's name
		return used, ownersLookUp
	case n.rendezvous || !f.transports.UseSwitches():
		return 0, 0
	}
	return used, restingLookUp
}

// adopt gives the Node the addresses of all names, of which one has just been looked up.
func (f *follower) adopt(i int, n name) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.names[i] = n
	next := f.replan()
	jobNames := f.naming().at(next)
	var rails []wire.Rail
	if f.transports.UseSwitches() && !n.rendezvous {
		rails = f.towards(next.switches)
	}
	f.loop.Do(func(now packet.Time) {
		if !n.rendezvous {
			f.node.SetSwitches(now, rails)
			f.endpoint.listSwitches()
		}
		if next.meet == nil {
			redirect(now, f.node.Agent(), next.directories(), next.places(), jobNames)
		}
	})
}

// redirect gives an Agent its directories, and the job's name at each. At one that it had, that stays.
func redirect(now packet.Time, a *join.Agent, directories []netip.AddrPort, places [][]netip.AddrPort, jobNames map[netip.AddrPort]string) {
	for _, addr := range a.Directories {
		jobNames[addr] = a.Names[addr]
	}
	a.SetDirectories(now, directories, places)
	a.Names = jobNames
}

// replan returns the plan with the addresses that its names have now.
func (f *follower) replan() *plan {
	next := *f.plan
	next.switches = nil
	for _, n := range f.names {
		e := n.endpoint.Dialable()
		e.Addrs = slices.DeleteFunc(e.Addrs, func(a netip.AddrPort) bool { return next.bind.Is4() && a.Addr().Is6() })
		switch {
		case !n.rendezvous:
			next.switches = append(next.switches, e.Addrs...)
		case len(e.Addrs) > 0:
			next.rendezvous = f.addressing.behindNAT(e)
		}
	}
	slices.SortFunc(next.switches, netip.AddrPort.Compare)
	next.switches = slices.Compact(next.switches)
	next.switches = next.switches[:min(len(next.switches), maxSwitches)]
	return &next
}

// towards lists the interfaces only for a switch that is new: of the others the Node needs just the address.
func (f *follower) towards(switches []netip.AddrPort) (rails []wire.Rail) {
	var known []netip.AddrPort
	f.loop.Do(func(packet.Time) { known = f.node.KnownSwitches().Addresses() })
	interfaces := sync.OnceValues(udp.ListInterfaces)
	for _, addr := range switches {
		rail := wire.Rail{Addr: addr}
		if !slices.Contains(known, addr) {
			all, _ := interfaces() // without them, the usual MTU is assumed
			rail = all.Towards(addr)
		}
		rails = append(rails, rail)
	}
	return rails
}
