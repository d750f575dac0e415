package compare

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/cores"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

func TestOnlyBraidIsBehindTheFirewall(t *testing.T) {
	c := &cluster.Cluster{Network: testnet.ForTest(t, testnet.Star(1, testnet.Unshaped))}
	var rules string
	look := func(context.Context, *cluster.Cluster, turn) (err error) {
		rules, err = c.Network.Hosts[0].Run("nft", "list", "ruleset")
		return err
	}
	own, peer, direct := &contender{name: braid, run: look}, &contender{name: gloo, run: look}, &contender{name: braidDirect}
	firewall([]*contender{own, peer, direct})
	require.NoError(t, own.run(t.Context(), c, turn{}))
	assert.Contains(t, rules, "udp drop")
	require.NoError(t, peer.run(t.Context(), c, turn{}))
	assert.Empty(t, rules)
	assert.ErrorIs(t, direct.missing, errFirewalled)

	o := Options{Network: "star", Ranks: 2, Firewall: true}
	assert.Contains(t, o.layout().String(), "the peers have no firewall")
	assert.True(t, o.layout().export().Firewall)
}

func TestOpenMPIPollsOnlyOnCoresOfItsOwn(t *testing.T) {
	c := &cluster.Cluster{Ranks: 2}
	line := func() string { return strings.Join(peer{program: "rank"}.mpiPlaced(c, turn{}.args()), " ") }
	assert.Regexp(t, "^--mca mpi_yield_when_idle 1 -np 1 rank .* : -np 1 rank ", line())
	var err error
	c.Cores, err = cores.Divide(cores.Set{3, 5}, cores.Demand{Processes: 2, Each: 1}, cores.Demand{}, false)
	require.NoError(t, err)
	assert.Regexp(t, "^--mca mpi_yield_when_idle 0 -np 1 taskset --cpu-list 3 rank .* : -np 1 taskset --cpu-list 5 rank ", line())
}
