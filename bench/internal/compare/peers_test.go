//go:build peers

// These tests need the large download of install-peers.sh, in $BRAID_PEERS, and root.

package compare

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/pattern"
	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

func TestPeersAreRightAndNoticeWrongResults(t *testing.T) {
	testnet.Require(t)
	o := Options{
		Ranks: 2, Contenders: []string{"gloo", "mpi"}, Peers: os.Getenv("BRAID_PEERS"),
		Sizes: []option.Size{8, 300 << 10}, Warmup: 1, Iters: 2, MostIters: 5, Batch: 100, Timeout: 2 * time.Minute,
	}
	c, err := cluster.OnNetwork(t.Context(), testnet.Star(o.Ranks, testnet.Unshaped))
	require.NoError(t, err)
	defer func() { assert.NoError(t, c.Close()) }()
	for _, who := range o.enlist(t.Context(), c.Dir) {
		require.NoError(t, who.missing)
		run := who.run
		for _, o.Collective = range []string{workload.AllReduce, workload.Broadcast, workload.AllGather, workload.ReduceScatter} {
			who.run, who.series = run, make([]series, len(o.Sizes))
			require.NoError(t, o.takeTurn(t.Context(), c, who), "%s %s", who.name, o.Collective)
			assert.Len(t, who.series[0].times, 5)
			assert.Len(t, who.series[1].times, 4)
			assert.Positive(t, slices.Min(who.series[1].rankCPU))
			if who.name == gloo && o.Collective != workload.ReduceScatter {
				continue // it is slow to start, and has one check for all
			}
			who.run = func(ctx context.Context, c *cluster.Cluster, turn turn) error {
				require.NoError(t, os.WriteFile(filepath.Join(turn.dir, "input-0"), make([]byte, 4*pattern.Period), 0o600))
				return run(ctx, c, turn)
			}
			assert.ErrorContains(t, o.takeTurn(t.Context(), c, who), "00 wrong elements", "%s %s", who.name, o.Collective)
		}
	}
}
