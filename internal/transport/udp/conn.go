// Package udp is a batching UDP socket, with the kernel's quirks behind it, and the addresses to bind it to.
package udp

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	defaultBuffer = 8 << 20
	stockBuffer   = 208 << 10 // what Linux gives a socket that asks for nothing
)

// The ECN field, in the low bits of IP's traffic class.
const (
	ecnCapable = 2
	ecnMarked  = 3
)

// Options configure a Conn.
type Options struct {
	Buffer       int // bytes to ask for, each way; 0 for the default
	NoGSO, NoGRO bool
	TrafficClass int // IP's, of all that is sent; its two ECN bits are not used
	// Sources is how many source ports to open at once, the main one included. Others are opened when first used.
	Sources int
	Log     *slog.Logger

	sibling bool
}

// A Cloner can send copies of one run more cheaply than a socket does.
type Cloner interface {
	// Clone is offered two or more runs with the same bytes, and reports whether it has sent them all.
	// If not, it has sent none.
	Clone(copies []packet.Run) bool
	// SentSingly follows a Clone that declined, at once, if the socket has then sent just those runs.
	SentSingly()
}

// Conn is a UDP socket that never blocks, with further ones that only send, from other ports.
// It belongs to one goroutine at a time.
type Conn struct {
	fd       int
	addr     netip.AddrPort
	inet6    bool
	wildcard bool
	buffer   int
	gso, gro bool
	log      *slog.Logger
	warned   map[unix.Errno]bool

	cloner  Cloner
	options Options
	sources [packet.MaxSources]int // descriptors, the first being fd; 0 until one is first used
	ports   [packet.MaxSources]uint16
	full    int // the descriptor that last had no room

	datapath
}

// Listen binds a Conn. The unspecified IPv6 address takes IPv4 too, and IPv4 alone where there is no IPv6,
// or no socket for both.
func Listen(addr netip.AddrPort, o Options) (*Conn, error) {
	c, err := open(addr, o)
	if err != nil && !errors.Is(err, unix.EADDRINUSE) && addr.Addr() == netip.IPv6Unspecified() {
		c, err = open(netip.AddrPortFrom(netip.IPv4Unspecified(), addr.Port()), o)
	}
	if err != nil {
		return nil, fmt.Errorf("listen on UDP %v: %w", addr, err)
	}
	return c, nil
}

// Sibling returns another Conn at the same address. The kernel gives each datagram to one of them.
//
// The port is opened to others only once it is bound, so a second Listen on it still fails.
func (c *Conn) Sibling() (*Conn, error) {
	o := c.options
	o.sibling = true
	if err := sharePort(c.fd); err != nil {
		return nil, err
	}
	return open(c.addr, o)
}

// CanSharePorts reports whether the kernel allows a Sibling.
func CanSharePorts() bool {
	fd, err := newSocket(unix.AF_INET)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	return sharePort(fd) == nil
}

func sharePort(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }

