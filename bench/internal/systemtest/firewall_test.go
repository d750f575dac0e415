//go:build system

package systemtest

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/switchd/server"
)

// Filtering, NAT and marking all hang on the hook that this rule is on.
func TestOutputRuleSeesAllThatSwitchdSends(t *testing.T) {
	s := newSite(t, star(4))
	leaf := s.Leaves[0]
	s.shell(leaf, `nft 'add table inet audit
		add chain inet audit out { type filter hook output priority 0; }
		add rule inet audit out meta l4proto udp counter'`)
	s.set("BRAID_SWITCH", addressOf(leaf)).set("BRAID_TRANSPORT", "switch")
	s.fastSwitchOn(leaf)
	all := s.join()
	s.sumUntil(all, leaf, "results are shared", func(status server.Status) bool { return status.Counters.Shared > 10_000 })

	var sent uint64
	for _, member := range s.status(leaf).Jobs[0].Members {
		sent += member.Sent
	}
	counter := regexp.MustCompile(`bytes (\d+)`).FindStringSubmatch(s.shell(leaf, "nft list table inet audit"))
	seen, err := strconv.ParseUint(counter[1], 10, 64)
	require.NoError(t, err)
	require.GreaterOrEqual(t, seen, sent)
	all.finish()
}
