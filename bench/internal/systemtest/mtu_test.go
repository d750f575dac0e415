package systemtest

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// setMTU changes one end of a link. The other end is not told.
func (s *site) setMTU(node, towards *testnet.Node, mtu int) {
	s.shell(node, fmt.Sprint("ip link set ", node.Port(towards), " mtu ", mtu))
}

func (s *site) setRailMTU(rail, mtu int) {
	for _, host := range s.Hosts {
		s.setMTU(host, s.Leaves[rail], mtu)
		s.setMTU(s.Leaves[rail], host, mtu)
	}
}

func TestMTUsBelowIPv6s(t *testing.T) {
	t.Parallel()
	for _, mtu := range []int{1220, 576} {
		t.Run(fmt.Sprint(mtu), func(t *testing.T) {
			config := star(5) // more cards than one datagram holds
			config.MTU = mtu
			s := newSite(t, config)
			s.set("BRAID_TRANSPORT", "switch,direct").set("BRAID_NODE", fmt.Sprintf("%064d", 0))
			s.carries(s.switchOn(s.Leaves[0]), mtu-28)
		})
	}
}

func TestMTUFallsInMidJob(t *testing.T) {
	t.Parallel()
	for name, lower := range map[string]func(*site){
		"on every link":      func(s *site) { s.setRailMTU(0, 1500) },
		"on a rank's NIC":    func(s *site) { s.setMTU(s.Hosts[1], s.Leaves[0], 1220) },
		"on a router's port": func(s *site) { s.setMTU(s.Leaves[0], s.Hosts[1], 1500) },
	} {
		for _, switches := range []int{0, 1} {
			t.Run(fmt.Sprint(name, " with ", switches, " switches"), func(t *testing.T) {
				config := star(3)
				config.MTU = 9000
				s := newSite(t, config)
				if switches > 0 {
					s.switchOn(s.Leaves[0])
				} else {
					s.set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0]))
				}
				all := s.join()
				all.useSwitches(switches)
				all.spin()
				lower(s)
				all.advance()
				all.useSwitches(switches)
				all.halt()
				all.finish()
			})
		}
	}
}

func TestMTUFallsBetweenEncryptingSwitches(t *testing.T) {
	config := testnet.Clos(2, 2, 1, testnet.Unshaped)
	config.MTU = 9000
	s := newSite(t, config)
	s.set("BRAID_ENCRYPT", 1)
	for i, leaf := range s.Leaves {
		startSwitchd(t, leaf, fmt.Sprint(":", port), "--key-file", s.keyFile, "--encrypt", "--peer", addressOf(s.Leaves[1-i]))
	}
	var all ranks
	for i := range s.Hosts {
		all = append(all, s.set("BRAID_SWITCH", addressOf(s.Leaves[i/2])).start(i, fmt.Sprint("BRAID_RANK=", i)))
	}
	all.succeed()
	all.useSwitches(1)
	all.spin()
	s.setMTU(s.Spines[0], s.Leaves[0], 1500)
	s.setMTU(s.Spines[0], s.Leaves[1], 1500)
	all.advance()
	all.halt()
	all.finish()
}

// The ranks meet on the first rail, which is slow. Whatever its MTU, the second must carry the job, and in long datagrams.
func TestManagementNICBesideAFastOne(t *testing.T) {
	t.Parallel()
	for _, mtus := range [][2]int{{9000, 2044}, {1500, 9000}} {
		t.Run(fmt.Sprint(mtus), func(t *testing.T) {
			config := testnet.Star(2, "1gbit")
			config.SecondRail = true
			s := newSite(t, config)
			for rail, mtu := range mtus {
				s.setRailMTU(rail, mtu)
			}
			for _, host := range s.Hosts {
				require.NoError(t, s.SetRate(host, s.Leaves[0], "10mbit"))
			}
			all := s.set("BRAID_RENDEZVOUS", netip.AddrPortFrom(s.Hosts[0].Addr, port)).join()
			for range 20 {
				require.Equal(t, 8972, all.sum()[0].Stats.Datagram)
			}
			all.finish()
			var sent [2]int64
			for rail := range sent {
				var err error
				sent[rail], err = s.Hosts[0].Sent(s.Leaves[rail])
				require.NoError(t, err)
			}
			require.Greater(t, sent[1], 3*sent[0])
		})
	}
}