func open(addr netip.AddrPort, o Options) (*Conn, error) {
	c := &Conn{inet6: addr.Addr().Is6(), wildcard: addr.Addr().IsUnspecified(), log: o.Log, warned: map[unix.Errno]bool{}}
	c.options = o
	c.options.Buffer = cmp.Or(o.Buffer, defaultBuffer)
	var err error
	if c.fd, err = c.socket(c.options.Buffer); err != nil {
		return nil, err
	}
	c.sources[0] = c.fd
	c.configure()
	if o.sibling {
		err = sharePort(c.fd)
	}
	if err == nil {
		c.addr, err = bind(c.fd, addr)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.prepare()
	c.ports[0] = c.addr.Port()
	for i := range o.Sources {
		c.source(uint8(i))
	}
	return c, nil
}

// socket opens a socket that is ready to send.
func (c *Conn) socket(receiveBuffer int) (int, error) {
	family := unix.AF_INET
	if c.inet6 {
		family = unix.AF_INET6
	}
	fd, err := newSocket(family)
	if err != nil {
		return 0, err
	}
	if c.inet6 && c.wildcard {
		if err := takeIPv4Too(fd); err != nil {
			return 0, errors.Join(err, unix.Close(fd))
		}
	}
	forbidFragments(fd, c.inet6)
	askBuffer(fd, unix.SO_RCVBUF, receiveBuffer)
	askBuffer(fd, unix.SO_SNDBUF, c.options.Buffer)
	c.setClass(fd)
	return fd, nil
}

// takeIPv4Too sets the option only if it must: most systems have it so already.
func takeIPv4Too(fd int) error {
	only, err := unix.GetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	if err == nil && only == 0 {
		return nil
	}
	return unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
}

func newSocket(family int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|closeOnExec, 0)
	if err != nil {
		return 0, err
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// setClass sets the traffic class, and in it lets routers mark packets rather than drop them. Where a sandbox
// refuses, loss and delay remain.
func (c *Conn) setClass(fd int) {
	set := func(level, receive, send int) {
		class := c.options.TrafficClass &^ ecnMarked
		if readsMarks && unix.SetsockoptInt(fd, level, receive, 1) == nil {
			class |= ecnCapable
		}
		_ = unix.SetsockoptInt(fd, level, send, class)
	}
	set(unix.IPPROTO_IP, unix.IP_RECVTOS, unix.IP_TOS)
	if c.inet6 {
		set(unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, unix.IPV6_TCLASS)
	}
}

// askBuffer settles for what it can get. Linux caps the size silently, and macOS refuses too much.
func askBuffer(fd, which, bytes int) {
	for unix.SetsockoptInt(fd, unix.SOL_SOCKET, which, bytes) != nil && bytes > 0 {
		bytes /= 2
	}
}

// source returns the socket of a source port. If there can be no more sockets, the main one stands in.
func (c *Conn) source(i uint8) int {
	if i > 0 && c.sources[i] == 0 {
		fd, err := c.socket(0)
		var bound netip.AddrPort
		if err == nil {
			if bound, err = bind(fd, netip.AddrPortFrom(c.addr.Addr(), 0)); err != nil {
				_ = unix.Close(fd)
			}
		}
		c.sources[i], c.ports[i] = fd, bound.Port()
		if err != nil {
			c.sources[i], c.ports[i] = c.fd, c.addr.Port()
			c.log.Warn("cannot open a socket for a QP; it shares the main port", "error", err)
		}
	}
	return c.sources[i]
}

// configure makes the main socket ready to receive.
func (c *Conn) configure() {
	var err error
	switch {
	case c.wildcard && c.inet6:
		err = unix.SetsockoptInt(c.fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
	case c.wildcard:
		err = unix.SetsockoptInt(c.fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	}
	if err != nil {
		c.log.Warn("the kernel does not tell which address a datagram came to, so UDP works only at those that its routes prefer", "error", err)
	}
	reported, err := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	if err != nil || reported <= 0 {
		reported = stockBuffer
	}
	c.buffer = reported / 2 // the kernel counts its own overhead against the size
}

// bind returns the address with the port that was given.
func bind(fd int, addr netip.AddrPort) (netip.AddrPort, error) {
	if err := unix.Bind(fd, sockaddr(addr, false)); err != nil {
		return addr, err
	}
	bound, err := unix.Getsockname(fd)
	return netip.AddrPortFrom(addr.Addr(), addrOf(bound).Port()), err
}

func sockaddr(a netip.AddrPort, inet6 bool) unix.Sockaddr {
	if inet6 || !a.Addr().Is4() {
		return &unix.SockaddrInet6{Port: int(a.Port()), Addr: a.Addr().As16()}
	}
	return &unix.SockaddrInet4{Port: int(a.Port()), Addr: a.Addr().As4()}
}

func addrOf(sa unix.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sa.Addr).Unmap(), uint16(sa.Port))
	}
	return netip.AddrPort{}
}

// refused logs each kind of error once. Probes of size and reach are expected to meet some.
func (c *Conn) refused(r packet.Run, errno unix.Errno) {
	if c.warned[errno] {
		return
	}
	if isData(r.Bytes) {
		c.warned[errno] = true
		c.log.Warn("the kernel refuses to send data", "to", r.Path.Remote, "bytes", r.Segment, "error", errno)
	}
}

// unreadable logs each kind of error once.
func (c *Conn) unreadable(errno unix.Errno) {
	if errno != unix.EAGAIN && errno != unix.EINTR && !c.warned[errno] {
		c.warned[errno] = true
		c.log.Warn("the kernel refuses to receive UDP", "error", errno)
	}
}

func isData(datagram []byte) bool {
	kind, _, _ := wire.Peek(datagram)
	return kind.Bulk()
}

// CloneBy offers the Cloner all copies that are sent from now on, where the kernel segments.
func (c *Conn) CloneBy(cloner Cloner) { c.cloner = cloner }

// Addr is the address that the Conn is bound to.
func (c *Conn) Addr() netip.AddrPort { return c.addr }

// Ports lists those of Options.Sources, by Path.Source, for whoever sends in the Conn's stead.
func (c *Conn) Ports() []uint16 { return c.ports[:c.options.Sources] }

// Log is the logger that the Conn was given.
func (c *Conn) Log() *slog.Logger { return c.log }

// FD is the descriptor to wait on.
func (c *Conn) FD() int { return c.fd }

// Full is the descriptor to wait on for room, after Write has reported that there is none.
func (c *Conn) Full() int { return c.full }

// Buffer is how many bytes of datagrams the socket really holds.
func (c *Conn) Buffer() int { return c.buffer }

// Offloads reports whether sends are segmented, and receives coalesced, by the kernel.
func (c *Conn) Offloads() (gso, gro bool) { return c.gso, c.gro }

// Close closes the sockets. Nothing can be lost by it that the protocol would not have to bear anyway.
func (c *Conn) Close() {
	for _, fd := range c.sources {
		if fd != 0 && fd != c.fd {
			_ = unix.Close(fd)
		}
	}
	_ = unix.Close(c.fd)
}
