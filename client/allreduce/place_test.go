package allreduce_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/switchd/server"
	"github.com/braid-collectives/braid/wire"
)

const twoLeaves = "SwitchName=top Switches=l[0-1]\nSwitchName=l0 Nodes=n[0,2]\nSwitchName=l1 Nodes=n[1,3,5]"

func saveText(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheCardNamesNodeAndLeaf(t *testing.T) {
	t.Setenv("BRAID_TOPOLOGY", saveText(t, twoLeaves))
	t.Setenv("SLURM_TOPOLOGY_ADDR", "top.l7.n9")
	t.Setenv("SLURM_TOPOLOGY_ADDR_PATTERN", "switch.switch.node")
	for node, leaf := range map[string]string{"n3": "l1", "n9": "l7"} {
		t.Setenv("BRAID_NODE", node)
		var card *wire.Card
		_, err := allreduce.JoinWith(t.Context(), newJob(t, 2).Config, func(_ context.Context, ticket []byte) ([]byte, error) {
			h, err := wire.ParseHandshake(ticket)
			if err == nil {
				card, err = h.Message.(*wire.Found).Owner, errors.New("seen enough")
			}
			return nil, err
		})
		require.ErrorContains(t, err, "seen enough")
		require.Equal(t, node, card.Name)
		require.Equal(t, topology.LeafID(leaf), card.Leaf)
	}
}

func TestRanksUseTheirNearestSwitchesAndStrangersAnother(t *testing.T) {
	t.Parallel()
	j := newJob(t, 6)
	top := j.through(server.Config{})
	l0, l1 := j.through(server.Config{Peers: []string{top.Addr().String()}}), j.through(server.Config{Peers: []string{top.Addr().String()}})
	j.Switch, j.Topology = "", saveText(t, twoLeaves)
	j.SwitchMap = saveText(t, fmt.Sprintf("top %v\nl0 %v\nl1 %v", top.Addr(), l0.Addr(), l1.Addr()))
	var waits []func() (*allreduce.Group, error)
	for r := range j.WorldSize {
		j.Node = fmt.Sprint("n", r)
		waits = append(waits, j.begin(r))
	}
	var all groups
	for _, wait := range waits {
		g, err := wait()
		require.NoError(t, err)
		all = append(all, g)
	}
	require.Eventually(t, func() bool { return top.Stats().Ranks == 1 && l0.Stats().Ranks == 2 && l1.Stats().Ranks == 3 }, patience, tick)
	all.sum(t, 50_000)
	require.Regexp(t, `not in the topology.* node=n4`, j.log.String())
}

func TestABadTopologyFailsJoin(t *testing.T) {
	j := newJob(t, 2)
	j.Topology = saveText(t, twoLeaves+"\nSwitchName=x Switches=l9")
	_, err := allreduce.Join(t.Context(), j.Config)
	require.ErrorContains(t, err, "BRAID_TOPOLOGY: "+j.Topology+`:4: switch "x" lists unknown child "l9"`)
}
