//go:build system

package systemtest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/switchd/server"
)

// watchSidePorts returns a function that counts the bytes of data that have come to a host, before any firewall, from other
// ports of a switch than the one that it listens on.
func (s *site) watchSidePorts(host, leaf *testnet.Node) (bytes func() int) {
	s.shell(host, fmt.Sprintf("nft 'table ip side { chain in { type filter hook input priority -10; "+
		"ip saddr %v udp sport != %d meta length > 600 counter; }; }'", leaf.Addr, port))
	return func() int {
		n, err := strconv.Atoi(regexp.MustCompile(`bytes (\d+)`).FindStringSubmatch(s.shell(host, "nft list table ip side"))[1])
		require.NoError(s.t, err)
		return n
	}
}

func TestSwitchOutlivesTheHashOfItsListeningPort(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"--qps 1", "--shards 2 --spread", "--encrypt", "--fanout", "--xdp"} {
		t.Run(flags, func(t *testing.T) {
			s := newSite(t, star(3))
			leaf, args := s.Leaves[0], strings.Fields(flags)
			switch flags {
			case "--encrypt":
				s.set("BRAID_ENCRYPT", 1)
			case "--xdp":
				args = append(args, strings.Join([]string{leaf.Port(s.Hosts[0]), leaf.Port(s.Hosts[1]), leaf.Port(s.Hosts[2])}, ","))
			}
			s.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch")
			s.fastSwitchOn(leaf, args...)
			side, all := s.watchSidePorts(s.Hosts[1], leaf), s.join()
			all.useSwitches(1)
			for _, host := range s.Hosts {
				s.filter(host, "input", fmt.Sprint("udp sport ", port))
			}
			before := s.status(leaf).Counters
			s.sumUntil(all, leaf, "results come from other ports", func(status server.Status) bool {
				return side() > 8<<20 && (flags != "--fanout" || status.Counters.Cloned > before.Cloned+40)
			})
			for _, got := range all.sum() {
				require.Zero(t, got.Stats.SwitchFailures)
			}
			all.finish()

			all = s.join() // now the handshake too has to do without that port
			all.useSwitches(1)
			all.finish()
		})
	}
}

func TestSwitchKeepsToItsListeningPortBehindAFirewall(t *testing.T) {
	s := newSite(t, star(3))
	leaf, walled, open := s.Leaves[0], s.Hosts[0], s.Hosts[1]
	s.firewall(walled, fmt.Sprintf("ip saddr != %v accept;", leaf.Addr))
	toWalled, toOpen := s.watchSidePorts(walled, leaf), s.watchSidePorts(open, leaf)
	s.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch")
	s.fastSwitchOn(leaf)
	all := s.join()
	s.sumUntil(all, leaf, "the open host gets results from other ports", func(server.Status) bool { return toOpen() > 8<<20 })
	for _, got := range all.sum() {
		require.Zero(t, got.Stats.SwitchFailures)
	}
	require.Zero(t, toWalled())
	all.finish()
}
