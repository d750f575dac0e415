//go:build system

package systemtest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

const pod = "pod:7400"

// movePod makes "pod" the name of a node, or of none, for programs that are running too. No name server answers.
func (s *site) movePod(to *testnet.Node) {
	hosts := "127.0.0.1 localhost\n"
	if to != nil {
		hosts += to.Addr.String() + " pod\n"
	}
	for _, node := range s.Nodes() {
		require.NoError(s.t, node.SetEtcFile("hosts", hosts))
		require.NoError(s.t, node.SetEtcFile("resolv.conf", "nameserver 127.0.0.1\n"))
	}
}

func TestASwitchThatComesBackAtAnotherAddressIsUsed(t *testing.T) {
	s := newSite(t, star(3))
	s.movePod(s.Leaves[0])
	old := s.switchOn(s.Leaves[0])
	all := s.set("BRAID_SWITCH", pod).join()
	all.useSwitches(1)
	old.kill()
	all.useSwitches(0)

	s.movePod(s.Hosts[2])
	moved := startSwitchd(t, s.Hosts[2], addressOf(s.Hosts[2]), "--key-file", s.keyFile)
	all.useSwitches(1)
	all.admit(s.start(1, "BRAID_REPLACEMENT=1")).finish()
	moved.stop()
}

func TestAMeetingPointThatMovesWhileJoinWaitsIsFound(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"BRAID_RENDEZVOUS", "BRAID_SWITCH"} {
		t.Run(variable, func(t *testing.T) {
			s := newSite(t, star(2))
			s.movePod(s.Leaves[0])
			if variable == "BRAID_SWITCH" {
				startSwitchd(t, s.Hosts[0], addressOf(s.Hosts[0]), "--key-file", s.keyFile)
			}
			all := s.set(variable, pod).launch()
			for _, r := range all {
				r.await("joining: ")
			}
			s.movePod(s.Hosts[0])
			all.succeed()
			all.finish()
		})
	}
}

func TestASwitchFollowsTheNameOfAPeer(t *testing.T) {
	t.Parallel()
	for name, known := range map[string]bool{"that moves": true, "that has none at first": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(2))
			start := func(node *testnet.Node, args ...string) *switchd {
				return startSwitchd(t, node, addressOf(node), append(args, "--key-file", s.keyFile)...)
			}
			linkTo := func(node *testnet.Node) string { return fmt.Sprintf(`"link up" peer=%s`, addressOf(node)) }
			s.movePod(map[bool]*testnet.Node{true: s.Hosts[0]}[known])
			old, leaf := start(s.Hosts[0]), start(s.Leaves[0], "--peer", pod)
			if known {
				leaf.await(linkTo(s.Hosts[0]))
			} else {
				leaf.await(`level=WARN .*cannot resolve \\"pod`)
			}
			old.kill()
			start(s.Hosts[1])
			s.movePod(s.Hosts[1])
			leaf.await(linkTo(s.Hosts[1]))
		})
	}
}
