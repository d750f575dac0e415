//go:build !portable

package shm

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

const (
	// inboundBytes is shared among a process's inbound rings, like the socket buffer that credit is granted from.
	inboundBytes       = 8 << 20
	minRing, maxRing   = 256 << 10, 4 << 20
	bytesPerTurn       = 256 << 10 // from each ring
	runsBeforeDialling = 16        // so that ranks which hardly talk get no ring
)

// Rings is the loop.Carrier of data and acknowledgements between ranks of one host, with one ring for each
// direction. Probes stay with UDP, as does whatever finds no ring or a full one.
type Rings struct {
	listener *Listener
	do       func(func(packet.Time))
	signal   int // an eventfd, on which writers wake this process
	ctx      context.Context
	cancel   context.CancelFunc
	dialling sync.WaitGroup

	// The rest is guarded by the loop.
	neighbours []*neighbour
	byAddress  map[netip.AddrPort]*neighbour
	unflushed  []*neighbour
	left       []*neighbour // whose rings are still mapped
	owed       int          // signals that writers have sent, or are about to
}

// A neighbour is another member on this host.
type neighbour struct {
	nonce   wire.Nonce
	from    packet.Path
	in, out *ring
	signal  int  // its own, with out
	armed   bool // it has been asked for a signal
	runs    int  // offered while there was no ring
	gone    bool
}

// Rings returns the process's Carrier.
func (l *Listener) Rings() *Rings {
	r := &Rings{listener: l, signal: none}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Open implements loop.Carrier.
func (r *Rings) Open(set *poll.Set, do func(func(packet.Time))) error {
	r.do = do
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("create an eventfd: %w", err)
	}
	r.signal = fd
	r.listener.mu.Lock()
	defer r.listener.mu.Unlock()
	r.listener.rings = r
	return set.Watch(fd, poll.Readable)
}

// Meet makes the members of an epoch that share this process's host its neighbours, and forgets all others.
// Like the Carrier's methods, it is called with the loop held.
func (r *Rings) Meet(cards []wire.Card, self int) {
	old := slices.Clone(r.neighbours)
	r.neighbours, r.byAddress = nil, map[netip.AddrPort]*neighbour{}
	for i := range cards {
		c := &cards[i]
		if i == self || c.Host != cards[self].Host {
			continue
		}
		n := &neighbour{nonce: c.Nonce}
		if at := slices.IndexFunc(old, func(o *neighbour) bool { return o.nonce == c.Nonce }); at >= 0 {
			n = old[at]
			old = slices.Delete(old, at, at+1)
		}
		for _, rail := range c.Rails {
			if rail.Addr.Addr().IsLoopback() {
				n.from.Remote, r.byAddress[rail.Addr] = rail.Addr, n
			}
		}
		r.neighbours = append(r.neighbours, n)
	}
	for _, n := range old {
		n.abandon()
	}
	r.left = append(r.left, old...)
}

// forget frees the rings of former neighbours. Meet cannot, since a datagram in one may have led to it.
func (r *Rings) forget() {
	for _, n := range r.left {
		r.disarm(n)
		n.close()
	}
	r.left = nil
}

func (n *neighbour) abandon() {
	for _, ring := range []*ring{n.in, n.out} {
		if ring != nil {
			ring.abandoned.Store(true)
		}
	}
}

func (n *neighbour) close() {
	n.abandon()
	n.closeIn()
	n.closeOut()
	n.gone = true
}

func (n *neighbour) closeIn() {
	if n.in != nil {
		unmapMemory(n.in.memory)
	}
	n.in = nil
}

func (n *neighbour) closeOut() {
	if n.out != nil {
		unmapMemory(n.out.memory)
		closeAll(n.signal)
	}
	n.out, n.runs = nil, 0
}

// Send implements loop.Carrier.
func (r *Rings) Send(_ packet.Time, run packet.Run) bool {
	n := r.byAddress[run.Path.Remote]
	if n == nil {
		return false
	}
	if kind, _, err := wire.Peek(run.Bytes); err != nil || kind != wire.KindSegment && (kind < wire.KindPartial || kind > wire.KindAck) {
		return false
	}
	if n.out != nil && n.out.abandoned.Load() && !slices.Contains(r.unflushed, n) {
		n.closeOut()
	}
	if n.out == nil {
		n.runs++
		if n.runs == runsBeforeDialling {
			r.dialling.Go(func() { r.dial(n) })
		}
		return false
	}
	if !n.out.put(run) {
		return false
	}
	if !slices.Contains(r.unflushed, n) {
		r.unflushed = append(r.unflushed, n)
	}
	return true
}

