//go:build !portable

package udp

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// After a refusal, so many runs go singly before the kernel is asked again. Routes and devices change.
	singleRuns = 1024
	// maxUnsegmented bounds what is remembered. To forget costs each path one refused call.
	maxUnsegmented = 4096
)

// unsegmented has the destinations to which the kernel will not segment, as through IPsec or a device that makes
// no checksums, and how many runs each is still to be sent singly.
type unsegmented map[netip.Addr]int

func (u unsegmented) add(to packet.Path) {
	if len(u) >= maxUnsegmented {
		clear(u)
	}
	u[to.Remote.Addr()] = singleRuns
}

// take reports whether a run is to go singly, and counts it.
func (u unsegmented) take(to packet.Path) bool {
	if len(u) == 0 {
		return false
	}
	addr := to.Remote.Addr()
	left := u[addr]
	if left > 1 {
		u[addr] = left - 1
	} else {
		delete(u, addr)
	}
	return left > 0
}
