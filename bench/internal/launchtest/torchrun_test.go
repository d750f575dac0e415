//go:build peers

package launchtest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
)

func TestTorchrun(t *testing.T) {
	t.Parallel()
	torchrun := line(need.Peer(t, "torchrun"), "--nproc-per-node 2 --no-python")
	scenario := func(name string, test func(*testing.T, *cluster)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newCluster(t, testnet.Star(2, testnet.Unshaped)))
		})
	}

	scenario("two nodes with only a key, and a restart", func(t *testing.T, c *cluster) {
		crashed := filepath.Join(t.TempDir(), "crashed")
		node := func(i int) *run {
			return c.start(t, c.Hosts[i], line("BRAID_DEAD_AFTER=5s", torchrun,
				"--nnodes 2 --master-addr h0 --max-restarts 3 --node-rank", i, c.rank(1, "crash", crashed))...)
		}
		a, b := node(0), node(1)
		a.finishes("0/4@h0 1/4@h0")
		b.finishes("2/4@h1 3/4@h1")
		require.FileExists(t, crashed)
	})

	// Both have the id "none", the address 127.0.0.1 and the same port.
	scenario("two jobs with the defaults at one switch", func(t *testing.T, c *cluster) {
		dir := t.TempDir()
		a := c.start(t, c.Hosts[0], line(viaSwitch, torchrun, "--master-port 29500", c.rank(2, "hold", dir))...)
		b := c.start(t, c.Hosts[1], line(viaSwitch, torchrun, "--master-port 29500", c.rank(3, "hold", dir))...)
		together(t, dir, 4, a, b)
		a.finishes("0/2@h0 1/2@h0")
		b.finishes("0/2@h1 1/2@h1")
	})

	scenario("under srun", func(t *testing.T, c *cluster) {
		c.startSlurm(t)
		c.start(t, c.Leaves[0], line("srun -N2", torchrun, "--nnodes 2 --rdzv-backend c10d --rdzv-endpoint h0:29400", c.rank(4))...).
			finishes("0/4@h0 1/4@h0 2/4@h1 3/4@h1")
	})
}
