package join

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// SilentFunc is told whenever an address is asked again that has answered nothing since the given time.
// A driver may then try another carrier.
type SilentFunc func(now packet.Time, addr netip.AddrPort, since packet.Time)

// Silence times a series of questions without an answer. Whoever gets one resets it to the zero value.
type Silence struct {
	Since   packet.Time
	waiting bool
}

// Asked notes a question, and reports whether an earlier one is still open.
func (s *Silence) Asked(now packet.Time) (again bool) {
	if s.waiting {
		return true
	}
	*s = Silence{now, true}
	return false
}

func (s *Silence) lasted(now packet.Time, d time.Duration) bool { return s.waiting && now-s.Since >= d }

// noteSilence counts a round of requests to a source, and tells Silent of the addresses that left the last unanswered.
func (a *Agent) noteSilence(now packet.Time, s *source) {
	if s.directory.IsValid() && s.lookups.Asked(now) && a.Silent != nil {
		a.Silent(now, s.directory, s.lookups.Since)
	}
	if a.seeksOwnerOf(s) && s.joins.Asked(now) && a.Silent != nil {
		for _, rail := range s.ownerRails(&a.Card) {
			a.Silent(now, rail.Addr, s.joins.Since)
		}
	}
}
