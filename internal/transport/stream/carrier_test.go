package stream

import (
	"bytes"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

const (
	patience = 40 * time.Second // only a hang takes this long
	hops     = 4                // between two nodes
)

var (
	key   = wire.Key("the key of both nodes")
	quiet = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var noise = func() []byte {
	b := make([]byte, 2*wire.MaxFrame)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// payloadOf is not to be changed. Some are short, and one in eight is as long as can be.
func payloadOf(block wire.Block) []byte { return noise[block:][:wire.MaxFrame>>(block%8*2)] }

// A node is a Machine with some hops to one other, on a real Loop. Its fields are guarded by that.
type node struct {
	*hop.Port
	t       *testing.T
	loop    *loop.Loop
	addr    netip.AddrPort
	carrier *Carrier
	pool    packet.Pool
	hops    []*hop.Hop
	queued  wire.Block
	got     map[[2]uint64]bool // by hop and block
	stopped bool
}

func newNode(t *testing.T, o Options) *node {
	out := packet.NewOutbox()
	n := &node{Port: hop.NewPort(out, 1<<20), t: t, got: map[[2]uint64]bool{}}
	o.Log, o.Accept = quiet, func(now packet.Time, _ wire.Key, from wire.Sender, opening *wire.Opening) *hop.Stream {
		if int(from.Rank) >= len(n.hops) {
			return nil
		}
		return n.hops[from.Rank].AcceptStream(now, opening)
	}
	n.carrier = New(o)
	n.Pool, n.Sockets, n.Receiver, n.StreamsFor = &n.pool, n.carrier.Sockets(key), n, func(*hop.Hop) int { return 0 }
	listen := func() (*udp.Conn, error) {
		return udp.Listen(netip.AddrPortFrom(udp.Localhost, 0), udp.Options{Log: quiet})
	}
	serve := func(socket *net.TCPConn, key wire.Key) error { return Serve(socket, key, n.carrier) }
	sockets, err := tcp.ListenPair(listen, tcp.Options{Key: key, Log: quiet, Streams: serve})
	require.NoError(t, err)
	require.NoError(t, sockets.NoTCP)
	n.addr = sockets.UDP.Addr()
	n.loop, err = loop.Start(sockets.UDP, out, n, sockets.TCP)
	require.NoError(t, err)
	n.loop.Attach(n.carrier)
	t.Cleanup(n.stop)
	return n
}

func (n *node) stop() {
	if !n.stopped {
		n.stopped = true
		n.loop.Stop()
	}
}

func (n *node) do(f func()) { n.loop.Do(func(packet.Time) { f() }) }

func (n *node) open(to netip.AddrPort, sealed, dials bool) {
	n.do(func() {
		for r := range wire.Rank(hops) {
			cfg := hop.Config{Self: wire.Sender{Rank: r}, Rank: r, Size: hops, Path: packet.Path{Remote: to}, Datagram: 1472}
			if sealed {
				cfg.Seal = seal.New(key, seal.Ranks, dials, uint64(r))
			}
			n.hops = append(n.hops, n.Open(cfg))
		}
		if dials {
			n.StreamsFor = func(*hop.Hop) int { return 1 }
		}
	})
}

func (n *node) dial(now packet.Time) {
	for _, h := range n.hops {
		h.DialStreams(now)
	}
}

func (n *node) streams() (up int) {
	for _, h := range n.hops {
		up += h.Streams()
	}
	return up
}

func (n *node) await(what string, holds func(now packet.Time) bool) {
	n.t.Helper()
	require.Eventually(n.t, func() (ok bool) {
		n.loop.Do(func(now packet.Time) { ok = holds(now) })
		return ok
	}, patience, time.Millisecond, what)
}

func connectNodes(a, b *node, sealed bool) {
	a.open(b.addr, sealed, true)
	b.open(a.addr, sealed, false)
	a.await("the dialler has its streams", func(now packet.Time) bool {
		a.dial(now)
		return a.streams() == hops
	})
	b.await("the listener has its streams", func(packet.Time) bool { return b.streams() == hops })
}

// send gives each of some results to all hops.
func (n *node) send(results int) {
	n.do(func() {
		for range results {
			payload := payloadOf(n.queued)
			f := n.pool.Copy(&wire.Label{
				Kind: wire.KindResult, Block: n.queued, Width: uint32(len(payload)), Frame: true, Streamed: true, Ranks: wire.Only(0),
				Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1 << 40},
			}, payload)
			for _, h := range n.hops {
				h.Send(f)
			}
			f.Release()
			n.queued++
		}
	})
}

func (n *node) awaitAllOf(far *node) {
	n.t.Helper()
	n.await("all frames have come", func(packet.Time) bool { return len(n.got) == hops*int(far.queued) })
	far.await("all are acknowledged", func(packet.Time) bool { return far.pool.Held() == 0 })
}

// narrow makes writes short, and sockets full.
func (n *node) narrow() {
	n.do(func() {
		for fd := range n.carrier.byFD {
			assert.NoError(n.t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 100_000))
		}
	})
}

func (n *node) Place(_ packet.Time, _ *hop.Hop, head *wire.Data, length int) *packet.Fragment {
	return n.pool.Get(&head.Label, length)
}

func (n *node) Frame(_ packet.Time, h *hop.Hop, d *wire.Data) {
	assert.True(n.t, bytes.Equal(payloadOf(d.Block), d.Payload), "frame %d has come with other bytes than were sent", d.Block)
	n.got[[2]uint64{uint64(h.Rank), uint64(d.Block)}] = true
}

func (n *node) Receive(now packet.Time, _ packet.Path, datagram []byte) {
	_, from, _ := wire.Peek(datagram)
	if int(from.Rank) >= len(n.hops) {
		return
	}
	var ack wire.Ack
	var segment wire.Segment
	var d wire.Data
	h := n.hops[from.Rank]
	switch b, err := h.Open(datagram); {
	case err != nil:
	case ack.Parse(b) == nil:
		h.Acknowledged(now, &ack)
	case segment.Parse(b) == nil:
		if content, _ := h.Assemble(now, &segment, false, nil, &d); content != nil {
			n.Frame(now, h, &d)
			content.Release()
		}
	}
}

// engage keeps a crew's helpers in, whatever the load.
func engage(c *crew) { c.gauge = gauge{engaged: true, since: time.Now().Add(time.Hour)} }

func TestFramesCrossBothWays(t *testing.T) {
	for name, test := range map[string]struct {
		Options
		sealed bool
	}{
		"one core":           {Options{}, false},
		"lent":               {Options{Lend: true}, false},
		"sealed, so unlent":  {Options{Lend: true}, true},
		"three cores":        {Options{Cores: 3}, false},
		"three cores sealed": {Options{Cores: 3}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := newNode(t, test.Options), newNode(t, test.Options)
			connectNodes(a, b, test.sealed)
			a.narrow()
			for _, n := range []*node{a, b} {
				n.do(func() { engage(n.carrier.crew) })
				n.send(40)
			}
			a.awaitAllOf(b)
			b.awaitAllOf(a)
			a.do(func() {
				assert.Positive(t, a.Streamed)
				assert.Equal(t, test.Cores > 1, a.carrier.crew.call != nil, "helpers were called")
			})
		})
	}
}

