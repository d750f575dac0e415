package join

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// SetDirectories replaces Directories and Places, when names have come to mean other addresses. A directory
// that still answers is kept: other processes may not have the news yet.
func (a *Agent) SetDirectories(now packet.Time, directories []netip.AddrPort, places [][]netip.AddrPort) {
	last := len(a.sources) - 1
	found := a.sources[last]
	a.sources = slices.DeleteFunc(a.sources[:last], func(s source) bool {
		answers := s.answered && !s.lookups.lasted(now, lease)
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
