//go:build system

package launchtest

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
)

// byHand starts rank i on host i, with the variables that a function gives for it.
func (c *cluster) byHand(t *testing.T, variables func(i int) string) (ranks []*run) {
	for i, host := range c.Hosts {
		ranks = append(ranks, c.start(t, host, line(fmt.Sprintf("BRAID_JOB=test BRAID_RANK=%d BRAID_WORLD_SIZE=%d", i, len(c.Hosts)), variables(i), c.rank(1))...))
	}
	return ranks
}

func allFinish(ranks []*run) {
	for i, r := range ranks {
		r.finishes(fmt.Sprintf("%d/%d@h%[1]d", i, len(ranks)))
	}
}

func nft(t *testing.T, node *testnet.Node, command string) string {
	out, err := node.Run(need.Program(t, "nft"), command)
	require.NoError(t, err)
	return out
}

// filter gives a node a chain of rules, and returns a function that reads the bytes of their counters.
func filter(t *testing.T, node *testnet.Node, hook, rules string) func() []int {
	nft(t, node, fmt.Sprintf("table ip test { chain %[1]s { type filter hook %[1]s priority 0; %s; }; }", hook, rules))
	return func() (counts []int) {
		for _, match := range regexp.MustCompile(`bytes (\d+)`).FindAllStringSubmatch(nft(t, node, "list chain ip test "+hook), -1) {
			n, err := strconv.Atoi(match[1])
			require.NoError(t, err)
			counts = append(counts, n)
		}
		return counts
	}
}

// tensorBytes is what each rank sums.
const tensorBytes = 8 * elements

func TestSiteVariablesChooseTheRailAndTheClass(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testnet.Config{Leaves: 1, HostsPerLeaf: 2, SecondRail: true})
	first := filter(t, c.Leaves[0], "forward", "udp dport 7401 accept; udp sport 7401 accept; meta l4proto udp counter")
	second := filter(t, c.Leaves[1], "forward", "ip dscp 34 counter; meta l4proto udp ip dscp != 34 counter")
	allFinish(c.byHand(t, func(i int) string {
		return "BRAID_RENDEZVOUS=h0:7401 BRAID_TRAFFIC_CLASS=136 NCCL_IB_TC=106 NCCL_SOCKET_IFNAME==" + c.Hosts[i].Port(c.Leaves[1])
	}))
	require.Equal(t, []int{0}, first())
	require.Greater(t, second()[0], 2*tensorBytes)
	require.Zero(t, second()[1])
}

func TestGloosVariableChoosesTheRailAndRoCEsClassIsLeftAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testnet.Config{Leaves: 1, HostsPerLeaf: 2, SecondRail: true})
	first := filter(t, c.Leaves[0], "forward", "udp dport 7401 accept; udp sport 7401 accept; meta l4proto udp counter")
	second := filter(t, c.Leaves[1], "forward", "ip dscp 0 counter; ip dscp 26 counter")
	allFinish(c.byHand(t, func(i int) string {
		return "BRAID_RENDEZVOUS=h0:7401 NCCL_IB_TC=106 GLOO_SOCKET_IFNAME=" + c.Hosts[i].Port(c.Leaves[1])
	}))
	require.Equal(t, []int{0}, first())
	require.Greater(t, second()[0], 2*tensorBytes)
	require.Zero(t, second()[1])
}

func TestAFirewallNeedOpenOnlyTheRange(t *testing.T) {
	t.Parallel()
	for name, meeting := range map[string]string{"switch": viaSwitch, "rendezvous": "RANK=0 WORLD_SIZE=3 MASTER_ADDR=h0 MASTER_PORT=29500"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, testnet.Star(3, testnet.Unshaped))
			var counters []func() []int
			for _, host := range c.Hosts {
				counters = append(counters, filter(t, host, "input", "iif lo accept; udp dport 7500-7503 counter accept; meta l4proto udp counter; ip protocol != icmp drop"))
			}
			allFinish(c.byHand(t, func(i int) string { return fmt.Sprint(meeting, " BRAID_PORTS=7500-7503 RANK=", i) }))
			for _, read := range counters {
				require.Greater(t, read()[0], tensorBytes)
				require.Zero(t, read()[1], "dropped")
			}
		})
	}
}

// Each host is known outside by an address that it does not have, and its own leads nowhere.
func TestRanksBehindNAT(t *testing.T) {
	t.Parallel()
	outside := func(i int) string { return fmt.Sprint("198.18.9.", i+1) }
	for name, meeting := range map[string]string{"switch": viaSwitch, "rendezvous": "BRAID_RENDEZVOUS=" + outside(0) + ":7500"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, testnet.Star(2, testnet.Unshaped))
			filter(t, c.Leaves[0], "forward", "ip daddr 198.18.0.0/24 drop")
			for i, host := range c.Hosts {
				_, err := c.Leaves[0].Shell(fmt.Sprintf("ip route add %s via %v dev %s onlink", outside(i), host.Addr, c.Leaves[0].Port(host)))
				require.NoError(t, err)
				nft(t, host, fmt.Sprintf(`table ip nat {
					chain in { type nat hook prerouting priority -100; ip daddr %[1]s dnat to %[2]v; }
					chain out { type nat hook postrouting priority 100; oif != lo snat to %[1]s; }
				}`, outside(i), host.Addr))
			}
			allFinish(c.byHand(t, func(i int) string { return meeting + " BRAID_PORTS=7500-7509 BRAID_ADVERTISE=" + outside(i) }))
		})
	}
}

func TestRanksWaitForASwitchsNameToAppear(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testnet.Star(2, testnet.Unshaped))
	ranks := c.byHand(t, func(int) string { return "BRAID_SWITCH=braid.test:7400" })
	for i, r := range ranks {
		r.says("still waiting for an address")
		c.setHosts(t, c.Hosts[i], c.Leaves[0].Addr.String()+" braid.test\n")
	}
	allFinish(ranks)
}
