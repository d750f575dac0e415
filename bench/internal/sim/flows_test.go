package sim

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// drop loses the datagrams that a filter picks, from now on.
func (s *shaped) drop(picks func(f flow, datagram []byte) bool) {
	carry := s.carry
	s.carry = func(f flow, datagram []byte) {
		if !picks(f, datagram) {
			carry(f, datagram)
		}
	}
}

func (s *shaped) isSwitch(h *host) bool { return s.switches[s.names[h]] != nil }

// killMainHash loses all that a switch sends from its listening port, and a quarter of its other flows.
func (s *shaped) killMainHash() {
	s.drop(func(f flow, _ []byte) bool {
		return s.isSwitch(f.from) && (f.source == 0 || f.uplink(s.seed, hashedLinks) == 0)
	})
}

// firewall lets in nothing from a switch's other ports, and counts the data that it stops.
func (s *shaped) firewall() (stopped *int) {
	stopped = new(int)
	s.drop(func(f flow, datagram []byte) bool {
		unasked := s.isSwitch(f.from) && f.source != 0
		if unasked && isData(datagram) {
			*stopped++
		}
		return unasked
	})
	return stopped
}

func (s *shaped) requireSwitchKept() {
	s.t.Helper()
	for r, n := range s.nodes {
		require.Equal(s.t, 1, n.Stats().Switches, "rank %d, seed %d", r, s.seed)
		require.Zero(s.t, n.Stats().SwitchFailures, "rank %d, seed %d", r, s.seed)
	}
	for name := range s.switches {
		require.Zero(s.t, s.stats(name).LinkFailures, "%s, seed %d", name, s.seed)
	}
}

func TestRanksKeepASwitchWhoseMainHashDies(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		s := star(t, 3, 1, true)
		s.seed = seed
		s.sum(0)
		if seed%2 == 0 { // with other ports in use already, and without
			s.sum(1)
		}
		s.after(10*time.Millisecond*time.Duration(seed%3), s.killMainHash)
		require.Less(t, s.sum(1), 350*time.Millisecond, "seed %d", seed)
		s.wait(3 * time.Second)
		for range 2 { // the windows grow again
			s.sum(2)
		}
		require.Greater(t, s.goodput(2), 0.8*s.mbit, "seed %d", seed)
		s.requireSwitchKept()
	}
}

func TestIdleSessionsOutliveTheirMainHashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		s := newShaped(t, 200)
		s.seed = seed
		s.addRanks(1, 2, []string{"a"}, s.addSwitch("a").addr)
		s.addRanks(1, 2, []string{"b"}, s.addSwitch("b", "a").addr)
		s.sum(0)
		s.wait(time.Second)
		s.killMainHash()
		s.drop(func(f flow, _ []byte) bool { return s.isSwitch(f.to) && f.source == 0 })
		s.wait(5 * time.Second)
		s.sum(1)
		require.Positive(t, s.stats("a").Forwarded)
		s.requireSwitchKept()
	}
}

func TestRanksAttachToASwitchWhoseMainHashIsDead(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		s := newShaped(t, 200)
		s.seed = seed
		s.killMainHash()
		s.addRanks(3, 3, []string{"leaf"}, s.addSwitch("leaf").addr)
		s.sum(0)
		s.wait(2 * time.Second)
		s.sum(4) // the windows grow again
		require.Greater(t, s.goodput(2), 0.8*s.mbit, "seed %d", seed)
		s.requireSwitchKept()
	}
}

func TestSwitchesLinkThoughAnswersFromTheMainPortAreLost(t *testing.T) {
	t.Parallel()
	s := newShaped(t, 200)
	a := s.addSwitch("a")
	s.drop(func(f flow, _ []byte) bool { return f.from == a.host && s.isSwitch(f.to) && f.source == 0 })
	s.addRanks(1, 2, []string{"a"}, a.addr)
	s.addRanks(1, 2, []string{"b"}, s.addSwitch("b", "a").addr)
	s.wait(3 * time.Second)
	s.sum(1)
	require.Positive(t, s.stats("a").Forwarded)
	s.requireSwitchKept()
}

func TestFirewallCostsASwitchNoData(t *testing.T) {
	t.Parallel()
	plain := newShaped(t, 200)
	plain.onePort = true
	plain.addRanks(3, 3, []string{"leaf0"}, plain.addSwitch("leaf0").addr)

	s := star(t, 3, 1, true)
	stopped := s.firewall()
	for range 2 {
		require.InEpsilon(t, plain.sum(2), s.sum(2), 0.02)
	}
	// Losses must not drive it to ports that it has never heard of again.
	s.drop(func(flow, []byte) bool { return s.random.IntN(30) == 0 })
	s.sum(1)
	require.Zero(t, *stopped)
	s.requireSwitchKept()
}

func TestSwitchGoesBackToItsMainPortWhenAFirewallComes(t *testing.T) {
	t.Parallel()
	s := star(t, 3, 1, true)
	usual := s.goodput(2)
	stopped := s.firewall()
	require.Less(t, s.sum(2), 400*time.Millisecond)
	require.Positive(t, *stopped)
	s.sum(8) // long enough to try every QP
	*stopped = 0
	require.Greater(t, s.goodput(2), 0.95*usual)
	require.Zero(t, *stopped)
	s.requireSwitchKept()
}

func TestLimitsOnEachFlowFromASwitchAddUp(t *testing.T) {
	t.Parallel()
	const each = 40 // Mbit/s
	s := star(t, 3, 1, true)
	limits := map[flow]*pipe{}
	s.carry = func(f flow, datagram []byte) {
		path := s.route(f)
		if s.isSwitch(f.from) {
			if limits[f] == nil {
				limits[f] = &pipe{mbit: each}
			}
			path = append([]*pipe{limits[f]}, path...)
		}
		s.forward(f, path, bytes.Clone(datagram))
	}
	require.Greater(t, s.goodput(4), 2.5*each)
}
