package cluster

import (
	"context"
	"errors"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// WithPool starts a switchd on each of some hosts, and stops them once use returns. Every rank is given all
// of them. It is an error if one ends by itself.
func (c *Cluster) WithPool(ctx context.Context, program string, hosts []*testnet.Node, use func(Access) error, flags ...string) (err error) {
	var addrs []string
	for _, host := range hosts {
		s, failure := c.startSwitch(ctx, "switchd on "+host.Name, host.Command(program, append([]string{"--listen", fabricAddr(host)}, flags...)...))
		if failure != nil {
			return failure
		}
		defer func() {
			err = errors.Join(err, s.Running())
			s.Kill()
		}()
		addrs = append(addrs, s.Addr)
	}
	return use(Through(strings.Join(addrs, ",")))
}
