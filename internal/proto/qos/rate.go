package qos

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/braid-collectives/braid/internal/text/hostlist"
	"github.com/braid-collectives/braid/internal/text/hostname"
	"github.com/braid-collectives/braid/internal/text/quantity"
)

const maxFarEnds = 1 << 18

func (p *Policy) addRate(value string) error {
	first, list, _ := strings.Cut(value, " ")
	if first == "" {
		return errors.New("write the rate, and then any names or addresses of far ends")
	}
	rate, err := quantity.ParseRate(first)
	if err != nil {
		return err
	}
	if list == "" {
		return p.setRate("", rate)
	}
	item, rest := hostlist.Cut(unquote(list))
	if item == "" {
		return fmt.Errorf("%.40q names no far end", list)
	}
	for ; item != ""; item, rest = hostlist.Cut(rest) {
		ends, err := farEnds(unquote(item))
		for i := 0; err == nil && i < len(ends); i++ {
			err = p.setRate(ends[i], rate)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Policy) setRate(end string, rate int64) error {
	if known, twice := p.Rates[end]; twice && known != rate {
		return fmt.Errorf("the link to %.40q has a rate already", end)
	}
	p.farEnds++
	if p.farEnds > maxFarEnds {
		return fmt.Errorf("more than %d far ends, which is the limit", maxFarEnds)
	}
	p.Rates[end] = rate
	return nil
}

// farEnds returns the names in a hostlist, or an address as a switch spells it. A link leads to a machine,
// so a port makes no difference.
func farEnds(item string) ([]string, error) {
	if withPort, err := netip.ParseAddrPort(item); err == nil {
		item = withPort.Addr().String()
	}
	if addr, err := netip.ParseAddr(strings.Trim(item, "[]")); err == nil {
		return []string{addr.Unmap().String()}, nil
	}
	_, notRate := quantity.ParseRate(item)
	_, notSubnet := netip.ParsePrefix(item)
	switch {
	case notRate == nil:
		return nil, fmt.Errorf("%.40q is a second rate: give it a line of its own", item)
	case notSubnet == nil:
		return nil, fmt.Errorf("%.60q is a subnet: list its addresses, as in 10.0.0.[1-254]", item)
	case strings.ContainsAny(item, "*?"):
		return nil, fmt.Errorf("%.40q is a pattern: list the names, as in spine[0-3]", item)
	case strings.Contains(item, "::"):
		return nil, hostname.Check(item)
	}
	names, err := hostlist.Expand(item)
	for i, name := range names {
		host, port, hasPort := strings.Cut(name, ":")
		if hasPort && port != "" && strings.Trim(port, "0123456789") == "" && len(port) > 3 {
			names[i] = host
		}
		if hostname.Dotted(host) && strings.Count(host, ".") > 1 {
			err = hostname.Check(host)
		}
		if err != nil {
			break
		}
	}
	return names, err
}
