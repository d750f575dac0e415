package paths

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/switchd/server"
)

const (
	statusAddr = "127.0.0.1:7402" // free in any new namespace
	endWait    = 30 * time.Second
)

// Worth sets the saving that switchd states against what the ranks' links carry for Braid and for Gloo's ring.
type Worth struct {
	Setup
	Servers int    `default:"4" help:"Spare hosts in the pool."`
	Peers   string `env:"BRAID_PEERS" default:".peers" placeholder:"DIR" help:"Where install-peers.sh put Gloo; otherwise .peers."`
}

// Run plays the scene.
func (w Worth) Run(ctx context.Context, out io.Writer) error {
	return w.run(out, true, option.Between("--servers", w.Servers, 1, 63), func(s *stage) error {
		return s.on(ctx, testnet.Star(w.Ranks+w.Servers, w.Rate), func() error { return w.play(ctx, s) })
	})
}

func (w Worth) play(ctx context.Context, s *stage) error {
	var ring int64
	gloo, err := compare.FindGloo(ctx, s.cluster, w.Peers)
	if err != nil {
		s.Say("  Gloo MISSING, so the stated bytes of a ring stand in for its own: %v", err)
	} else if ring, err = s.carried(func() (float64, error) { return s.timeGloo(ctx, "Gloo", w.Iters, gloo) }); err != nil {
		return err
	}
	for _, layout := range []struct {
		name  string
		hosts []*testnet.Node
	}{{"star", s.net.Leaves[:1]}, {fmt.Sprintf("pool of %d", w.Servers), s.net.Hosts[w.Ranks:]}} {
		err := s.cluster.WithPool(ctx, s.Switchd, layout.hosts, func(access cluster.Access) error {
			moved, err := s.carried(func() (float64, error) { return s.timeBraid(ctx, "Braid, "+layout.name, w.Iters, access) })
			if err != nil {
				return err
			}
			stated, err := s.statedWorth(ctx, layout.hosts[0])
			if err == nil {
				s.compareWorth(stated, moved, ring)
			}
			return err
		}, "--http", statusAddr)
		if err != nil {
			return err
		}
	}
	return nil
}

// carried returns the bytes that cross the ranks' links, both ways, while a job runs.
func (s *stage) carried(job func() (float64, error)) (int64, error) {
	before, err := s.linkBytes()
	if err == nil {
		_, err = job()
	}
	if err != nil {
		return 0, err
	}
	after, err := s.linkBytes()
	return after - before, err
}

func (s *stage) linkBytes() (sum int64, err error) {
	leaf := s.net.Leaves[0]
	for _, host := range s.net.Hosts[:s.Ranks] {
		for _, ends := range [][2]*testnet.Node{{host, leaf}, {leaf, host}} {
			sent, err := ends[0].Sent(ends[1])
			if err != nil {
				return 0, err
			}
			sum += sent
		}
	}
	return sum, nil
}

// statedWorth asks a switchd about the one job that it has served, as an operator would.
func (s *stage) statedWorth(ctx context.Context, at *testnet.Node) (server.Worth, error) {
	for deadline := time.Now().Add(endWait); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		text, err := at.Run(s.Switchd, "status", "--json", "--http", statusAddr)
		var status server.Status
		if err == nil {
			err = json.Unmarshal([]byte(text), &status)
		}
		if err != nil {
			return server.Worth{}, err
		}
		if len(status.Jobs) == 0 && len(status.Ended) > 0 {
			return status.Ended[0].Worth, nil
		}
	}
	return server.Worth{}, fmt.Errorf("the switchd on %s has no job that has ended", at.Name)
}

func (s *stage) compareWorth(stated server.Worth, moved, ring int64) {
	if ring == 0 {
		ring = int64(stated.Ring)
	}
	counted := 1 - float64(moved)/float64(ring)
	s.Say("    %-26s %12s %12s", "", "stated", "on the links")
	s.Say("    %-26s %12.1f %12.1f", "moved, MiB", float64(stated.Moved)/(1<<20), float64(moved)/(1<<20))
	s.Say("    %-26s %12.1f %12.1f", "a ring, MiB", float64(stated.Ring)/(1<<20), float64(ring)/(1<<20))
	s.Say("    %-26s %11.1f%% %11.1f%%  (off by %.1f%% of that)", "saving", 100*stated.Saving, 100*counted, 100*math.Abs(stated.Saving/counted-1))
}
