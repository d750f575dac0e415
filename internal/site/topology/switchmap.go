package topology

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/internal/text/filekind"
	"github.com/braid-collectives/braid/internal/text/hostlist"
	"github.com/braid-collectives/braid/internal/text/hostname"
)

const maxMapped = 4096

// A SwitchMap says which units have a switchd, and at what addresses.
type SwitchMap struct {
	Sources []string // the files that were read

	addresses map[string][]string
	where     map[string]position
}

// LoadSwitchMap reads lines of a name and one or more host:port. A hostlist of names takes as many hosts,
// in order: "leaf[0-3] 10.0.[0-3].1:7400".
func LoadSwitchMap(path string) (*SwitchMap, error) {
	text, err := loadText(path)
	if err != nil {
		return nil, err
	}
	return readSwitchMap(path, text)
}

func readSwitchMap(path, text string) (*SwitchMap, error) {
	m := &SwitchMap{addresses: map[string][]string{}, where: map[string]position{}}
	lines := lineReader{take: m.line}
	if err := lines.read(path, text, nil); err != nil {
		return nil, filekind.Explain(err, path, text, filekind.SwitchMap)
	}
	if len(m.addresses) == 0 {
		return nil, fmt.Errorf("%s names no switch: want lines such as \"leaf0 10.0.0.1:7400\"", path)
	}
	m.Sources = append([]string{path}, lines.included...)
	return m, nil
}

func (m *SwitchMap) line(at position, line string) error {
	list, rest := cutAny(line, blanks+"=")
	names, err := hostlist.Expand(strings.TrimSuffix(list, ":"))
	if err != nil {
		return at.errorf("%w", err)
	}
	if len(m.where)+len(names) > maxMapped {
		return at.errorf("more than %d switches, which is the limit", maxMapped)
	}
	addresses, err := expandAddresses(strings.TrimLeft(rest, blanks+"="))
	switch {
	case err != nil:
		return at.errorf("%w", err)
	case len(names) == 0 || len(addresses) == 0:
		return at.errorf("want a switch's name and then its host:port")
	case len(names) > 1 && len(addresses) != len(names):
		return at.errorf("%d switches have %d addresses", len(names), len(addresses))
	}
	for i, name := range names {
		if first, twice := m.where[name]; twice {
			return at.errorf("switch %q already has its addresses, at %v", name, first)
		}
		share := len(addresses) / len(names)
		m.addresses[name], m.where[name] = addresses[i*share:(i+1)*share], at
	}
	return nil
}

func expandAddresses(text string) (addresses []string, err error) {
	for item, rest := hostlist.Cut(text); item != ""; item, rest = hostlist.Cut(rest) {
		if scheme, _, isURL := strings.Cut(item, "://"); isURL {
			return nil, fmt.Errorf("%.80q is not host:port: leave out %.20s://", item, scheme)
		}
		i := strings.LastIndexByte(item, ':')
		if port, err := strconv.ParseUint(item[i+1:], 10, 16); i < 1 || err != nil || port == 0 {
			return nil, fmt.Errorf("%.80q is not host:port, with a port from 1 to 65535", item)
		}
		hosts := []string{item[:i]}
		if !strings.Contains(hosts[0], ":") {
			if hosts, err = hostlist.Expand(hosts[0]); err != nil {
				return nil, err
			}
		} else if _, _, err := net.SplitHostPort(item); err != nil {
			return nil, fmt.Errorf("%.80q is not host:port: an IPv6 address goes in brackets, as in [::1]:7400", item)
		}
		if len(addresses)+len(hosts) > maxMapped {
			return nil, fmt.Errorf("more than %d addresses, which is the limit", maxMapped)
		}
		for _, host := range hosts {
			if err := hostname.Check(strings.Trim(host, "[]")); err != nil {
				return nil, err
			}
			addresses = append(addresses, host+item[i:])
		}
	}
	return addresses, nil
}

// Addresses lists the host:port of some switches.
func (m *SwitchMap) Addresses(names ...string) (all []string) {
	for _, name := range names {
		all = append(all, m.addresses[name]...)
	}
	return all
}

// Strays lists the switches of the map that a topology lacks.
func (m *SwitchMap) Strays(t *Topology) []string {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(m.addresses), hostlist.Compare), func(name string) bool { return t.Unit(name) != nil })
}

func (m *SwitchMap) has(u *Unit) bool { return m.addresses[u.Name] != nil }

// first lists the first unit with a switchd on each path that starts with one of some units.
func (m *SwitchMap) first(from []*Unit, onward func(*Unit) []*Unit) []*Unit {
	reached := walk(from, func(u *Unit) []*Unit {
		if m.has(u) {
			return nil
		}
		return onward(u)
	})
	return slices.DeleteFunc(reached, func(u *Unit) bool { return !m.has(u) })
}

// Nearest names the switches that the ranks of a node should use: the first on each path up from it. A node
// that has none above it, or is not in the topology, gets one from as near as can be, and any that stand beside it:
// the same as its leaf's other nodes. Where the topology is flat, every switch is as near as any other.
func (m *SwitchMap) Nearest(t *Topology, node string) []string {
	if len(t.Units) == 0 {
		return m.Strays(t)
	}
	leaves := t.Leaves(node)
	if above := m.first(leaves, up); len(above) > 0 {
		return Names(above)
	}
	var others []*Unit
	for ring := leaves; len(ring) > 0 && len(others) == 0; ring = parentsOf(ring) {
		others = m.first(ring, down)
		node = leaves[0].Name
	}
	if len(others) == 0 {
		others = m.first(t.Roots(), down)
	}
	if len(others) == 0 {
		return nil
	}
	joined := m.joinedWith(others[LeafID(node)%uint64(len(others))])
	return Names(slices.DeleteFunc(others, func(u *Unit) bool { return !joined(u) }))
}

func parentsOf(units []*Unit) (parents []*Unit) {
	for _, u := range units {
		parents = append(parents, u.Parents...)
	}
	return walk(parents, func(*Unit) []*Unit { return nil })
}

// Peers names the switches that a unit's should link to: the first on each path up and down. Those with none
// above them also link to each other, so that there is always one fabric, unless a switch below already joins
// them or they serve the very same leaves.
func (m *SwitchMap) Peers(t *Topology, u *Unit) []string {
	above := m.first(u.Parents, up)
	peers := slices.Concat(above, m.first(u.Children, down))
	if len(above) > 0 {
		return Names(peers)
	}
	joined := m.joinedWith(u)
	for _, top := range m.first(t.Roots(), down) {
		if len(m.first(top.Parents, up)) == 0 && !joined(top) {
			peers = append(peers, top)
		}
	}
	return Names(peers)
}

// joinedWith returns a test of whether a unit has a switchd in common with u, at or below it, or just the same leaves.
func (m *SwitchMap) joinedWith(u *Unit) func(*Unit) bool {
	mine, leaves := map[*Unit]bool{}, 0
	for _, v := range Below(u) {
		mine[v] = true
		if v.Level == 0 {
			leaves++
		}
	}
	return func(other *Unit) bool {
		same, missing := true, leaves
		for _, v := range Below(other) {
			if mine[v] && m.has(v) {
				return true
			}
			if v.Level == 0 {
				same = same && mine[v]
				missing--
			}
		}
		return same && missing == 0
	}
}
