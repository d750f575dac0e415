package systemtest

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// firewall lets into a host only answers, and what the further rules accept.
func (s *site) firewall(host *testnet.Node, rules string) {
	s.shell(host, fmt.Sprintf("nft 'table inet wall { chain in { type filter hook input priority 0; policy drop; "+
		"iif lo accept; ct state established accept; %s }; }'", rules))
}

// behindNAT makes the leaf translate what host i sends to an outside address, which it returns, and forward nothing else to it.
func (s *site) behindNAT(i int) (outside string) {
	outside = fmt.Sprint("198.19.9.", i+1)
	for _, host := range s.Hosts {
		s.shell(host, fmt.Sprint("ip route add ", outside, " via ", s.Leaves[0].Addr))
	}
	s.shell(s.Leaves[0], fmt.Sprintf(`ip route add %[3]s via %[2]v; nft 'table ip nat%[1]d {
		chain through { type nat hook postrouting priority 100; ip saddr %[2]v snat to %[3]s; }
		chain to-leaf { type nat hook input priority 100; ip saddr %[2]v snat to %[3]s; }
		chain inward { type filter hook forward priority 0; ip daddr %[2]v ct direction original drop; }; }'`, i, s.Hosts[i].Addr, outside))
	return outside
}

// errors launches a job that cannot form, since no switch may forward for it, and returns each rank's error.
func (s *site) errors() (errs []string) {
	for _, r := range s.set("BRAID_TIMEOUT", 3*deadAfter).set("BRAID_TRANSPORT", "^shm,stream").launch() {
		errs = append(errs, r.reply().Err)
	}
	return errs
}

func TestFirewallsAreNamed(t *testing.T) {
	t.Parallel()
	const cannotReach = `rank 1 started, and cannot reach this process at \[198.18.0.1:\d+\].*firewall.*BRAID_PORTS`
	const noAnswer = `rank 0 \(.*\) .* not answer at \[198.18.0.1:\d+\].*firewall.*BRAID_PORTS`
	for name, c := range map[string]struct {
		atSwitch  bool
		rules     string
		zero, one string
	}{
		"switch":            {true, "", cannotReach, noAnswer},
		"open rendezvous":   {false, fmt.Sprintf("th dport %d accept;", port), cannotReach, noAnswer},
		"closed rendezvous": {false, "", "waiting for rank 1.*not started.*firewall", "no answer from 198.18.0.1:7400.*firewall"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(2))
			s.firewall(s.Hosts[0], c.rules)
			s.firewall(s.Hosts[1], c.rules)
			if c.atSwitch {
				s.switchOn(s.Leaves[0])
			} else {
				s.set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0]))
			}
			errs := s.errors()
			require.Regexp(t, c.zero, errs[0])
			require.Regexp(t, c.one, errs[1])
		})
	}
}

func TestFirewallsBetweenOtherRanksAreNamed(t *testing.T) {
	s := newSite(t, star(3))
	s.switchOn(s.Leaves[0])
	s.filter(s.Hosts[1], "input", "ip saddr "+s.Hosts[2].Addr.String())
	s.filter(s.Hosts[2], "input", "ip saddr "+s.Hosts[1].Addr.String())
	for _, err := range s.errors() {
		require.Regexp(t, `rank [12] .* does not answer rank [12] .* at \[198.18.0.[23]:\d+\].*firewall`, err)
	}
}

func TestNATIsNamed(t *testing.T) {
	t.Parallel()
	for hidden := range 2 {
		t.Run(fmt.Sprint("rank ", hidden), func(t *testing.T) {
			s := newSite(t, star(2))
			s.switchOn(s.Leaves[0])
			outside := s.behindNAT(hidden)
			for _, err := range s.errors() {
				require.Regexp(t, fmt.Sprintf("rank %d is seen at %s.*NAT.*BRAID_ADVERTISE=%[2]s", hidden, outside), err)
			}
		})
	}
}

// As in containers on two machines, each on its own default bridge.
func TestOnePrivateAddressOnBothHostsIsNamed(t *testing.T) {
	t.Parallel()
	for name, meet := range map[string]func(*site){
		"switch": func(s *site) { s.switchOn(s.Leaves[0]) },
		"ticket": func(s *site) { s.set(ticketFile, filepath.Join(s.t.TempDir(), "ticket")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(2))
			meet(s)
			for _, host := range s.Hosts {
				s.shell(host, "ip link add own type veth peer name other; ip addr add 198.19.0.2/24 dev own; ip link set own up; ip link set other up")
			}
			s.set("BRAID_INTERFACES", "own")
			err := s.errors()[1]
			require.Regexp(t, `has no address that this one can use.*198.19.0.2.*BRAID_ADVERTISE`, err)
			require.NotContains(t, err, "BRAID_KEY_FILE")
		})
	}
}
