package compare

import (
	"context"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// A Method times single jobs as a comparison does, for commands that arrange the network themselves.
type Method struct {
	Count         int // of float32 in the tensor
	Warmup, Iters int
}

// A Timing is what one job measured.
type Timing struct {
	Times []time.Duration // of each timed sum, on its slowest rank
	Merge float64         // contributions in each partial that reached a leader; zero from other libraries
}

// Braid times a new job of Braid.
func (m Method) Braid(ctx context.Context, c *cluster.Cluster, access cluster.Access) (Timing, error) {
	return m.time(ctx, c, braidRunner(access))
}

// Gloo is that library, found and ready to run on one cluster.
type Gloo struct{ peer peer }

// FindGloo looks where install-peers.sh put it. The error says what is missing.
func FindGloo(ctx context.Context, c *cluster.Cluster, peersDir string) (Gloo, error) {
	p, err := prepareGloo(ctx, peersDir, c.Dir)
	return Gloo{p}, err
}

// Gloo times a new job of Gloo.
func (m Method) Gloo(ctx context.Context, c *cluster.Cluster, g Gloo) (Timing, error) {
	return m.time(ctx, c, g.peer.runGloo)
}

func (m Method) time(ctx context.Context, c *cluster.Cluster, run runner) (Timing, error) {
	t := turn{ranks: c.Ranks, warmup: m.Warmup, iters: []int{m.Iters}, shapes: []workload.Shape{{Count: m.Count, Batch: 1, InPlace: true}}}
	measured := make([]series, 1)
	err := t.take(ctx, c, run, measured)
	return Timing{Times: measured[0].times, Merge: measured[0].merge()}, err
}
