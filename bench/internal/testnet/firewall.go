package testnet

import "errors"

// The rules need no connection tracking, which would cost every packet some CPU.
const (
	firewallIn  = `type filter hook input priority 0; iifname "lo" accept; meta l4proto udp drop; tcp flags & (syn | ack) == syn drop;`
	firewallOut = `type filter hook output priority 0; oifname "lo" accept; meta l4proto udp drop;`
)

// BehindFirewalls calls f while every host drops UDP both ways, and TCP connections from outside. Switches stay open.
func (n *Network) BehindFirewalls(f func() error) (err error) {
	defer func() { err = errors.Join(err, n.setFirewalls("", "")) }()
	if err := n.setFirewalls(firewallIn, firewallOut); err != nil {
		return err
	}
	return f()
}

func (n *Network) setFirewalls(in, out string) error {
	for _, host := range n.Hosts {
		if err := errors.Join(host.setTable("inet firewall-in", in), host.setTable("inet firewall-out", out)); err != nil {
			return err
		}
	}
	return nil
}
