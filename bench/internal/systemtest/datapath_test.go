//go:build system

package systemtest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/switchd/server"
)

const statusAddress = "127.0.0.1:7401" // in the switch's own namespace

func (s *site) fastSwitchOn(node *testnet.Node, args ...string) *switchd {
	return startSwitchd(s.t, node, fmt.Sprint(":", port), append(args, "--key-file", s.keyFile, "--http", statusAddress)...)
}

func (s *site) status(node *testnet.Node) (status server.Status) {
	out, err := node.Run(switchdPath, "status", "--http", statusAddress, "--json")
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal([]byte(out), &status))
	return status
}

// sumUntil makes sums of two windows until a switch's status shows what is wanted.
func (s *site) sumUntil(all ranks, node *testnet.Node, what string, happened func(server.Status) bool) {
	eventually(s.t, what, func() bool {
		all.tell(order{Do: "sum", Count: 500_000}).succeed()
		return happened(s.status(node))
	})
}

func usesShards(n int) func(server.Status) bool {
	return func(status server.Status) bool {
		for i, shard := range status.Shards {
			if shard.Partials > 0 != (i < n) {
				return false
			}
		}
		return true
	}
}

func TestKernelCopiesResults(t *testing.T) {
	t.Parallel()
	for _, ipv6 := range []bool{false, true} {
		t.Run(fmt.Sprint("IPv6=", ipv6), func(t *testing.T) {
			config := star(4)
			config.IPv6 = ipv6
			s := newSite(t, config)
			leaf := s.Leaves[0]
			s.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch")
			sw, all := s.fastSwitchOn(leaf, "--shards", "2", "--spread", "--fanout"), s.join()
			sw.await("steering=ebpf")
			s.sumUntil(all, leaf, "both shards work, and the kernel copies", func(status server.Status) bool {
				return usesShards(2)(status) && status.Counters.Cloned > 40
			})
			counters := s.status(leaf).Counters
			require.Less(t, counters.Resent, counters.Shared/4, "the copies arrive")

			sw.kill()
			all.sum()
			sw = s.fastSwitchOn(leaf, "--fanout", "--disable", "fanout")
			s.sumUntil(all, leaf, "results are shared", func(status server.Status) bool { return status.Counters.Shared > 1000 })
			require.Zero(t, s.status(leaf).Counters.Cloned)
			all.finish()
			sw.stop()
		})
	}
}

func TestSwitchdWithoutPrivilegeStillHasShards(t *testing.T) {
	s := newSite(t, star(3))
	leaf := s.Leaves[0]
	s.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch")
	start := func(args ...string) *process {
		common := []string{"--bounding-set=-all", switchdPath, "--listen", fmt.Sprint(":", port), "--key-file", s.keyFile}
		sw := newProcess(t, "switchd", leaf, need.Program(t, "setpriv"), append(common, args...)...)
		sw.start()
		return sw
	}
	refused := start("--fanout")
	require.Equal(t, 1, refused.exitCode())
	require.Regexp(t, "--fanout: .*CAP_BPF", refused.output.String())

	start("--http", statusAddress, "--shards", "2", "--spread").await("steering=classic fanout=false")
	all := s.join()
	s.sumUntil(all, leaf, "both shards work", usesShards(2))
	all.finish()
}

// The spine has fewer shards than the leaves, so only its planes are whole.
func TestFabricUsesThePlanesThatAllSwitchesHave(t *testing.T) {
	s := newSite(t, testnet.Clos(2, 2, 1, testnet.Unshaped))
	spine := s.fastSwitchOn(s.Spines[0], "--shards", "2")
	var all ranks
	for l, leaf := range s.Leaves {
		s.fastSwitchOn(leaf, "--shards", "3", "--spread", "--peer", addressOf(s.Spines[0]))
		s.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch")
		for r := 2 * l; r < 2*l+2; r++ {
			all = append(all, s.start(r, fmt.Sprint("BRAID_RANK=", r)))
		}
	}
	all.succeed()
	s.sumUntil(all, s.Spines[0], "both planes cross the spine", usesShards(2))
	require.True(t, usesShards(2)(s.status(s.Leaves[0])))
	require.Len(t, s.status(s.Spines[0]).Links, 2)
	require.Zero(t, s.status(s.Spines[0]).Counters.Dropped["stranger"])
	spine.kill()
	all.finish()
}

func TestXDPFeedsEveryShard(t *testing.T) {
	s := newSite(t, star(3))
	leaf := s.Leaves[0]
	var ports []string
	for _, host := range s.Hosts {
		ports = append(ports, leaf.Port(host))
	}
	attached := func() int { return strings.Count(s.shell(leaf, "ip link"), "prog/xdp") }
	s.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch")
	args := []string{"--xdp", strings.Join(ports, ","), "--shards", "2", "--spread"}
	sw, all := s.fastSwitchOn(leaf, slices.Clone(args)...), s.join()
	require.Equal(t, len(ports), attached())
	s.sumUntil(all, leaf, "both shards work", usesShards(2))
	require.Positive(t, s.status(leaf).Counters.Handed)
	sw.stop()
	sw.await(`xdp: detached" received=[1-9]\d{3,} sent=[1-9]\d{3,}`)

	s.fastSwitchOn(leaf, args...).kill()
	eventually(t, "the kernel detaches the programs", func() bool { return attached() == 0 })
	all.finish()
}
