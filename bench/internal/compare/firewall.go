package compare

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/cluster"
)

const firewallWords = "in Braid's turns every host drops UDP and incoming TCP, and the peers have no firewall"

var errFirewalled = errors.New("behind --firewall, ranks have only TCP to a switchd")

func (o Options) checkFirewall() error {
	switch {
	case !o.Firewall:
		return nil
	case o.Network == oneHost:
		return errors.New("--firewall applies to links, and --network host has none")
	case o.Loss > 0:
		return errors.New("--loss is of UDP, and --firewall lets none through")
	case !o.lineup().wants("braid") && !o.lineup().wants("streamed") && !o.lineup().wantsCode("") && !o.lineup().wantsVariant():
		return errors.New("--firewall leaves only TCP to a switchd, so --contenders must include braid or streamed")
	}
	return nil
}

// firewall puts Braid's contenders behind one, and excuses those that it leaves no way to send.
func firewall(contenders []*contender) {
	for _, who := range contenders {
		if slices.Contains([]string{braidSwitched, braidUDP, braidTCP}, who.name) || strings.HasPrefix(who.name, braidDirect) {
			who.missing = errFirewalled
		} else if !who.isPeer() {
			who.run = behindFirewalls(who.run)
		}
	}
}

func behindFirewalls(run runner) runner {
	return func(ctx context.Context, c *cluster.Cluster, t turn) error {
		return c.Network.BehindFirewalls(func() error { return run(ctx, c, t) })
	}
}
