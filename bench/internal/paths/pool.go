package paths

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// Pool runs switchd on spare hosts of a star whose leaf only forwards, so that each has one link for all
// the ranks' traffic.
type Pool struct {
	Setup
	Servers []int  `default:"1,4" help:"Sizes of the pools to set against none."`
	Peers   string `env:"BRAID_PEERS" default:".peers" placeholder:"DIR" help:"Where install-peers.sh put Gloo; otherwise .peers."`
}

// Run plays the scene.
func (p Pool) Run(ctx context.Context, out io.Writer) error {
	var flags error
	for _, n := range p.Servers {
		flags = cmp.Or(flags, option.Between("--servers", n, 1, 63))
	}
	return p.run(out, true, flags, func(s *stage) error {
		spare := slices.Max(append([]int{0}, p.Servers...))
		return s.on(ctx, testnet.Star(p.Ranks+spare, p.Rate), func() error { return p.play(ctx, s) })
	})
}

func (p Pool) play(ctx context.Context, s *stage) error {
	var ring float64
	gloo, err := compare.FindGloo(ctx, s.cluster, p.Peers)
	if err != nil {
		s.Say("  Gloo MISSING: %v", err)
	} else if ring, err = s.timeGloo(ctx, "Gloo", p.Iters, gloo); err != nil {
		return err
	}
	none, err := s.timeBraid(ctx, "Braid, no server", p.Iters, cluster.Access{})
	if err != nil {
		return err
	}
	s.ratio("no server / Gloo", none, ring)
	for _, n := range p.Servers {
		name := fmt.Sprintf("pool of %d", n)
		err := s.cluster.WithPool(ctx, s.Switchd, s.net.Hosts[p.Ranks:][:n], func(access cluster.Access) error {
			goodput, err := s.timeBraid(ctx, "Braid, "+name, p.Iters, access)
			s.ratio(name+" / no server", goodput, none)
			s.ratio(name+" / Gloo", goodput, ring)
			return err
		})
		if err != nil {
			return err
		}
		s.Say("  %-44s %6.2fx", "the links allow, against a ring", allowed(p.Ranks, n))
	}
	return nil
}

// allowed is the most that a pool can gain over a ring. With a share f of the stripes through the servers, a
// rank's link carries (1-f)2(n-1)/n + f of the tensor and a server's nf/k; the best f makes those equal.
func allowed(ranks, servers int) float64 {
	n, k := float64(ranks), float64(servers)
	ring := 2 * (n - 1) / n
	f := min(1, ring/(n/k+ring-1))
	return ring / ((1-f)*ring + f)
}
