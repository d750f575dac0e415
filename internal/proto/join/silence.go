package join

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// SilentFunc is told whenever an address is asked again that has answered nothing since the given time.
// A driver may then look for another way to it.
type SilentFunc func(now packet.Time, addr netip.AddrPort, since packet.Time)

// Silence times a series of questions without an answer. Whoever gets one resets it to the zero value.
type Silence struct {
	Since   packet.Time
	waiting bool
}

// Asked notes a question, and reports whether an earlier one is still open.
func (s *Silence) Asked(now packet.Time) (again bool) {
	if again = s.waiting; !again {
		*s = Silence{now, true}
	}
	return again
}

func (s *Silence) lasted(now packet.Time, d time.Duration) bool { return s.waiting && now-s.Since >= d }

// noteSilence goes with each round of requests to a source.
func (a *Agent) noteSilence(now packet.Time, s *source) {
	if s.directory.IsValid() && s.lookups.Asked(now) && a.Silent != nil {
		a.Silent(now, s.directory, s.lookups.Since)
	}
	if a.seeking() && s.owner != nil && s.owner.Nonce != a.Card.Nonce && s.joins.Asked(now) && a.Silent != nil {
		for _, rail := range Rails(&a.Card, s.owner) {
			if !s.reached.IsValid() || rail.Addr == s.reached {
				a.Silent(now, rail.Addr, s.joins.Since)
			}
		}
	}
}

// heardOwner ends the silence of every source, since several may name one owner, who is then asked only once.
func (a *Agent) heardOwner() {
	for i := range a.sources {
		a.sources[i].joins = Silence{}
	}
}
