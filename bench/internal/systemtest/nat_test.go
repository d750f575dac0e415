//go:build system

package systemtest

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

const forwarded = "a switchd forwards between them"

// wallIn leaves hosts nothing but the TCP connections that they dial.
func (s *site) wallIn(hosts ...*testnet.Node) {
	for _, host := range hosts {
		s.firewall(host, "")
		s.filter(host, "output", "oif != lo "+anyUDP)
	}
}

// walledSite has such hosts, and switches at consecutive ports.
func walledSite(t *testing.T, hosts, switches int, args ...string) (*site, []*switchd) {
	s := newSite(t, star(hosts))
	s.patient()
	s.wallIn(s.Hosts...)
	return s, s.switchesOn(s.Leaves[0], switches, args...)
}

func (s *site) switchesOn(node *testnet.Node, n int, args ...string) (all []*switchd) {
	var list string
	for i := range n {
		all = append(all, s.switchAt(node, port+i, args...))
		list += fmt.Sprint(",", node.Addr, ":", port+i)
	}
	s.set("BRAID_SWITCH", list[1:])
	return all
}

func (s *site) switchAt(node *testnet.Node, port int, args ...string) *switchd {
	return startSwitchd(s.t, node, fmt.Sprint(":", port), append(args, "--key-file", s.keyFile)...)
}

// masquerade makes every leaf a NAT, behind which its hosts are 192.168.7.2 and up.
func (s *site) masquerade() {
	for i, host := range s.Hosts {
		leaf, private := s.LeavesOf(i)[0], fmt.Sprint("192.168.7.", 2+i%(len(s.Hosts)/len(s.Leaves)))
		s.shell(host, fmt.Sprintf("ip addr flush dev eth0; ip addr add %s peer 192.168.7.1 dev eth0; ip route add default via 192.168.7.1", private))
		s.shell(leaf, fmt.Sprintf("ip addr add 192.168.7.1 peer %s dev %s", private, leaf.Port(host)))
	}
	for _, leaf := range s.Leaves {
		s.shell(leaf, `nft 'table ip nat { chain out { type nat hook postrouting priority 100; oifname "to-spine*" masquerade random; }; }'`)
	}
	s.set("BRAID_PORTS", "7500-7502")
}

func (all ranks) tour() {
	all[0].t.Helper()
	all.tell(order{Do: "tour", Count: 30_000}).succeed()
}

// doEverything ends with the death of rank 0, and with a replacement for it if the job has a name.
func (s *site) doEverything(replace bool) {
	all := s.join()
	all[0].await(forwarded)
	all.useSwitches(1)
	all.tour()
	all.tell(order{Do: "tour halves", Count: 30_000}).succeed()
	all.spin()
	all[0].kill()
	all[1:].lose(0)
	all[1:].shrink(1, 2, 3)
	all = all[1:]
	all.tour()
	if replace {
		all = all.admit(s.start(0, "BRAID_REPLACEMENT=1"))
	}
	all.finish()
}

func TestRanksThatCanOnlyDialOut(t *testing.T) {
	t.Parallel()
	t.Run("by default", func(t *testing.T) {
		s, sw := walledSite(t, 4, 1)
		s.doEverything(true)
		sw[0].stop()
	})
	t.Run("encrypted, by ticket, in shards", func(t *testing.T) {
		s, sw := walledSite(t, 4, 1, "--encrypt", "--shards", "3", "--spread")
		s.set("BRAID_ENCRYPT", 1).set(ticketFile, filepath.Join(t.TempDir(), "ticket"))
		s.doEverything(false)
		sw[0].stop()
	})
	t.Run("as a tenant", func(t *testing.T) {
		dir := t.TempDir()
		key := filepath.Join(dir, "alice.key")
		require.NoError(t, os.WriteFile(key, []byte("the key of one tenant alone"), 0o600))
		s, sw := walledSite(t, 3, 1, "--tenants", dir)
		all := s.set("BRAID_KEY_FILE", key).join()
		all.tour()
		all.finish()
		sw[0].stop()
	})
}

func TestRanksBehindNATsWithTheSameAddresses(t *testing.T) {
	t.Parallel()
	for name, udp := range map[string]bool{"with UDP": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, testnet.Clos(2, 2, 1, testnet.Unshaped))
			s.patient()
			s.masquerade()
			for _, leaf := range s.Leaves {
				if !udp {
					s.filter(leaf, "forward", anyUDP+` oifname "to-spine*"`)
				}
			}
			sw := s.switchOn(s.Spines[0])
			s.doEverything(true)
			sw.stop()
		})
	}
}

