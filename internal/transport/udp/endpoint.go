package udp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/internal/text/hostname"
)

// Endpoint is a host:port that somebody wrote, resolved.
type Endpoint struct {
	Addrs []netip.AddrPort // at least one; IPv4 first
	// Named means that the host is a name which other machines may resolve differently: a machine's own
	// name is often 127.0.1.1 to itself.
	Named bool
}

// Resolve reads host:port. An empty host is the unspecified address.
func Resolve(ctx context.Context, text string) (Endpoint, error) {
	host, port, err := splitHostPort(text)
	if err != nil {
		return Endpoint{}, err
	}
	addr, err := netip.ParseAddr(host)
	addrs := []netip.Addr{addr}
	named := err != nil
	if named {
		if addrs, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return Endpoint{}, fmt.Errorf("cannot resolve %q: %w", host, err)
		}
	}
	e := Endpoint{Named: named && !strings.EqualFold(host, "localhost")}
	for _, a := range addrs {
		if a = a.Unmap(); a.Zone() == "" && !a.IsMulticast() && (a.Is4() || !a.IsLinkLocalUnicast()) {
			e.Addrs = append(e.Addrs, netip.AddrPortFrom(a, port))
		}
	}
	if len(e.Addrs) == 0 {
		return Endpoint{}, fmt.Errorf("%q is a link-local or multicast address, which Braid cannot use", host)
	}
	slices.SortFunc(e.Addrs, netip.AddrPort.Compare)
	e.Addrs = slices.Compact(e.Addrs)
	return e, nil
}

func splitHostPort(text string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(strings.TrimSpace(text))
	if err != nil {
		return "", 0, fmt.Errorf("%q is not host:port (an IPv6 address goes in brackets, as in [::1]:7400)", text)
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("the port of %q is not a number up to 65535", text)
	}
	if host == "" {
		host = "::"
	}
	if err := hostname.Check(host); err != nil {
		return "", 0, fmt.Errorf("in %q: %w", text, err)
	}
	return host, uint16(n), nil
}

// Loopback reports whether the Endpoint leads nowhere but to this machine's loopback interface.
func (e Endpoint) Loopback() bool {
	return !slices.ContainsFunc(e.Addrs, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() })
}

// Bind is the address on which to listen for those who dial e. If other machines are let in, a name means
// every interface, since what it resolves to here says nothing of what it means to them.
func (e Endpoint) Bind(open bool) netip.AddrPort {
	if e.Named && open {
		return netip.AddrPortFrom(netip.IPv6Unspecified(), e.Addrs[0].Port())
	}
	return e.Addrs[0]
}

// Dialable returns e with loopback in place of the unspecified address, as the kernel would send to it.
func (e Endpoint) Dialable() Endpoint {
	e.Addrs = slices.Clone(e.Addrs)
	for i, a := range e.Addrs {
		if a.Addr().IsUnspecified() {
			e.Addrs[i] = netip.AddrPortFrom(Localhost, a.Port())
		}
	}
	return e
}

// Localhost is 127.0.0.1.
var Localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})
