package fanout

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/switchd/internal/release"
)

const (
	loopbackIndex = 1 // in every namespace
	ownNamespace  = "/proc/thread-self/ns/net"
)

// Fanout holds the program and its senders. It must be closed.
type Fanout struct {
	addr      netip.AddrPort
	log       *slog.Logger
	origin    time.Time
	namespace os.FileInfo
	senders   []*sender

	sockets *ebpf.Map // from a socket's cookie to the index of its sender's first order
	orders  *ebpf.Map
	memory  []byte // of orders
	program *ebpf.Program

	warnOfLoss, tellOfFailure sync.Once

	mu   sync.Mutex
	link link.Link
}

// Open prepares so many senders of copies that leave from addr, whose address may be a wildcard. It attaches
// nothing until a copy is for another host.
func Open(addr netip.AddrPort, senders int, log *slog.Logger) (*Fanout, error) {
	f := &Fanout{addr: netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()), log: log, origin: time.Now()}
	if err := f.load(senders); err != nil {
		f.Close()
		return nil, explain(err)
	}
	orders := unsafe.Slice((*[maxCopies]order)(unsafe.Pointer(&f.memory[0])), senders)
	for i := range orders {
		f.senders = append(f.senders, &sender{fanout: f, orders: &orders[i], firstOrder: uint32(i * maxCopies)})
	}
	return f, nil
}

func (f *Fanout) load(senders int) (err error) {
	n, size := uint32(senders), uint32(unsafe.Sizeof(order{}))
	f.sockets, err = ebpf.NewMap(&ebpf.MapSpec{Name: "braid_sockets", Type: ebpf.Hash, KeySize: 8, ValueSize: 4, MaxEntries: 2 * n})
	if err != nil {
		return err
	}
	f.orders, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "braid_orders", Type: ebpf.Array, KeySize: 4, ValueSize: size, MaxEntries: n * maxCopies, Flags: unix.BPF_F_MMAPABLE,
	})
	if err != nil {
		return err
	}
	if f.memory, err = unix.Mmap(f.orders.FD(), 0, int(n*maxCopies*size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return err
	}
	f.program, err = ebpf.NewProgram(&ebpf.ProgramSpec{Name: "braid_fanout", Type: ebpf.SchedCLS, Instructions: program(f.sockets, f.orders)})
	if err != nil {
		return err
	}
	// Only a kernel that has TCX gets as far as missing the interface.
	if _, err = f.attachTo(math.MaxInt32); !errors.Is(err, unix.ENODEV) {
		return err
	}
	f.namespace, err = os.Stat(ownNamespace)
	return err
}

func explain(err error) error {
	var refusal *ebpf.VerifierError
	switch {
	case release.Lacking(err, release.Version{Major: 6, Minor: 6}):
		return errors.New("fan-out in the kernel needs Linux 6.6 or later, with eBPF")
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES) && !errors.As(err, &refusal):
		return errors.New("fan-out in the kernel needs root, or the capabilities CAP_BPF and CAP_NET_ADMIN")
	}
	return fmt.Errorf("fan-out in the kernel: %w", err)
}

// attachTo puts the program first, since to others a sender's packet is not yet what it will be.
func (f *Fanout) attachTo(device int) (link.Link, error) {
	return link.AttachTCX(link.TCXOptions{Interface: device, Program: f.program, Attach: ebpf.AttachTCXEgress, Anchor: link.Head()})
}

func (f *Fanout) attach() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.link == nil {
		f.link, err = f.attachTo(loopbackIndex)
	}
	if errors.Is(err, unix.ERANGE) {
		return errors.New("the loopback interface has as many eBPF programs as it can take")
	}
	return err
}

// checkNamespace must precede whatever is opened late: that belongs to the namespace of the calling thread.
func (f *Fanout) checkNamespace() error {
	here, err := os.Stat(ownNamespace)
	if err == nil && !os.SameFile(here, f.namespace) {
		return errors.New("the sending thread is in another network namespace than the switch's sockets")
	}
	return err
}

// Sender returns the Cloner of shard i, for one goroutine. That goroutine calls counts, for how many datagrams
// the shard has sent so far and how many it has resent. Ports are its socket's, by Path.Source; with none, only
// copies from the main port are cloned.
func (f *Fanout) Sender(i int, counts func() (sent, resent uint64), ports ...uint16) udp.Cloner {
	if len(ports) == 0 {
		ports = []uint16{f.addr.Port()}
	}
	f.senders[i].guard.counts, f.senders[i].ports = counts, ports
	return f.senders[i]
}

// Cloned is how many copies of runs the kernel has sent. Any goroutine may ask, even after Close.
func (f *Fanout) Cloned() (copies uint64) {
	for _, s := range f.senders {
		copies += s.cloned.Load()
	}
	return copies
}

// Close detaches and unloads everything. No Sender may be in use, then or later.
func (f *Fanout) Close() {
	if f.link != nil {
		_ = f.link.Close()
	}
	for _, s := range f.senders {
		s.close()
	}
	if f.memory != nil {
		_ = unix.Munmap(f.memory)
	}
	f.link, f.memory = nil, nil
	_, _, _ = f.program.Close(), f.orders.Close(), f.sockets.Close()
}
