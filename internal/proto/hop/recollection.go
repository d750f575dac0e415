package hop

import (
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/congestion"
)

// maxRecollected bounds the long paths that a Port remembers.
const maxRecollected = 256

// A recollection is what closed hops had learnt of long paths, where learning it anew takes seconds. The next
// session with the same address, as after a Shrink, begins from there.
type recollection []recollected

type recollected struct {
	addr   netip.AddrPort
	window congestion.Window
}

func (c *recollection) keep(addr netip.AddrPort, w *congestion.Window) {
	if !w.Long() {
		return
	}
	if len(*c) == maxRecollected {
		*c = slices.Delete(*c, 0, 1)
	}
	*c = append(*c, recollected{addr, *w})
}

// restore gives a new rail what is remembered of its address, and forgets that.
func (c *recollection) restore(addr netip.AddrPort, r *rail) {
	if i := slices.IndexFunc(*c, func(old recollected) bool { return old.addr == addr }); i >= 0 {
		r.window = (*c)[i].window
		r.roundTrip.Expect(r.window.Base())
		*c = slices.Delete(*c, i, i+1)
	}
}
