package systemtest

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	anyUDP   = "meta l4proto udp"
	fellBack = "using the tcp transport"
)

func (s *site) dropAllUDP() {
	for _, host := range s.Hosts {
		s.filter(host, "input", anyUDP)
	}
}

// patient leaves a busy machine time for the trial of TCP, before it takes a rank for lost.
func (s *site) patient() { s.set("BRAID_DEAD_AFTER", 3*deadAfter) }

func (all ranks) warnedOfTCP(want bool) {
	all[0].t.Helper()
	for _, r := range all {
		require.Equal(r.t, want, strings.Contains(r.output.String(), fellBack), r.name)
	}
}

func TestNetworkThatDropsAllUDP(t *testing.T) {
	t.Parallel()
	for name, meet := range map[string]func(*site){
		"switch":     func(s *site) { s.switchOn(s.Leaves[0]) },
		"rendezvous": func(s *site) { s.set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0])) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, star(3))
			s.patient()
			s.dropAllUDP()
			meet(s)
			all := s.join()
			all.warnedOfTCP(true)
			all.finish()
		})
	}
}

func TestOnePairWithoutUDP(t *testing.T) {
	s := newSite(t, star(4))
	s.patient()
	s.switchOn(s.Leaves[0])
	s.filter(s.Hosts[1], "input", anyUDP+" ip saddr "+s.Hosts[2].Addr.String())
	all := s.join()
	all.useSwitches(1)
	all.sum()
	all[1:3].warnedOfTCP(true)
	all.without(1, 2).warnedOfTCP(false)
	all.finish()
}

func TestUDPStopsDuringASum(t *testing.T) {
	s := newSite(t, star(3))
	s.patient()
	s.switchOn(s.Leaves[0])
	all := s.join()
	all.spin()
	s.dropAllUDP()
	all[0].await(fellBack)
	all.advance()
	all.useSwitches(1)
	all.halt()
	all.warnedOfTCP(true)
	all.finish()
}

func TestTCPSurvivesResetsAndReportsADeath(t *testing.T) {
	s := newSite(t, star(3))
	s.dropAllUDP()
	s.set("BRAID_TRANSPORT", "tcp").set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0]))
	all := s.join()
	all.spin()
	s.shell(s.Hosts[1], "nft 'table inet resets { chain some { type filter hook input priority 0; "+
		"meta l4proto tcp meta length gt 1000 numgen random mod 30 0 counter reject with tcp reset; }; }'")
	all[:1].until("data has been sent again", func(r reply) bool { return r.Stats.Resent > 50 })
	require.NotContains(t, s.shell(s.Hosts[1], "nft list table inet resets; nft delete table inet resets"), "packets 0 ")
	all.advance()
	all[2].kill()
	all[:2].lose(2)
	all[:2].shrink(0, 1)
	all[:2].warnedOfTCP(false)
	all[:2].finish()
}

func TestExcludedTransportsAreNotFallenBackOn(t *testing.T) {
	t.Parallel()
	t.Run("tcp", func(t *testing.T) {
		s := newSite(t, star(3))
		s.set("BRAID_TRANSPORT", "^tcp").set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0]))
		s.filter(s.Hosts[1], "input", anyUDP+" ip saddr "+s.Hosts[2].Addr.String())
		for _, r := range s.launch() {
			require.Regexp(t, `rank [12]\b`, r.reply().Err)
		}
	})
	t.Run("all but shm", func(t *testing.T) {
		s := newSite(t, star(2))
		s.set("BRAID_TRANSPORT", "shm").set("BRAID_RENDEZVOUS", addressOf(s.Hosts[0]))
		for _, r := range s.launch() {
			require.Contains(t, r.reply().Err, `"shm" leaves no way to the 1 rank on other hosts`)
		}
	})
}

// The launcher's own store has MASTER_PORT for TCP.
func TestTorchrunsRanksMeetWithoutUDP(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"^shm", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			s := newSite(t, star(3))
			s.patient()
			s.dropAllUDP()
			require.NoError(t, s.Hosts[0].Enter(func() error {
				store, err := net.Listen("tcp", ":29500")
				if err == nil {
					t.Cleanup(func() { _ = store.Close() })
				}
				return err
			}))
			s.set("BRAID_TRANSPORT", transport).set("BRAID_WORLD_SIZE", "").set("BRAID_TIMEOUT", patience/2)
			s.set("WORLD_SIZE", s.size).set("MASTER_ADDR", s.Hosts[0].Addr).set("MASTER_PORT", 29500)
			all := ranks{s.start(0, "RANK=0"), s.start(1, "RANK=1"), s.start(2, "RANK=2")}
			all.succeed()
			all.finish()
		})
	}
}

func TestStreamUsesTheSwitchByTCPFromTheStart(t *testing.T) {
	s := newSite(t, star(3))
	s.filter(s.Leaves[0], "input", anyUDP+" counter")
	sw := s.switchOn(s.Leaves[0])
	s.set("BRAID_TRANSPORT", "stream,direct")
	all := s.join()
	all.useSwitches(1)
	all.finish()
	all.warnedOfTCP(false)
	require.Contains(t, s.shell(s.Leaves[0], "nft list table inet cut"), "packets 0 ")
	require.Regexp(t, "job attached", sw.output.String())
}
