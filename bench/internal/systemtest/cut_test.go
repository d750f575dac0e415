package systemtest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// drop makes a node discard the UDP and TCP packets that match at a netfilter hook.
func (s *site) drop(node *testnet.Node, hook, match string) {
	s.filter(node, hook, "meta l4proto { udp, tcp } "+match)
}

func (s *site) filter(node *testnet.Node, hook, match string) {
	s.shell(node, fmt.Sprintf("nft 'table inet cut { chain doomed { type filter hook %s priority 0; %s drop; }; }'", hook, match))
}

func TestRankCutOff(t *testing.T) {
	s := newSite(t, star(3))
	s.switchOn(s.Leaves[0])
	all := s.join()
	all.spin()
	require.NoError(t, s.Cut(s.Hosts[0], s.Leaves[0]))
	all[1:].lose(0)
	all[:1].lose(1, 2)
	all[1:].shrink(1, 2)
	all[0].refused("too few ranks")
	all[1:].finish()
}

func TestOneWayCut(t *testing.T) {
	t.Parallel()
	for name, hook := range map[string]string{"deaf": "input", "mute": "postrouting"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(4))
			s.switchOn(s.Leaves[0])
			all := s.join()
			all.spin()
			s.drop(s.Hosts[1], hook, "")
			rest := all.without(1)
			rest.lose(1)
			require.NotNil(t, all[1].reply().Lost)
			rest.shrink(0, 2, 3)
			all[1].refused("too few ranks|" + excluded)
			rest.finish()
		})
	}
}

// The halves are equal, and the switch is with the one that may not go on.
func TestPartition(t *testing.T) {
	s := newSite(t, testnet.Clos(2, 2, 1, testnet.Unshaped))
	s.switchOn(s.Leaves[1])
	all := s.join()
	all.spin()
	require.NoError(t, s.Cut(s.Leaves[0], s.Spines[0]))
	all[:2].lose(2, 3)
	all[2:].lose(0, 1)
	all[:2].shrink(0, 1)
	all[2].refused("too few ranks")
	require.NoError(t, s.Mend(s.Leaves[0], s.Spines[0]))
	all[3].refused("too few ranks|" + excluded)
	all[:2].useSwitches(1)
	all[:2].finish()
}

func TestOneRankLosesTheSwitch(t *testing.T) {
	t.Parallel()
	for hook, match := range map[string]string{"input": "ip saddr", "postrouting": "ip daddr"} {
		t.Run(hook, func(t *testing.T) {
			s := newSite(t, star(4))
			s.switchOn(s.Leaves[0])
			all := s.join()
			all.useSwitches(1)
			all.spin()
			s.filter(s.Hosts[1], hook, fmt.Sprint(match, " ", s.Leaves[0].Addr))
			all[1:2].useSwitches(0)
			all.advance()
			s.shell(s.Hosts[1], "nft delete table inet cut")
			all.useSwitches(1)
			all.halt()
			all.finish()
		})
	}
}

// Polls still get through, so only the data shows that the switch is of no use.
func TestSwitchStopsTakingLargePackets(t *testing.T) {
	s := newSite(t, star(3))
	s.switchOn(s.Leaves[0])
	all := s.join()
	all.useSwitches(1)
	all.spin()
	s.drop(s.Leaves[0], "input", "meta length gt 1000")
	all.advance()
	all.halt()
	all.finish()
}

func TestJoinSaysWhenRanksCannotReachEachOther(t *testing.T) {
	s := newSite(t, star(3))
	s.set("BRAID_TRANSPORT", "^shm,stream") // or the switch would forward between them
	s.switchOn(s.Leaves[0])
	s.drop(s.Hosts[1], "input", "ip saddr "+s.Hosts[2].Addr.String())
	for _, r := range s.launch() {
		require.Regexp(t, `rank [12]\b`, r.reply().Err)
	}
}