// Flush implements loop.Carrier.
func (r *Rings) Flush(packet.Time) {
	for _, n := range r.unflushed {
		if n.out.asleep.Load() && n.out.asleep.CompareAndSwap(true, false) {
			raise(n.signal)
		}
	}
	r.unflushed = r.unflushed[:0]
}

// Read implements loop.Carrier.
func (r *Rings) Read(_ packet.Time, handle func(packet.Path, []byte)) (more bool) {
	r.rouse()
	for _, n := range r.neighbours {
		if n.in == nil {
			continue
		}
		if err := n.in.take(bytesPerTurn, func(datagram []byte) { handle(n.from, datagram) }); err != nil {
			r.listener.log.Warn("shared memory: "+err.Error()+", and packets go by UDP once it is full", "from", n.from.Remote)
			n.closeIn()
		} else {
			more = more || !n.in.empty()
		}
	}
	return more
}

// rouse tells writers that no signal is needed, and clears those that they have sent.
func (r *Rings) rouse() {
	for _, n := range r.neighbours {
		r.disarm(n)
	}
	if r.owed > 0 {
		r.owed = max(0, r.owed-drain(r.signal)) // one that is not there yet is read at the turn that it causes
	}
}

func (r *Rings) disarm(n *neighbour) {
	if n.armed && n.in != nil && !n.in.asleep.Swap(false) {
		r.owed++
	}
	n.armed = false
}

// Doze implements loop.Carrier.
func (r *Rings) Doze(now packet.Time) packet.Time {
	r.forget()
	wakeAt := packet.Never
	for _, n := range r.neighbours {
		if n.in == nil || n.armed {
			continue
		}
		n.armed = true
		n.in.asleep.Store(true)
		if !n.in.empty() {
			wakeAt = now
		}
	}
	return wakeAt
}

// dial asks a neighbour for a ring to it. If it is refused, UDP serves on.
func (r *Rings) dial(n *neighbour) {
	out, signal, err := fetchRing(r.ctx, n.nonce, r.listener.nonce)
	r.do(func(packet.Time) {
		switch {
		case errors.Is(err, errNotYet):
			n.runs = 0
		case err != nil && !n.gone:
			r.listener.log.Info("shared memory: packets to a rank on this host go by UDP", "to", n.from.Remote, "reason", err)
		case err == nil:
			n.out, n.signal = out, signal
			if n.gone {
				n.close()
			}
		}
	})
}

func fetchRing(ctx context.Context, from, self wire.Nonce) (out *ring, signal int, err error) {
	fds, err := fetch(ctx, from, request{Want: wantRing, Key: uint64(self)}, 2)
	if err != nil {
		return nil, 0, err
	}
	defer closeAll(fds[0])
	memory, err := mapMemory(fds[0], func(size int) bool {
		return size >= ringHeader+minRing && size <= ringHeader+maxRing && bits.OnesCount(uint(size-ringHeader)) == 1
	})
	if err != nil {
		closeAll(fds[1])
		return nil, 0, err
	}
	return newRing(memory), fds[1], nil
}

// grantRing makes the ring from a neighbour. The reader does, so that it alone bounds its memory.
func (l *Listener) grantRing(c *net.UnixConn, from wire.Nonce) error {
	l.mu.Lock()
	r := l.rings
	l.mu.Unlock()
	if r == nil {
		return errNotYet
	}
	var n *neighbour
	var share int
	r.do(func(packet.Time) {
		if i := slices.IndexFunc(r.neighbours, func(n *neighbour) bool { return n.nonce == from }); i >= 0 {
			n, share = r.neighbours[i], inboundBytes/len(r.neighbours)
		}
	})
	if n == nil {
		return errNotYet
	}
	size := ringHeader + 1<<(bits.Len(uint(min(max(share, minRing), maxRing)))-1)
	fd, err := createMemory(size)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	memory, err := mapMemory(fd, exactly(size))
	if err != nil {
		return err
	}
	r.do(func(packet.Time) {
		if n.in != nil && n.in.abandoned.Load() {
			r.disarm(n)
			n.closeIn()
		}
		if n.gone || n.in != nil {
			unmapMemory(memory)
			err = errors.New("it has left, or has given this process a ring before")
			return
		}
		n.in = newRing(memory)
		err = grant(c, fd, r.signal) // one short message on a new connection does not block
	})
	return err
}

// Close implements loop.Carrier.
func (r *Rings) Close() {
	r.cancel()
	if r.do == nil {
		return
	}
	r.do(func(packet.Time) {
		r.left = append(r.left, r.neighbours...)
		r.neighbours, r.byAddress = nil, nil
		r.forget()
	})
	r.dialling.Wait()
	closeAll(r.signal)
}
