package join

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// SilentFunc is told whenever an address is asked again that has answered nothing since the given time.
// A driver may then try another carrier. A mailbox is named as soon as it is needed, and again for as long as it is:
// another's when it is sought, and the process's own when others may be seeking that.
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

// Lasted reports whether the oldest open question has been so for d.
func (s *Silence) Lasted(now packet.Time, d time.Duration) bool { return s.waiting && now-s.Since >= d }

// noteSilence counts a round of requests to a source, and tells Silent of the addresses that left the last unanswered.
func (a *Agent) noteSilence(now packet.Time, s *source) {
	if s.directory.IsValid() && s.lookups.Asked(now) && a.Silent != nil {
		a.Silent(now, s.directory, s.lookups.Since)
	}
	if !a.seeksOwnerOf(s) || !s.joins.Asked(now) {
		return
	}
	s.unanswered = s.joins.Lasted(now, MailboxAfter)
	for _, rail := range s.ownerRails(&a.Card) {
		if a.Silent != nil {
			a.Silent(now, rail.Addr, s.joins.Since)
		}
	}
}

// awaitMail keeps the owner's mailbox open while a process may be trying it in vain.
func (a *Agent) awaitMail(now packet.Time) {
	a.waited.Asked(now)
	sought := a.gathering != nil && a.waited.Lasted(now, MailboxAfter) || a.owner && a.sought
	if sought && a.Card.Mailbox && a.Silent != nil {
		a.Silent(now, Mailbox(a.Card.Home()), a.waited.Since)
	}
}
