package join

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// siblingGrace is how long a place's other addresses have to answer, once one has refused.
const siblingGrace = 2 * time.Second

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
		siblingRefused := slices.ContainsFunc(places, func(place []netip.AddrPort) bool {
			return slices.Contains(place, s.directory) && slices.ContainsFunc(place, refused)
		})
		return s.answered || !siblingRefused || !s.lookups.lasted(now, siblingGrace)
	}
	return slices.ContainsFunc(sources, func(s source) bool { return s.refusal != "" }) && !slices.ContainsFunc(sources, hopeful)
}
