package join

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

const openPorts = "every host must let in UDP or TCP from the others, on the ports of BRAID_PORTS"

// clues is what a process has seen that tells a rank which is out of reach from one which is late.
type clues struct {
	outside   map[wire.Nonce]netip.Addr // where a process's packets came from, if that is not on its card
	stuck     []wire.Rank               // at the owner: those that have told a directory that it does not answer
	unreached *wire.Card                // elsewhere: the owner that this process has said so of
}

// saw notes the source of a packet from the process with a card.
func (c *clues) saw(card *wire.Card, from netip.Addr) {
	offered := slices.ContainsFunc(card.Rails, func(r wire.Rail) bool { return r.Addr.Addr() == from })
	_, forwarded := MailboxOwner(from)
	if offered || forwarded || !from.IsValid() || from.IsLoopback() || len(c.outside) >= wire.MaxRanks {
		return
	}
	if c.outside == nil {
		c.outside = map[wire.Nonce]netip.Addr{}
	}
	c.outside[card.Nonce] = from
}

// found takes in what a directory has seen.
func (c *clues) found(self *wire.Card, m *wire.Found) {
	if m.Seen == nil {
		return
	}
	c.saw(self, m.Seen.Asker.Addr())
	if m.Owner != nil && m.Seen.Owner != nil {
		c.saw(m.Owner, m.Seen.Owner.Addr())
	}
	if len(m.Seen.Stuck) > 0 {
		c.stuck = m.Seen.Stuck
	}
}

// stuckAmong returns those of the missing ranks that are known to have started.
func (c *clues) stuckAmong(missing []wire.Rank) []wire.Rank {
	return slices.DeleteFunc(slices.Clone(c.stuck), func(r wire.Rank) bool { return !slices.Contains(missing, r) })
}

// An end is one of two processes that should reach each other.
type end struct {
	rank wire.Rank
	card *wire.Card
}

// obstacle says what may stand between hosts, and what to try.
func (c *clues) obstacle(ends ...end) string {
	if !slices.ContainsFunc(ends, func(e end) bool { return !e.card.Mailbox }) {
		return "a switchd that both can dial by TCP forwards between them within seconds; with none, " + c.directObstacle(ends)
	}
	return c.directObstacle(ends)
}

func (c *clues) directObstacle(ends []end) string {
	for _, e := range ends {
		outside, translated := c.outside[e.card.Nonce]
		if translated {
			return fmt.Sprintf("rank %d is seen at %v, which it does not offer: behind NAT, give it BRAID_ADVERTISE=%[2]v and forward "+
				"its BRAID_PORTS; or else check BRAID_INTERFACES and the firewalls", e.rank, outside)
		}
	}
	return "a firewall or NAT may be in the way: " + openPorts + ", and a rank behind NAT needs BRAID_ADVERTISE"
}

// NoRail says why there is no address at which one process could try another, which has the given rank.
func NoRail(from, to *wire.Card, rank wire.Rank) string {
	words := fmt.Sprintf("rank %d (%s) is on another machine, and has no address that this one can use: ", rank, to.Name)
	theirs, ours := remote(to.Rails), remote(from.Rails)
	if len(theirs) == 0 || len(ours) == 0 {
		return words + "across machines every rank needs an interface besides loopback, and BRAID_KEY_FILE, or BRAID_INSECURE=1 on a network that you trust"
	}
	return words + fmt.Sprintf("it offers %v and %s has %v, and they need different addresses of one IP family; "+
		"behind NAT, as on a container's bridge, set BRAID_ADVERTISE, or give all ranks one BRAID_SWITCH; or else check BRAID_INTERFACES", theirs, from.Name, ours)
}

// remote returns the addresses of the rails that lead off the machine.
func remote(rails []wire.Rail) (all []netip.AddrPort) {
	for _, r := range rails {
		if !r.Addr.Addr().IsLoopback() {
			all = append(all, r.Addr)
		}
	}
	return all
}
