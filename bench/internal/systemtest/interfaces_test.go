package systemtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

func (s *site) ip(node *testnet.Node, commands ...string) {
	s.shell(node, "ip -batch - <<END\n"+strings.Join(commands, "\n")+"\nEND")
}

// callFirstHost makes "head" a loopback address to the first host, which thus has no hint of where the others
// are, and the given address to those.
func (s *site) callFirstHost(addr string) string {
	name := s.nameFirstHost()
	for _, host := range s.Hosts[1:] {
		require.NoError(s.t, host.SetEtcFile("hosts", addr+" head\n"))
	}
	return name
}

func TestInterfacesChosenByAnAlias(t *testing.T) {
	t.Parallel()
	for choice, rails := range map[string]string{
		"=eth0:1":  `eth0:1/198.19.0.\d:\d+`,
		"^=eth0:1": `eth0/198.18.0.\d:\d+`,
		"=eth0":    `eth0/198.18.0.\d:\d+ eth0:1/198.19.0.\d:\d+`,
	} {
		t.Run(choice, func(t *testing.T) {
			s := newSite(t, star(2))
			for i, host := range s.Hosts {
				alias := fmt.Sprint("198.19.0.", i+1)
				s.ip(host, "addr add "+alias+"/32 dev eth0 label eth0:1", fmt.Sprintf("route add 198.19.0.0/24 via %v src %s", s.Leaves[0].Addr, alias))
				s.ip(s.Leaves[0], fmt.Sprintf("route add %s via %v", alias, host.Addr))
			}
			all := s.set("BRAID_INTERFACES", choice).set("BRAID_LOG", "info").set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0])).join()
			all[1].await(`rails="\[` + rails + ` lo/`)
			all.finish()
		})
	}
}

// The network carries nothing but a tunnel, which each host made after all its other interfaces.
func TestTheOnlyWorkingAddressIsATunnels(t *testing.T) {
	t.Parallel()
	bridge := func(name string, net, host int) []string {
		return []string{
			"link add " + name + " up type bridge", fmt.Sprintf("addr add 198.19.%d.%d/24 dev %s", net, host, name),
			fmt.Sprintf("link add port%d up master %s type veth peer name guest%[1]d", net, name), fmt.Sprintf("link set guest%d up", net),
		}
	}
	for name, c := range map[string]struct {
		count   int
		clutter func(host, i int) []string
	}{
		"six bridges":                 {6, func(host, i int) []string { return bridge(fmt.Sprint("br-", i), 10*host+i, 1) }},
		"dozens, alike on both hosts": {24, func(_, i int) []string { return bridge(fmt.Sprint("net", i), i, 1) }},
		"in another order":            {12, func(host, i int) []string { return bridge(fmt.Sprint("net", i), (i+6*host)%12, 1) }},
		"many addresses of one NIC": {9, func(host, i int) []string {
			return []string{fmt.Sprintf("addr add 198.18.%d.%d/32 dev eth0", 10+host, i+1)}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(2))
			s.filter(s.Leaves[0], "forward", "th dport != 4789")
			for h, host := range s.Hosts {
				var commands []string
				for i := range c.count {
					commands = append(commands, c.clutter(h, i)...)
				}
				s.ip(host, append(commands,
					fmt.Sprintf("link add tun0 up type vxlan id 1 dev eth0 dstport 4789 remote %v", s.Hosts[1-h].Addr),
					fmt.Sprintf("addr add 198.19.200.%d/24 dev tun0", h+1))...)
			}
			all := s.set("BRAID_TIMEOUT", patience/2).set("BRAID_RENDEZVOUS", s.callFirstHost("198.19.200.1")).join()
			all.finish()
		})
	}
}
