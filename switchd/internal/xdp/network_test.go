//go:build linux && system

package xdp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/testing/addrconf"
	"github.com/braid-collectives/braid/internal/testing/need"
)

const (
	patience = 20 * time.Second
	port     = 7400
	// roleVariable tells a copy of the test binary what it is for.
	roleVariable = "XDP_TEST_ROLE"
)

func TestMain(m *testing.M) {
	var err error
	switch role, argument, _ := strings.Cut(os.Getenv(roleVariable), " "); role {
	case "ranks":
		err = runRanks(argument)
	case "holder":
		err = hold(argument)
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func self(t *testing.T, role string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return cmd
}

// isolated runs the test in a process with a network namespace of its own, which is a router.
func isolated(t *testing.T, test func()) {
	if os.Getenv(roleVariable) == "isolated" {
		here.ip(t, "link set lo up")
		for _, setting := range []string{"ipv4/ip_forward", "ipv6/conf/all/forwarding"} {
			require.NoError(t, os.WriteFile("/proc/sys/net/"+setting, []byte("1"), 0))
		}
		on(t, here, skipDAD)
		test()
		return
	}
	need.Root(t)
	for _, program := range []string{"ip", "ping", "setpriv"} {
		need.Program(t, program)
	}
	t.Parallel()
	cmd := self(t, "isolated", "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	t.Logf("%s", out)
}

// A host is a network namespace, in which its thread makes sockets and processes.
type host struct {
	thread int
	calls  chan func()
}

// here is the isolated process's own.
var here host

// skipDAD lets new interfaces solicit neighbours at once, from their link-local addresses.
func skipDAD() (any, error) {
	return nil, os.WriteFile("/proc/sys/net/ipv6/conf/default/accept_dad", []byte("0"), 0)
}

func newHost(t *testing.T) host {
	h, ready := host{calls: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the namespace ends with the goroutine
		h.thread = unix.Gettid()
		ready <- unix.Unshare(unix.CLONE_NEWNET)
		for call := range h.calls {
			call()
		}
	}()
	t.Cleanup(func() { close(h.calls) })
	require.NoError(t, <-ready)
	h.ip(t, "link set lo up")
	on(t, h, skipDAD)
	return h
}

// The main thread stands for the process in /proc, so no host may get it.
func init() { runtime.LockOSThread() }

func on[T any](t *testing.T, h host, f func() (T, error)) T {
	t.Helper()
	var result T
	done := make(chan error, 1)
	call := func() {
		var err error
		result, err = f()
		done <- err
	}
	if h == here {
		call()
	} else {
		h.calls <- call
	}
	require.NoError(t, <-done, "%s", any(result))
	return result
}

func (h host) run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	return string(on(t, h, cmd.CombinedOutput))
}

func (h host) ip(t *testing.T, lines ...string) string {
	t.Helper()
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	return h.run(t, cmd)
}

func (h host) awaitAddrs(t *testing.T) {
	t.Helper()
	on(t, h, func() (any, error) { return nil, addrconf.Await() })
}

func (h host) listen(t *testing.T, addr netip.AddrPort) *net.UDPConn {
	c := on(t, h, func() (*net.UDPConn, error) { return net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr)) })
	t.Cleanup(func() { _ = c.Close() })
	require.NoError(t, c.SetDeadline(time.Now().Add(patience)))
	return c
}

// A subnet joins here, whose addresses end in 1, to a far host, whose addresses end in 2.
type subnet struct {
	number int
	name   string // of the interface here
	far    host
}

// newSubnet makes a veth pair of two queues. A bridge over it stands for a driver with no XDP of its own.
func newSubnet(t *testing.T, number, mtu int, bridged bool) subnet {
	s := subnet{number, fmt.Sprint("veth", number), newHost(t)}
	options := fmt.Sprintf("mtu %d numtxqueues 2 numrxqueues 2", mtu)
	here.ip(t, fmt.Sprintf("link add %s up %s type veth peer name far %s netns %d", s.name, options, options, s.far.thread))
	if bridged {
		here.ip(t, fmt.Sprintf("link add bridge%d type bridge", number), fmt.Sprintf("link set %s master bridge%d", s.name, number))
		s.name = fmt.Sprint("bridge", number)
	}
	for h, end := range map[host]struct {
		name string
		last int
	}{here: {s.name, 1}, s.far: {"far", 2}} {
		a := s.addrs(end.last)
		h.ip(t, fmt.Sprintf("addr add %v/24 dev %s", a[0], end.name), fmt.Sprintf("addr add %v/64 dev %s nodad", a[1], end.name), "link set "+end.name+" up")
		h.awaitAddrs(t)
	}
	for _, a := range s.addrs(1) {
		s.far.ip(t, fmt.Sprint("route add default via ", a))
	}
	return s
}

// addrs returns an IPv4 and an IPv6 address.
func (s subnet) addrs(last int) [2]netip.Addr {
	return [2]netip.Addr{
		netip.MustParseAddr(fmt.Sprintf("198.18.%d.%d", s.number, last)), netip.MustParseAddr(fmt.Sprintf("2001:db8:%d::%d", s.number, last)),
	}
}

// finishChecksums makes the far host send what a real wire would carry.
func (s subnet) finishChecksums(t *testing.T) {
	fd := on(t, s.far, func() (int, error) { return unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0) })
	defer func() { _ = unix.Close(fd) }()
	require.Zero(t, ethtool(fd, "far", unsafe.Pointer(&[2]uint32{unix.ETHTOOL_STXCSUM, 0})))
}

// attachment is "xdp" for a native program, "xdpgeneric", or nothing.
func (s subnet) attachment(t *testing.T) string {
	for word := range strings.FieldsSeq(here.ip(t, "link show "+s.name)) {
		if strings.HasPrefix(word, "xdp") {
			return word
		}
	}
	return ""
}

var everywhere = netip.AddrPortFrom(netip.IPv6Unspecified(), port)

func at(a netip.Addr) netip.AddrPort { return netip.AddrPortFrom(a, port) }
