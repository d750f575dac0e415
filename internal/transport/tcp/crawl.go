package tcp

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Crawls is told again and again of an address that answers over UDP, but gets next to no data that way. The process
// there is known to be running, so TCP is chosen as soon as it connects.
func (c *Carrier) Crawls(now packet.Time, addr netip.AddrPort) {
	if c.Carries(addr) || c.links[addr] == nil && !c.roomForTrial(now) {
		return
	}
	l := c.want(now, addr, false)
	if l != nil && l.fd != none {
		l.chosen = true
		c.announce("UDP gets next to no data through", l)
	}
}
