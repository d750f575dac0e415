package xdp

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// A device is an interface with the program attached.
type device struct {
	net.Interface
	queues  int
	targets *ebpf.Map // the sockets, as the program sees them
	link    link.Link
	sockets []*socket // by receive queue; the first also sends
}

// findDevice looks an interface up, and changes nothing.
func findDevice(name string) (*device, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq(name)
	if err != nil || unix.IoctlIfreq(fd, unix.SIOCGIFHWADDR, request) != nil {
		return nil, errors.New("no such interface: `ip link` lists them")
	}
	if request.Uint16() != unix.ARPHRD_ETHER {
		return nil, errors.New("not Ethernet: leave it out, and the UDP socket serves it")
	}
	i, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	return &device{Interface: *i, queues: receiveQueues(fd, name)}, nil
}

// receiveQueues is 1 if the driver does not say. What comes on any further queue goes to the kernel.
func receiveQueues(fd int, name string) int {
	var channels struct {
		command        uint32
		_              [4]uint32
		rx, _, _, both uint32
	}
	channels.command = unix.ETHTOOL_GCHANNELS
	_ = ethtool(fd, name, unsafe.Pointer(&channels))
	return max(1, int(channels.rx+channels.both))
}

func ethtool(fd int, name string, command unsafe.Pointer) unix.Errno {
	request := struct {
		name    [unix.IFNAMSIZ]byte
		command unsafe.Pointer
		_       [20]byte // the rest of struct ifreq
	}{command: command}
	copy(request.name[:], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno
}

// open attaches the program, which passes a queue's frames to the kernel until it has a socket.
func (d *device) open(f filter, log *slog.Logger) (err error) {
	d.targets, err = ebpf.NewMap(&ebpf.MapSpec{Name: "braid_sockets", Type: ebpf.XSKMap, KeySize: 4, ValueSize: 4, MaxEntries: uint32(d.queues)})
	if err != nil {
		return err
	}
	f.sockets = d.targets
	mode, flags := "native", uint16(0)
	if err = d.attach(f); err != nil && !errors.Is(err, errOccupied) && !errors.Is(err, os.ErrPermission) {
		log.Info("xdp: the driver declines native mode", "interface", d.Name, "error", err)
		f.generic, mode, flags = true, "generic", unix.XDP_COPY
		err = d.attach(f)
	}
	for queue := 0; err == nil && queue < d.queues; queue++ {
		err = d.listen(uint32(queue), flags)
	}
	if err != nil {
		return err
	}
	log.Info("xdp: attached", "interface", d.Name, "mode", mode, "zerocopy", d.sockets[0].zeroCopy, "queues", d.queues)
	if d.MTU > maxMTU {
		log.Warn("xdp: packets above the limit go through the kernel; lower the MTU, or leave the interface out",
			"interface", d.Name, "mtu", d.MTU, "limit", maxMTU)
	}
	return nil
}

func (d *device) attach(f filter) error {
	// Without the flag, drivers refuse a program on a link with a jumbo MTU.
	p, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "braid_xdp", Type: ebpf.XDP, Flags: unix.BPF_F_XDP_HAS_FRAGS, Instructions: f.program()})
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("%w: %w", ebpf.ErrNotSupported, err)
	} else if err != nil {
		return err
	}
	defer func() { _ = p.Close() }() // the link holds it
	mode := link.XDPDriverMode
	if f.generic {
		mode = link.XDPGenericMode
	}
	d.link, err = link.AttachXDP(link.XDPOptions{Program: p, Interface: d.Index, Flags: mode})
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST) {
		return errOccupied
	}
	return err
}

func (d *device) listen(queue uint32, flags uint16) error {
	s, err := openSocket(unix.SockaddrXDP{Ifindex: uint32(d.Index), QueueID: queue, Flags: flags}, queue == 0)
	if err != nil {
		return err
	}
	d.sockets = append(d.sockets, s)
	return d.targets.Put(queue, uint32(s.fd))
}

// close undoes as much as open did.
func (d *device) close() {
	if d.link != nil {
		_ = d.link.Detach() // at once, even if a child that has not yet called exec shares the descriptor
		_ = d.link.Close()
	}
	for _, s := range d.sockets {
		s.close()
	}
	_ = d.targets.Close()
}
