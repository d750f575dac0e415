// Package hostname tells a mistyped address from a name that may yet resolve.
package hostname

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode"
)

// Check refuses a host that is neither an IP address which Braid can use nor a name which a resolver could know.
func Check(host string) error {
	addr, err := netip.ParseAddr(host)
	switch addr = addr.Unmap(); {
	case err == nil && (addr.Zone() != "" || addr.IsMulticast() || addr.Is6() && addr.IsLinkLocalUnicast()):
		return fmt.Errorf("%.80q is a link-local or multicast address, which Braid cannot use", host)
	case err == nil:
		return nil
	case strings.Contains(host, ":") || Dotted(host):
		_, why, _ := strings.Cut(err.Error(), `"): `)
		return fmt.Errorf("%.80q is not an IP address: %.120s", host, why)
	case strings.HasPrefix(host, ".") || strings.Contains(host, ".."):
		return fmt.Errorf("%.80q is not a host's name: it has two dots in a row, or begins with one", host)
	}
	for _, r := range host {
		if !unicode.In(r, unicode.L, unicode.N) && !strings.ContainsRune("-_.", r) {
			return fmt.Errorf("%.80q is not a host's name, which cannot have %q in it", host, r)
		}
	}
	return nil
}

// Dotted reports whether a text is only digits and dots, with some of each, as an IPv4 address is and no name.
func Dotted(text string) bool {
	return strings.Trim(text, "0123456789.") == "" && strings.Contains(strings.Trim(text, "."), ".")
}
