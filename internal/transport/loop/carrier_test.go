package loop_test

import (
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// A pipe is a complete Carrier, which reaches one other Loop of this process over a channel.
type pipe struct {
	peer    netip.AddrPort // the other Loop's UDP address
	in, out chan []byte
	arrived [][]byte // under the Loop's lock
	closed  chan struct{}
	reader  sync.WaitGroup
}

// Open starts a goroutine for what would block. A Carrier with a descriptor would have set watch that instead.
func (p *pipe) Open(_ *poll.Set, do func(func(packet.Time))) error {
	p.reader.Go(func() {
		for {
			select {
			case datagram := <-p.in:
				do(func(packet.Time) { p.arrived = append(p.arrived, datagram) })
			case <-p.closed:
				return
			}
		}
	})
	return nil
}

func (p *pipe) Read(_ packet.Time, handle func(packet.Path, []byte)) (more bool) {
	for _, datagram := range p.arrived {
		handle(packet.Path{Remote: p.peer}, datagram)
	}
	p.arrived = nil
	return false
}

func (p *pipe) Send(_ packet.Time, r packet.Run) (taken bool) {
	if r.Path.Remote != p.peer {
		return false
	}
	for datagram := range slices.Chunk(r.Bytes, r.Segment) {
		select {
		case p.out <- slices.Clone(datagram):
		default: // a Carrier drops rather than waits
		}
	}
	return true
}

// Flush has nothing to do, since Send has copied the bytes.
func (p *pipe) Flush(packet.Time) {}

// Doze asks for a turn at once if the goroutine has left something to Read.
func (p *pipe) Doze(now packet.Time) packet.Time {
	if len(p.arrived) > 0 {
		return now
	}
	return packet.Never
}

func (p *pipe) Close() {
	close(p.closed)
	p.reader.Wait()
}

// A sink is a Machine that passes on what it receives, and from where.
type sink chan string

func (s sink) Receive(_ packet.Time, from packet.Path, datagram []byte) {
	s <- from.Remote.String() + " " + string(datagram)
}
func (sink) Expire(packet.Time)        {}
func (sink) Transmit(packet.Time) bool { return false }
func (sink) Deadline() packet.Time     { return packet.Never }

func TestACarrierTakesItsRunsAndLeavesTheRestToUDP(t *testing.T) {
	start := func(p *pipe) (netip.AddrPort, *loop.Loop, *packet.Outbox, sink) {
		conn, err := udp.Listen(netip.AddrPortFrom(udp.Localhost, 0), udp.Options{Log: slog.Default()})
		require.NoError(t, err)
		out, received := packet.NewOutbox(), make(sink, 3)
		l, err := loop.Start(conn, out, received, p)
		require.NoError(t, err)
		t.Cleanup(l.Stop)
		return conn.Addr(), l, out, received
	}
	// The receiver's end of the pipe names its peer by another address, which tells the two transports apart.
	channel, alias := make(chan []byte, 2), netip.AddrPortFrom(udp.Localhost, 1)
	to, _, _, piped := start(&pipe{peer: alias, in: channel, closed: make(chan struct{})})
	from, sender, out, own := start(&pipe{peer: to, out: channel, closed: make(chan struct{})})
	sender.Do(func(packet.Time) {
		out.Data(packet.Path{Remote: to}, append(out.Tail(), "one"...))
		out.Data(packet.Path{Remote: to}, append(out.Tail(), "two"...))
		out.Data(packet.Path{Remote: from}, append(out.Tail(), "three"...))
	})
	require.Equal(t, []string{alias.String() + " one", alias.String() + " two", from.String() + " three"}, []string{<-piped, <-piped, <-own})
}
