package setting

import (
	"fmt"
	"slices"
	"strings"
)

// Transport is a means of carrying data.
type Transport string

// The transports.
const (
	SHM    Transport = "shm"    // shared memory, between the ranks of one host
	Switch Transport = "switch" // UDP through a switchd, which merges
	Stream Transport = "stream" // TCP through a switchd, which merges
	Direct Transport = "direct" // UDP from rank to rank
	TCP    Transport = "tcp"    // TCP from rank to rank
)

// Transports is a choice among the transports. The zero value allows all.
type Transports struct {
	listed   []string
	excludes bool
}

// ParseTransports reads a list of transports, as Open MPI reads one of components: a leading ^ negates all of it.
func ParseTransports(text string) (Transports, error) {
	list, excludes := strings.CutPrefix(strings.TrimSpace(text), "^")
	if strings.Contains(list, "^") {
		return Transports{}, fmt.Errorf("%q has a ^ that is not first: one ^ excludes all of the list", text)
	}
	listed, err := Words(list, string(SHM), string(Switch), string(Stream), string(Direct), string(TCP))
	if err == nil && len(listed) == 0 && strings.TrimSpace(text) != "" {
		err = fmt.Errorf("%q names no transport", text)
	}
	return Transports{listed, excludes}, err
}

// Allows reports whether a transport may be used. Stream is both TCP and a way through a switch, so to exclude either
// excludes it too.
func (t Transports) Allows(transport Transport) bool {
	if transport == Stream && t.excludes && (!t.Allows(Switch) || !t.Allows(TCP)) {
		return false
	}
	return len(t.listed) == 0 || slices.Contains(t.listed, string(transport)) != t.excludes
}

// Names reports whether a transport was asked for by name, so that its failure deserves a warning.
func (t Transports) Names(transport Transport) bool {
	return !t.excludes && slices.Contains(t.listed, string(transport))
}

// OnlyTCP reports whether ranks use TCP without trying UDP.
func (t Transports) OnlyTCP() bool { return t.Allows(TCP) && !t.Allows(Direct) }

// UseSwitches reports whether data may go through switches, by UDP or by TCP.
func (t Transports) UseSwitches() bool { return t.Allows(Switch) || t.Allows(Stream) }

// LeaveHost reports whether some transport reaches other hosts.
func (t Transports) LeaveHost(haveSwitch bool) bool {
	return t.Allows(Direct) || t.Allows(TCP) || haveSwitch && t.UseSwitches()
}
