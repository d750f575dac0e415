package join

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// aliasGrace is how long a place's other addresses have to answer, once one has refused.
const aliasGrace = 2 * time.Second

// A source can name the owner: a directory, or the caller of Found.
type source struct {
	directory netip.AddrPort
	answered  bool
	refusal   string // the directory's latest answer, if it was one
	owner     *wire.Card
	reached   netip.AddrPort // the rail on which the owner has answered

	lookups, joins Silence
	unanswered     bool // joins has lasted for MailboxAfter
}

// ownerRails returns where to ask the owner: on every rail, until one has answered, and if none does at its mailbox too.
func (s *source) ownerRails(self *wire.Card) []wire.Rail {
	rails := Rails(self, s.owner)
	if mailbox, ok := MailboxRail(self, s.owner); ok && (s.unanswered || len(rails) == 0) {
		return append(rails, mailbox)
	} else if ok && s.reached == mailbox.Addr {
		return []wire.Rail{mailbox}
	}
	return slices.DeleteFunc(rails, func(r wire.Rail) bool { return s.reached.IsValid() && r.Addr != s.reached })
}

func refusals(sources []source) (all []string) {
	for _, s := range sources {
		if s.refusal != "" {
			all = append(all, fmt.Sprintf("%v refused: %s", s.directory, s.refusal))
		}
	}
	return all
}

// shutOut reports whether refusals have left nowhere to meet. A directory that is silent may yet be started,
// unless it is just another address of one that has refused.
func shutOut(now packet.Time, sources []source, places [][]netip.AddrPort) bool {
	refused := func(addr netip.AddrPort) bool {
		return slices.ContainsFunc(sources, func(s source) bool { return s.directory == addr && s.refusal != "" })
	}
	hopeful := func(s source) bool {
		if !s.directory.IsValid() || s.refusal != "" {
			return false
		}
		aliasRefused := slices.ContainsFunc(places, func(place []netip.AddrPort) bool {
			return slices.Contains(place, s.directory) && slices.ContainsFunc(place, refused)
		})
		return s.answered || !aliasRefused || !s.lookups.Lasted(now, aliasGrace)
	}
	return slices.ContainsFunc(sources, func(s source) bool { return s.refusal != "" }) && !slices.ContainsFunc(sources, hopeful)
}

// SetDirectories replaces Directories and Places, when names have come to mean other addresses. A directory
// that still answers is kept: other processes may not have the news yet.
func (a *Agent) SetDirectories(now packet.Time, directories []netip.AddrPort, places [][]netip.AddrPort) {
	last := len(a.sources) - 1
	found := a.sources[last]
	a.sources = slices.DeleteFunc(a.sources[:last], func(s source) bool {
		answers := s.answered && !s.lookups.Lasted(now, lease)
		return !answers && !slices.Contains(directories, s.directory)
	})
	for _, addr := range directories {
		if !slices.ContainsFunc(a.sources, func(s source) bool { return s.directory == addr }) {
			a.sources = append(a.sources, source{directory: addr})
		}
	}
	a.Directories, a.Places = nil, places
	for _, s := range a.sources {
		a.Directories = append(a.Directories, s.directory)
	}
	a.sources = append(a.sources, found)
}
