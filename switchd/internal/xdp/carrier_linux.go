package xdp

import (
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/switchd/internal/routing"
	"github.com/braid-collectives/braid/wire"
)

// retryAfter is how long frames that a busy device would not take wait for another try.
const retryAfter = 100 * time.Microsecond

// carrier implements loop.Carrier.
type carrier struct {
	addr    netip.AddrPort
	ports   []uint16 // by Path.Source
	log     *slog.Logger
	devices []*device

	// These are used under the loop's lock.
	table                     table
	backlog                   bool // some device has frames yet to take
	received, sent, malformed uint64

	// These are the follower's, once it runs.
	own    *addresses
	kernel *routing.Tables

	closing  chan struct{}
	follower sync.WaitGroup
}

func (c *carrier) Open(set *poll.Set, do func(func(now packet.Time))) error {
	for _, d := range c.devices {
		for _, s := range d.sockets {
			if err := set.Watch(s.fd, poll.Readable); err != nil {
				return fmt.Errorf("xdp: watch a socket: %w", err)
			}
		}
	}
	c.follower.Go(func() { c.follow(do) })
	return nil
}

func (c *carrier) Read(now packet.Time, handle func(from packet.Path, datagram []byte)) (more bool) {
	if c.backlog {
		c.Flush(now)
	}
	for _, d := range c.devices {
		for _, s := range d.sockets {
			more = s.receive(func(frame []byte) { c.deliver(frame, handle) }) || more
		}
	}
	return more
}

func (c *carrier) deliver(frame []byte, handle func(packet.Path, []byte)) {
	e, datagram, ok := parse(frame)
	if !ok {
		c.malformed++
		return
	}
	from := packet.Path{Remote: e.from, Marked: e.class&ecnMarked == ecnMarked && isData(datagram)}
	if c.addr.Addr().IsUnspecified() { // as the UDP socket does, whose paths must equal these
		from.Local = e.to.Addr()
	}
	c.received++
	handle(from, datagram)
}

// Send takes all of a run or none. It declines when its frames are used up, so that the loop still learns
// from the socket when to hold back.
func (c *carrier) Send(_ packet.Time, r packet.Run) (taken bool) {
	if int(r.Path.Source) >= len(c.ports) || len(r.Bytes) == 0 {
		return false
	}
	f := c.flowOf(r.Path)
	route := c.table.find(f, isData(r.Bytes))
	n := (len(r.Bytes) + r.Segment - 1) / r.Segment
	if route == nil || headersLen(route.source)+r.Segment > route.mtu || !route.socket.room(n) {
		return false
	}
	e := envelope{from: netip.AddrPortFrom(route.source, f.from.Port()), to: f.to, class: r.Path.Class.TrafficClass() | ecnCapable}
	for rest := r.Bytes; len(rest) > 0; rest = rest[min(len(rest), r.Segment):] {
		route.socket.send(func(space []byte) int { return build(space, route.from, route.to, e, rest[:min(len(rest), r.Segment)]) })
	}
	c.sent += uint64(n)
	return true
}

func (c *carrier) flowOf(p packet.Path) flow {
	if !p.Local.IsValid() && !c.addr.Addr().IsUnspecified() {
		p.Local = c.addr.Addr()
	}
	return flow{from: netip.AddrPortFrom(p.Local, c.ports[p.Source]), to: p.Remote}
}

func isData(datagram []byte) bool {
	kind, _, _ := wire.Peek(datagram)
	return kind.Bulk()
}

func (c *carrier) Flush(packet.Time) {
	c.backlog = false
	for _, d := range c.devices {
		c.backlog = d.sockets[0].flush() || c.backlog
	}
}

func (c *carrier) Doze(now packet.Time) (wakeAt packet.Time) {
	if c.backlog {
		return now + retryAfter
	}
	return packet.Never
}

func (c *carrier) Close() {
	close(c.closing)
	c.follower.Wait()
	c.release()
	c.log.Info("xdp: detached", "received", c.received, "sent", c.sent, "malformed", c.malformed)
}
