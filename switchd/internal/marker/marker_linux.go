// Package marker rewrites the DSCP of what cgroups send, with eBPF.
//
// Nothing is pinned: the kernel detaches the programs when the process ends, however it does.
package marker

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/switchd/internal/release"
)

// maxCgroups is how many cgroups can be marked at once.
const maxCgroups = 4096

const ethernetHeader = 14

// Marker holds the programs and their marks. It must be closed.
type Marker struct {
	marks    *ebpf.Map
	current  map[uint64]uint8
	programs map[int32]*ebpf.Program // by the length of the link's header
	links    map[int]link.Link       // by interface
}

// New loads the programs, and attaches them nowhere yet.
func New() (m *Marker, err error) {
	_ = rlimit.RemoveMemlock() // if it matters, making the map says so
	m = &Marker{current: map[uint64]uint8{}, programs: map[int32]*ebpf.Program{}, links: map[int]link.Link{}}
	m.marks, err = ebpf.NewMap(&ebpf.MapSpec{Name: "braid_marks", Type: ebpf.Hash, KeySize: 8, ValueSize: 4, MaxEntries: maxCgroups})
	for _, ipAt := range []int32{0, ethernetHeader} {
		if err == nil {
			m.programs[ipAt], err = ebpf.NewProgram(&ebpf.ProgramSpec{Name: "braid_mark", Type: ebpf.SchedCLS, Instructions: program(m.marks, ipAt)})
		}
	}
	if err != nil {
		m.Close()
		return nil, explain(err)
	}
	return m, nil
}

func explain(err error) error {
	switch {
	case release.Lacking(err, release.Version{Major: 6, Minor: 6}):
		return fmt.Errorf("marking packets needs Linux 6.6 or later, with eBPF and cgroup v2: %w", err)
	case errors.Is(err, os.ErrPermission):
		return errors.New("marking packets needs root, or the capabilities CAP_BPF and CAP_NET_ADMIN")
	}
	return fmt.Errorf("eBPF: %w", err)
}

// Attach makes these the interfaces whose packets are marked.
func (m *Marker) Attach(interfaces []net.Interface) (err error) {
	gone := maps.Clone(m.links)
	for _, i := range interfaces {
		delete(gone, i.Index)
		if m.links[i.Index] != nil {
			continue
		}
		ipAt := int32(0)
		if len(i.HardwareAddr) == 6 || i.Flags&net.FlagLoopback != 0 {
			ipAt = ethernetHeader
		} else if len(i.HardwareAddr) > 6 {
			continue // InfiniBand and IPv6 tunnels have headers of their own
		}
		l, failure := link.AttachTCX(link.TCXOptions{Interface: i.Index, Program: m.programs[ipAt], Attach: ebpf.AttachTCXEgress})
		if failure == nil {
			m.links[i.Index] = l
		} else if !errors.Is(failure, unix.ENODEV) {
			err = errors.Join(err, fmt.Errorf("%s: %w", i.Name, explain(failure)))
		}
	}
	for index, l := range gone {
		_ = l.Close() // its interface has gone, and detached it
		delete(m.links, index)
	}
	return err
}

// Set replaces the marks with these DSCPs, by cgroup id.
func (m *Marker) Set(marks map[uint64]uint8) (err error) {
	for id := range m.current {
		if _, stays := marks[id]; !stays {
			err = errors.Join(err, m.marks.Delete(id))
			delete(m.current, id)
		}
	}
	for id, dscp := range marks {
		if old, ok := m.current[id]; ok && old == dscp {
			continue
		}
		if failure := m.marks.Put(id, bitsOf(dscp)); failure != nil {
			return fmt.Errorf("marking more than %d cgroups: %w", len(m.current), failure)
		}
		m.current[id] = dscp
	}
	return err
}

// Close detaches and unloads everything. That cannot fail but for a bad descriptor.
func (m *Marker) Close() {
	for _, l := range m.links {
		_ = l.Close()
	}
	for _, p := range m.programs {
		_ = p.Close()
	}
	_ = m.marks.Close()
}
