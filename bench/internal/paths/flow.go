package paths

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// kernelDefault stands for the congestion control that a socket gets unless it asks for another.
const kernelDefault = "default"

// errNoAlgorithm means that this kernel lacks a congestion control.
var errNoAlgorithm = errors.New("the kernel has no such congestion control")

// A flow is one TCP connection that sends as fast as it can until it is stopped.
type flow struct {
	algorithm        string // as the kernel names it
	sender, receiver *net.TCPConn
	ended            chan error // one from each end
}

func startFlow(from, to *testnet.Node, algorithm string) (*flow, error) {
	f, err := connectFlow(from, to, algorithm)
	if err == nil {
		go func() { f.ended <- repeat(f.sender.Write) }()
		go func() { f.ended <- repeat(f.receiver.Read) }()
	}
	return f, err
}

// connectFlow returns one that sends nothing by itself.
func connectFlow(from, to *testnet.Node, algorithm string) (*flow, error) {
	f := &flow{ended: make(chan error, 2)}
	var listener *net.TCPListener
	err := to.Enter(func() (err error) {
		listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(to.Addr, 0)))
		return err
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = listener.Close() }() // it holds no data
	if err := from.Enter(func() error { return f.dial(listener.Addr().String(), algorithm) }); err != nil {
		return nil, err
	}
	if f.receiver, err = listener.AcceptTCP(); err != nil {
		return nil, errors.Join(err, f.sender.Close())
	}
	return f, nil
}

func (f *flow) dial(addr, algorithm string) error {
	dialer := net.Dialer{Timeout: 10 * time.Second, Control: func(_, _ string, raw syscall.RawConn) error {
		var chosen error
		err := raw.Control(func(fd uintptr) { f.algorithm, chosen = chooseAlgorithm(int(fd), algorithm) })
		return errors.Join(err, chosen)
	}}
	conn, err := dialer.Dial("tcp", addr)
	f.sender, _ = conn.(*net.TCPConn)
	return err
}

func chooseAlgorithm(fd int, algorithm string) (string, error) {
	if algorithm != kernelDefault {
		err := unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, algorithm)
		if errors.Is(err, unix.ENOENT) {
			return "", errNoAlgorithm
		} else if err != nil {
			return "", fmt.Errorf("choosing the congestion control %q: %w", algorithm, err)
		}
	}
	name, err := unix.GetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
	return strings.TrimRight(name, "\x00"), err
}

func repeat(transfer func([]byte) (int, error)) error {
	for buf := make([]byte, 256<<10); ; {
		if _, err := transfer(buf); err != nil {
			return err
		}
	}
}

// stop returns an error if the flow had ended by itself. What is still unsent is thrown away.
func (f *flow) stop() (err error) {
	if len(f.ended) > 0 {
		err = fmt.Errorf("the TCP flow ended early: %w", <-f.ended)
	}
	return errors.Join(err, f.sender.SetLinger(0), f.sender.Close(), f.receiver.Close())
}