func TestFramesOutliveTheirConnections(t *testing.T) {
	for name, o := range map[string]Options{"lent": {Lend: true}, "three cores": {Cores: 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := newNode(t, o), newNode(t, o)
			connectNodes(a, b, false)
			a.narrow()
			a.do(func() { engage(a.carrier.crew) })
			b.do(func() { // so it reads nothing before they end
				a.send(16)
				for fd := range b.carrier.byFD {
					_ = unix.Shutdown(fd, unix.SHUT_RDWR)
				}
			})
			b.awaitAllOf(a)
			a.await("the loss is counted", func(packet.Time) bool { return a.StreamsLost >= hops })
		})
	}
}

func TestConnectionsEndWithTheirHopOrTheirCarrier(t *testing.T) {
	t.Parallel()
	a, b := newNode(t, Options{}), newNode(t, Options{})
	connectNodes(a, b, false)
	a.do(a.hops[0].Close)
	for _, n := range []*node{a, b} {
		n.await("one has ended", func(packet.Time) bool {
			return len(n.carrier.conns) < hops && len(n.carrier.byFD) == len(n.carrier.conns)
		})
	}
	a.stop()
	b.await("all have", func(packet.Time) bool { return b.streams()+len(b.carrier.conns)+len(b.carrier.byFD) == 0 })
}

