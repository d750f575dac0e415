package rail

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/congestion"
)

// maxCached bounds the long paths that a Port remembers.
const maxCached = 256

// A windowCache has what closed hops had learnt of long paths, where learning it anew takes seconds. The next
// session with the same address, as after a Shrink, begins from there.
type windowCache []cachedWindow

type cachedWindow struct {
	addr   netip.AddrPort
	window congestion.Window
}

func (c *windowCache) put(addr netip.AddrPort, w *congestion.Window) {
	if !w.Long() {
		return
	}
	if len(*c) == maxCached {
		*c = slices.Delete(*c, 0, 1)
	}
	*c = append(*c, cachedWindow{addr, *w})
}

// take returns the window of an address, if there is one, and forgets it.
func (c *windowCache) take(addr netip.AddrPort) (w congestion.Window, ok bool) {
	i := slices.IndexFunc(*c, func(old cachedWindow) bool { return old.addr == addr })
	if i < 0 {
		return w, false
	}
	w = (*c)[i].window
	*c = slices.Delete(*c, i, i+1)
	return w, true
}
