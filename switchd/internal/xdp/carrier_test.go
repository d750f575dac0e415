//go:build linux && system

package xdp

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// A rig drives a Carrier and the socket beside it by hand.
type rig struct {
	loop.Carrier
	t     *testing.T
	conn  *udp.Conn
	calls chan func() // of do
}

func newRig(t *testing.T, bound netip.AddrPort, s subnet) *rig {
	r := &rig{t: t, calls: make(chan func())}
	set, err := poll.New()
	require.NoError(t, err)
	r.conn, err = udp.Listen(bound, udp.Options{Log: quiet})
	require.NoError(t, err)
	r.Carrier, err = Open([]string{s.name}, bound, quiet)
	require.NoError(t, err)
	require.NoError(t, r.Open(set, func(f func(packet.Time)) {
		done := make(chan struct{})
		select {
		case r.calls <- func() { f(0); close(done) }:
			<-done
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(func() { set.Close(); r.Close(); r.conn.Close() })
	return r
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	for start := time.Now(); !holds(); {
		require.Less(r.t, time.Since(start), patience, what)
		select {
		case call := <-r.calls:
			call()
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// arrival waits for one datagram.
func (r *rig) arrival(want []byte) (from packet.Path, byXDP bool) {
	r.t.Helper()
	handle := func(p packet.Path, datagram []byte) {
		require.Equal(r.t, want, datagram)
		from = p
	}
	r.await("a datagram", func() bool {
		r.Read(0, handle)
		if byXDP = from.Remote.IsValid(); !byXDP {
			r.conn.Read(handle)
		}
		return from.Remote.IsValid()
	})
	return from, byXDP
}

func (r *rig) offer(run packet.Run) bool {
	defer r.Flush(0)
	return r.Send(0, run)
}

// data is n bytes that begin as a data packet does.
func data(n int) []byte {
	b := bytes.Repeat([]byte{0x5a}, n)
	b[0], b[1], b[6] = 0xbd, wire.Version, byte(wire.KindResult)
	return b
}

func single(to packet.Path) packet.Run { return packet.Run{Path: to, Segment: 100, Bytes: data(100)} }

func send(t *testing.T, from *net.UDPConn, to netip.AddrPort, datagram []byte) {
	_, err := from.WriteToUDPAddrPort(datagram, to)
	require.NoError(t, err)
}

func receive(t *testing.T, c *net.UDPConn) []byte {
	b := make([]byte, 1<<16)
	n, err := c.Read(b)
	require.NoError(t, err)
	return b[:n]
}

func TestPathsEqualTheSockets(t *testing.T) {
	isolated(t, func() {
		s := newSubnet(t, 1, 9000, false)
		near, far := s.addrs(1), s.addrs(2)
		for _, test := range []struct {
			bound  netip.Addr
			family int
		}{{netip.IPv6Unspecified(), 0}, {netip.IPv6Unspecified(), 1}, {netip.IPv4Unspecified(), 0}, {near[0], 0}, {near[1], 1}} {
			t.Run(fmt.Sprint(test.bound, ",", test.family), func(t *testing.T) {
				r, peer, to := newRig(t, at(test.bound), s), s.far.listen(t, at(far[test.family])), at(near[test.family])
				longest := maxMTU - headersLen(to.Addr())
				for _, ecn := range []int{ecnCapable, ecnMarked} {
					_, _ = ipv4.NewConn(peer).SetTOS(ecn), ipv6.NewConn(peer).SetTrafficClass(ecn) // one fits
					for i, datagram := range [][]byte{data(longest + 1), make([]byte, longest+1)} {
						send(t, peer, to, datagram)
						want, byXDP := r.arrival(datagram)
						require.False(t, byXDP)
						send(t, peer, to, datagram[:longest])
						got, byXDP := r.arrival(datagram[:longest])
						require.True(t, byXDP)
						require.Equal(t, want, got)
						require.Equal(t, ecn == ecnMarked && i == 0, got.Marked)
					}
				}
			})
		}
	})
}

func TestOtherTrafficPasses(t *testing.T) {
	isolated(t, func() {
		s, beyond := newSubnet(t, 1, 1500, false), newSubnet(t, 2, 1500, false)
		r, peer := newRig(t, everywhere, s), s.far.listen(t, everywhere)
		for family, near := range s.addrs(1) {
			s.far.run(t, exec.Command("ping", "-c", "1", "-W", "20", near.String()))

			stream := on(t, here, func() (net.Listener, error) { return net.Listen("tcp", at(near).String()) })
			dialled := on(t, s.far, func() (net.Conn, error) { return net.DialTimeout("tcp", at(near).String(), patience) })
			_, _ = dialled.Close(), stream.Close()

			for h, to := range map[host]netip.AddrPort{here: netip.AddrPortFrom(near, port+1), beyond.far: at(beyond.addrs(2)[family])} {
				other := h.listen(t, to)
				send(t, peer, to, data(100))
				require.Equal(t, data(100), receive(t, other))
			}
			for length, want := range map[int]bool{100: true, 2000: false} { // the longer is in fragments
				send(t, peer, at(near), data(length))
				_, byXDP := r.arrival(data(length))
				require.Equal(t, want, byXDP)
			}
		}
	})
}

func TestGenericModeLeavesShortBatchesToTheKernel(t *testing.T) {
	isolated(t, func() {
		s := newSubnet(t, 1, 1500, true)
		r, peer := newRig(t, everywhere, s), s.far.listen(t, everywhere)
		require.Equal(t, "xdpgeneric", s.attachment(t))
		raw := on(t, here, peer.SyscallConn)
		require.NoError(t, raw.Control(func(fd uintptr) {
			require.NoError(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT, 100))
		}))
		for _, near := range s.addrs(1) {
			send(t, peer, at(near), bytes.Repeat(data(100), 3))
			_, byXDP := r.arrival(data(100))
			require.False(t, byXDP)
		}
	})
}

func TestRunsLeaveAsTheirPathsSay(t *testing.T) {
	isolated(t, func() {
		s := newSubnet(t, 1, 1500, false)
		r, behind := newRig(t, everywhere, s), subnet{number: 9}.addrs(2)
		for family, near := range s.addrs(1) {
			s.far.ip(t, fmt.Sprint("addr add ", behind[family], " dev lo"))
			s.far.awaitAddrs(t)
			here.ip(t, fmt.Sprint("route add ", behind[family], " via inet6 ", s.addrs(2)[1]))
			here.run(t, exec.Command("ping", "-c", "1", "-W", "20", behind[family].String()))
			peer := on(t, s.far, func() (*udp.Conn, error) { return udp.Listen(at(behind[family]), udp.Options{Log: quiet}) })
			run := packet.Run{Path: packet.Path{Remote: peer.Addr(), Class: packet.MarkOf(46)}, Segment: 101, Bytes: data(150)}
			r.await("a route", func() bool { return r.offer(run) })
			for _, want := range [][]byte{run.Bytes[:101], run.Bytes[101:]} {
				got, class, from := receiveClass(r, peer)
				require.Equal(t, want, got)
				require.EqualValues(t, 46<<2|ecnCapable, class)
				require.Equal(t, near, from.Addr())
				require.EqualValues(t, port, from.Port())
			}
			run.Segment = 1501 - headersLen(near)
			run.Bytes = data(run.Segment)
			require.False(t, r.offer(run), "above the MTU")
			peer.Close()
		}
	})
}

func receiveClass(r *rig, c *udp.Conn) (datagram []byte, class uint8, from netip.AddrPort) {
	b, control := make([]byte, 2000), make([]byte, 100)
	r.await("a datagram at the far end", func() bool {
		n, _, _, sender, err := unix.Recvmsg(c.FD(), b, control, 0)
		switch a := sender.(type) {
		case *unix.SockaddrInet4:
			datagram, class, from = b[:n], control[unix.CmsgLen(0)], netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
		case *unix.SockaddrInet6:
			datagram, class, from = b[:n], uint8(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])), netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port))
		}
		return err == nil
	})
	return datagram, class, from
}

func TestTheKernelsTablesAreFollowed(t *testing.T) {
	isolated(t, func() {
		s := newSubnet(t, 1, 1500, false)
		r, far, added := newRig(t, everywhere, s), s.addrs(2)[0], s.addrs(3)[0]
		peer, run := s.far.listen(t, at(far)), single(packet.Path{Remote: at(far)})

		here.ip(t, fmt.Sprintf("addr add %v/24 dev %s", added, s.name))
		r.await("the new address", func() bool {
			send(t, peer, at(added), data(100))
			_, byXDP := r.arrival(data(100))
			return byXDP
		})
		r.await("a route", func() bool { return r.offer(run) })
		require.Equal(t, run.Bytes, receive(t, peer))

		here.ip(t, fmt.Sprintf("neigh change %v dev %s nud stale", far, s.name))
		r.await("a run that is left to the kernel", func() bool { return !r.offer(run) })
		require.True(t, r.offer(run))

		here.ip(t, "neigh flush dev "+s.name)
		r.await("the neighbour's loss", func() bool { return !r.offer(run) })
		s.far.ip(t, "link set far address 02:00:00:00:00:99")
		here.run(t, exec.Command("ping", "-c", "1", "-W", "20", far.String()))
		require.NoError(t, peer.Close())
		peer = s.far.listen(t, at(far))
		r.await("the new link address", func() bool { return r.offer(run) })
		require.Equal(t, run.Bytes, receive(t, peer))

		here.ip(t, "link del "+s.name)
		r.await("the link's loss", func() bool { return !r.offer(run) })
		require.Equal(t, packet.Never, r.Doze(0))
	})
}

func TestFramesGoRoundWithoutAllocation(t *testing.T) {
	isolated(t, func() {
		s := newSubnet(t, 1, 1500, false)
		r, peer, to := newRig(t, everywhere, s), s.far.listen(t, everywhere), at(s.addrs(1)[0])
		run, received := single(packet.Path{Remote: at(s.addrs(2)[0])}), 0
		send(t, peer, to, run.Bytes)
		r.arrival(run.Bytes)
		r.await("a route", func() bool { return r.offer(run) })
		handle := func(packet.Path, []byte) { received++ }
		const turns = 100
		require.Zero(t, testing.AllocsPerRun(3*ringLen/turns, func() {
			for range turns {
				want, start := received+1, time.Now()
				if _, err := peer.WriteToUDPAddrPort(run.Bytes, to); err != nil || !r.offer(run) {
					t.Fatal("a datagram was not sent: ", err)
				}
				for received < want {
					r.Read(0, handle)
					if time.Since(start) > patience {
						t.Fatal("a datagram did not arrive")
					}
				}
			}
		}))
	})
}

// hold attaches to an interface until its input ends.
func hold(name string) error {
	c, err := Open([]string{name}, everywhere, quiet)
	if err != nil {
		return err
	}
	defer c.Close()
	fmt.Println("attached")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func TestTheProgramEndsWithItsOwner(t *testing.T) {
	isolated(t, func() {
		for mode, s := range map[string]subnet{"xdp": newSubnet(t, 1, 1500, false), "xdpgeneric": newSubnet(t, 2, 1500, true)} {
			holder := self(t, "holder "+s.name)
			input, said := on(t, here, holder.StdinPipe), on(t, here, holder.StdoutPipe)
			require.NoError(t, holder.Start())
			line, _ := bufio.NewReader(said).ReadString('\n')
			require.Equal(t, "attached\n", line)
			require.Equal(t, mode, s.attachment(t))
			_, err := Open([]string{s.name}, everywhere, quiet)
			require.ErrorContains(t, err, "another XDP program is attached")

			require.NoError(t, holder.Process.Kill())
			require.ErrorContains(t, holder.Wait(), "killed")
			_ = input.Close()
			require.Empty(t, s.attachment(t))

			before := on(t, here, descriptors)
			c, err := Open([]string{s.name, s.name}, everywhere, quiet)
			require.NoError(t, err)
			require.Equal(t, mode, s.attachment(t))
			c.Close()
			require.Empty(t, s.attachment(t))
			require.Equal(t, before, on(t, here, descriptors))
		}
	})
}

func descriptors() (int, error) {
	all, err := os.ReadDir("/proc/self/fd")
	return len(all), err
}

func TestOpenSaysWhatPrivilegeItNeeds(t *testing.T) {
	isolated(t, func() {
		s := newSubnet(t, 1, 1500, false)
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 1 << 16, Max: 1 << 16}))
		for _, test := range []struct{ capabilities, want string }{
			{"", "needs root, or the capabilities"},
			{",+bpf,+net_admin,+ipc_lock", "needs root, or the capabilities"},
			{",+bpf,+net_admin,+net_raw", "give CAP_IPC_LOCK"},
			{",+bpf,+net_admin,+net_raw,+ipc_lock", "attached\n"},
		} {
			cmd := self(t, "holder "+s.name)
			cmd.Path, cmd.Args = need.Program(t, "setpriv"), append([]string{"setpriv", "--bounding-set=-all" + test.capabilities}, cmd.Args...)
			out, _ := cmd.CombinedOutput()
			require.Contains(t, string(out), test.want, test.capabilities)
			require.Empty(t, s.attachment(t))
		}
	})
}
