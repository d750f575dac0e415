package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// A peerList is the peers that a switch asks for links, as they were written and as they last resolved.
type peerList struct {
	local netip.Addr // where the switch listens
	open  bool       // to other machines

	mu    sync.Mutex
	texts []string
	addrs map[string]netip.AddrPort // by text; a name that has never resolved is absent
}

// set replaces the peers, unless one of them can never be reached, and passes on their addresses.
// A name that does not resolve may yet: its machine, or its Kubernetes pod, may not have started.
func (l *peerList) set(texts []string, use func([]netip.AddrPort)) error {
	if len(texts) > maxlen.Neighbours {
		return fmt.Errorf("%d peers, where the limit is %d", len(texts), maxlen.Neighbours)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	addrs := map[string]netip.AddrPort{}
	for _, text := range texts {
		addr, err := l.resolve(context.Background(), text)
		if _, absent := errors.AsType[*net.DNSError](err); absent {
			addr = l.addrs[text]
		} else if err != nil {
			return err
		}
		if addr.IsValid() {
			addrs[text] = addr
		}
	}
	l.texts, l.addrs = slices.Clone(texts), addrs
	use(l.addresses())
	return nil
}

// refresh looks up again the names of the peers that have no link, and passes on the addresses if any has changed.
func (l *peerList) refresh(ctx context.Context, unlinked func() []netip.AddrPort, use func([]netip.AddrPort)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	unlinked = sync.OnceValue(unlinked)
	var errs []error
	for _, text := range l.texts {
		_, notAnAddress := netip.ParseAddrPort(strings.TrimSpace(text))
		before, resolved := l.addrs[text]
		if notAnAddress == nil || resolved && !slices.Contains(unlinked(), before) {
			continue
		}
		addr, err := l.resolve(ctx, text)
		if dns, ok := errors.AsType[*net.DNSError](err); ok { // whose text differs from one try to the next
			err = fmt.Errorf("peer: cannot resolve %q", dns.Name)
		}
		errs = append(errs, err)
		if err == nil && addr != before {
			l.addrs[text] = addr
			use(l.addresses())
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return errors.Join(errs...)
}

func (l *peerList) addresses() (addrs []netip.AddrPort) {
	for _, text := range l.texts {
		if addr, resolved := l.addrs[text]; resolved {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// resolve returns a peer's first address that the switch's socket can send to.
func (l *peerList) resolve(ctx context.Context, peer string) (none netip.AddrPort, err error) {
	e, err := udp.Resolve(ctx, peer)
	if err != nil {
		return none, fmt.Errorf("peer: %w", err)
	}
	e = e.Dialable()
	i := slices.IndexFunc(e.Addrs, func(a netip.AddrPort) bool {
		return l.local == netip.IPv6Unspecified() || a.Addr().Is4() == l.local.Is4() && (a.Addr().IsLoopback() || !l.local.IsLoopback())
	})
	switch {
	case e.Addrs[0].Port() == 0:
		return none, fmt.Errorf("peer %q has port 0, which nobody can be reached on", peer)
	case !l.open && !e.Loopback():
		return none, fmt.Errorf("peer %q is not a loopback address, and there is no key: give --key-file, or --insecure on a network that you trust", peer)
	case i < 0:
		return none, fmt.Errorf("peer %q cannot be reached from %v, where this switch listens", peer, l.local)
	}
	return e.Addrs[i], nil
}
