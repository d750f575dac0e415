//go:build !linux || portable

package udp

import "net/netip"

// NICs would tell by which of this machine's NICs an address is reached.
type NICs struct{}

// ListNICs returns none.
func ListNICs() NICs { return NICs{} }

// Towards returns 0, for a NIC that is not known.
func (NICs) Towards(netip.Addr) uint32 { return 0 }