// Where main ports reach each other, or TCP does, the switch is as expendable as anywhere.
func TestRanksThatReachEachOtherNeedNoSwitch(t *testing.T) {
	t.Parallel()
	for name, restrict := range map[string]func(*site, *testnet.Node){
		"one takes answers": func(s *site, host *testnet.Node) {
			if host == s.Hosts[1] {
				s.firewall(host, "")
			}
		},
		"all take answers": func(s *site, host *testnet.Node) { s.firewall(host, "") },
		"all take TCP":     func(s *site, host *testnet.Node) { s.filter(host, "input", anyUDP) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(4))
			s.patient()
			for _, host := range s.Hosts {
				restrict(s, host)
			}
			sw := s.switchOn(s.Leaves[0])
			all := s.join()
			all.useSwitches(1)
			all.tour()
			sw.kill()
			all.tour()
			all.finish()
		})
	}
}

func TestSomeRanksAreClosedIn(t *testing.T) {
	t.Parallel()
	for name, closeIn := range map[string]func(*site){
		"rank 0 dials out":     func(s *site) { s.wallIn(s.Hosts[0]) },
		"two others dial out":  func(s *site) { s.wallIn(s.Hosts[1:3]...) },
		"rank 0 is behind NAT": func(s *site) { s.behindNAT(0) },
		"rank 2 is behind NAT": func(s *site) { s.behindNAT(2) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(4))
			s.patient()
			closeIn(s)
			sw := s.switchOn(s.Leaves[0])
			all := s.join()
			all.useSwitches(1)
			all.tour()
			all.finish()
			sw.stop()
		})
	}
}

func TestClosedInRanksLoseTheirSwitch(t *testing.T) {
	t.Parallel()
	t.Run("and have another", func(t *testing.T) {
		s, switches := walledSite(t, 3, 2)
		all := s.join()
		all.useSwitches(2)
		for i, sw := range switches { // whichever forwards, it dies once
			all.spin()
			sw.kill()
			all.useSwitches(1)
			all.advance()
			all.halt()
			all.tour()
			s.switchAt(s.Leaves[0], port+i)
			all.useSwitches(2)
		}
		all.finish()
	})
	t.Run("which hangs, and have another", func(t *testing.T) {
		s, switches := walledSite(t, 3, 2)
		all := s.join()
		for _, sw := range switches {
			all.useSwitches(2)
			sw.signal(syscall.SIGSTOP)
			all.tour()
			all.useSwitches(1)
			sw.signal(syscall.SIGCONT)
		}
		all.finish()
	})
	t.Run("until it restarts", func(t *testing.T) {
		s, switches := walledSite(t, 3, 1)
		all := s.join()
		all.spin()
		switches[0].kill()
		all.useSwitches(0)
		s.switchAt(s.Leaves[0], port)
		all.advance()
		all.useSwitches(1)
		all.halt()
		all.tour()
		all.finish()
	})
	t.Run("for good", func(t *testing.T) {
		s, switches := walledSite(t, 3, 1)
		all := s.join()
		all.spin()
		switches[0].kill()
		for i, r := range all {
			ranks{r}.lose((i+1)%3, (i+2)%3)
			require.Contains(t, r.output.String(), "no switchd is left")
		}
		all.do("close")
	})
	t.Run("after the firewalls have opened", func(t *testing.T) {
		s, switches := walledSite(t, 3, 1)
		all := s.join()
		all.spin()
		for _, host := range s.Hosts {
			s.shell(host, "nft flush ruleset")
		}
		switches[0].kill()
		all.useSwitches(0)
		all.advance()
		all.halt()
		all.tour()
		all.finish()
	})
}

// Probes get through, and no direct connection can take the data.
func TestPolicedUDPBehindFirewalls(t *testing.T) {
	s := newSite(t, star(3))
	s.patient()
	s.switchOn(s.Leaves[0])
	for _, host := range s.Hosts {
		s.firewall(host, "")
	}
	all := s.join()
	for _, host := range s.Hosts {
		s.filter(host, "input", "iif != lo "+anyUDP+" limit rate over 50 kbytes/second")
	}
	all.tell(order{Do: "sum", Count: 1_000_000}).succeed()
	all[0].await(forwarded)
	all.finish()
}

func TestFirewallsCloseDuringASum(t *testing.T) {
	s := newSite(t, star(3))
	s.patient()
	s.switchOn(s.Leaves[0])
	all := s.join()
	all.spin()
	s.wallIn(s.Hosts...)
	all.advance()
	all.halt()
	all.tour()
	all.useSwitches(1)
	all.finish()
}
