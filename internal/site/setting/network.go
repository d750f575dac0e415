package setting

import (
	"fmt"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Interfaces chooses network interfaces by name. Its zero value chooses all.
type Interfaces struct {
	names           []string
	excludes, whole bool
}

// ParseInterfaces reads NCCL's syntax: a list of prefixes, of whole names after =, and of those to leave
// out after ^. Both marks stand before the list, and cover all of it.
func ParseInterfaces(text string) (i Interfaces, err error) {
	list := strings.TrimSpace(text)
	list, i.excludes = strings.CutPrefix(list, "^")
	list, i.whole = strings.CutPrefix(strings.TrimSpace(list), "=")
	switch i.names = List(list); {
	case strings.ContainsAny(list, "^="):
		return Interfaces{}, fmt.Errorf("%q has a mark inside: ^ and then = go before the whole list, as in ^=eth0,eth1", text)
	case len(i.names) == 0 && strings.TrimSpace(text) != "":
		return Interfaces{}, fmt.Errorf("%q names no interface", text)
	}
	return i, nil
}

// Has reports whether an address is chosen, given its names: its interface's, and an alias such as eth0:1.
func (i Interfaces) Has(names ...string) bool {
	matches := func(s string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return name == s || !i.whole && strings.HasPrefix(name, s) })
	}
	return len(i.names) == 0 || slices.ContainsFunc(i.names, matches) != i.excludes
}

// Ports is the ports that a firewall lets in. Its zero value leaves the choice to the kernel.
//
// The first sixteenth is for meeting points and the rest for ranks, so that no rank takes the port of a
// meeting point that has yet to open.
type Ports struct{ first, count int }

// meetingPorts lie below the ports that Linux hands out, and those of Kubernetes and torchrun.
var meetingPorts = Ports{20000, 9000}

// ParsePorts reads a range such as 7500-7599. An empty text gives the zero value.
func ParsePorts(text string) (Ports, error) {
	if strings.TrimSpace(text) == "" {
		return Ports{}, nil
	}
	a, b, _ := strings.Cut(strings.ReplaceAll(text, ":", "-"), "-")
	first, errFirst := strconv.ParseUint(strings.TrimSpace(a), 10, 16)
	last, errLast := strconv.ParseUint(strings.TrimSpace(b), 10, 16)
	if errFirst != nil || errLast != nil || first == 0 || first >= last {
		return Ports{}, fmt.Errorf("%q is not a range of two or more ports, such as 7500-7599", text)
	}
	return Ports{int(first), int(last-first) + 1}, nil
}

func (p Ports) reserved() int { return (p.count + 15) / 16 }

// ForMeeting returns the port at which a run meets. The launcher may have one to offer.
func (p Ports) ForMeeting(run string, offered uint16) uint16 {
	choices := meetingPorts
	if p.count > 0 {
		choices = Ports{p.first, p.reserved()}
	} else if offered != 0 {
		return offered
	}
	return uint16(choices.first + int(crc32.ChecksumIEEE([]byte(run))%uint32(choices.count)))
}

// Beside returns the port at which a run meets by TCP, when it meets by UDP at one that its launcher has for TCP.
// With a range that is the same, since the launcher's port is then not used.
func (p Ports) Beside(launchers uint16) uint16 {
	if p.count > 0 {
		return launchers
	}
	return uint16(meetingPorts.first + int(launchers)%meetingPorts.count)
}

// ForRanks yields the ports that a rank may try, from a random one round, or only 0 if it may have any.
func (p Ports) ForRanks() iter.Seq[uint16] {
	return func(yield func(uint16) bool) {
		if p.count == 0 {
			yield(0)
			return
		}
		n := p.count - p.reserved()
		for i, start := 0, rand.IntN(n); i < n; i++ {
			if !yield(uint16(p.first + p.reserved() + (start+i)%n)) {
				return
			}
		}
	}
}