func TestDialsThatAreRefusedLeaveNothingBehind(t *testing.T) {
	for name, arrange := range map[string]func(a, b *node){
		"another key":           func(a, _ *node) { a.Sockets = a.carrier.Sockets(wire.Key("the key of a stranger")) },
		"no such hop":           func(_, b *node) { b.hops = nil },
		"too many for a":        func(a, _ *node) { a.carrier.limit = 0 },
		"too many for b":        func(_, b *node) { b.carrier.limit = 0 },
		"another session":       func(a, _ *node) { each(a, func(h *hop.Hop) { h.First++ }) },
		"a shard that is not b": func(a, _ *node) { each(a, func(h *hop.Hop) { h.Self.Shard = 1 }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := newNode(t, Options{}), newNode(t, Options{})
			a.open(b.addr, false, true)
			b.open(a.addr, false, false)
			a.do(func() { b.do(func() { arrange(a, b) }) })
			a.loop.Do(a.dial)
			a.await("all have failed", func(packet.Time) bool { return a.StreamsLost == hops })
			for _, n := range []*node{a, b} {
				n.do(func() { assert.Zero(t, n.streams()+len(n.carrier.conns)+len(n.carrier.byFD)) })
			}
		})
	}
}

func each(n *node, f func(*hop.Hop)) {
	for _, h := range n.hops {
		f(h)
	}
}

func listen(t *testing.T) *net.TCPListener {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	require.NoError(t, l.SetDeadline(time.Now().Add(patience)))
	return l
}

func TestDiallingEndsWithTheHopOrTheCarrier(t *testing.T) {
	for name, end := range map[string]func(*node){"hop": func(n *node) { n.do(func() { each(n, (*hop.Hop).Close) }) }, "carrier": (*node).stop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, mute := newNode(t, Options{}), listen(t)
			a.open(mute.Addr().(*net.TCPAddr).AddrPort(), false, true)
			a.loop.Do(a.dial)
			socket, err := mute.Accept()
			require.NoError(t, err)
			defer socket.Close()
			end(a)
			require.NoError(t, socket.SetDeadline(time.Now().Add(patience)))
			_, err = io.Copy(io.Discard, socket)
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
			a.carrier.dialing.Wait()
			a.do(func() {
				assert.Zero(t, a.StreamsLost+uint64(len(a.carrier.conns)), "no Stream is called after its end")
			})
		})
	}
}

func TestSocketsTakeTheirLevelsClass(t *testing.T) {
	t.Parallel()
	a, b := newNode(t, Options{TrafficClass: 40}), newNode(t, Options{})
	connectNodes(a, b, false)
	for _, mark := range []packet.Mark{0, packet.MarkOf(34), 0} {
		a.do(func() { a.Marks[0] = mark })
		a.send(1)
		b.awaitAllOf(a)
		a.do(func() {
			for fd := range a.carrier.byFD {
				class, err := unix.GetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS)
				assert.NoError(t, err)
				assert.Equal(t, map[bool]int{true: 40, false: 34 << 2}[mark == 0], class&^3)
			}
		})
	}
}
