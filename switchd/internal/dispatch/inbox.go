// Package dispatch brings each datagram to the shard of switchd that it names.
//
// The kernel does nearly all of it. But it steers a batch by its first datagram, and a NIC's driver may have joined
// datagrams for several shards into one; AF_XDP knows no shards at all. What arrives at the wrong one is handed over,
// without a lock. So is all that goes through tunnels, either way, since the first shard has those.
package dispatch

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

// An Exchange is the inboxes of all shards. It is closed once their loops have stopped.
type Exchange []*Inbox

// A Sender is the part of a loop.Carrier that sends.
type Sender interface {
	Send(now packet.Time, r packet.Run) (taken bool)
	Flush(now packet.Time)
}

// SendByFirst has the first shard give to a Sender of its own what any shard sends on certain paths. It is
// called before the loops start.
func (all Exchange) SendByFirst(takes func(packet.Path) bool, sender Sender) {
	for _, in := range all {
		in.byFirst, in.sender = takes, sender
	}
}

// An Inbox stands before one shard's Machine, and is that loop's last Carrier too.
type Inbox struct {
	packet.Machine
	all    Exchange
	shard  uint8
	unrung uint32 // the shards that have been handed something in this turn
	dozing bool
	owed   int // bytes that have been written to the bell, and not read
	bell   struct {
		read, write     *os.File
		readFD, writeFD int
	}

	byFirst func(packet.Path) bool // nil if every shard sends all for itself
	sender  Sender                 // the first shard's to use

	_      [cacheLine]byte
	runs   [wire.MaxShards]atomic.Pointer[ring] // for the sender, in the first shard's Inbox; otherwise as rings
	rings  [wire.MaxShards]atomic.Pointer[ring] // by the shard that writes; nil until it does
	_      [cacheLine]byte
	asleep atomic.Bool // whoever clears it, other than its owner, rings the bell
	handed atomic.Uint64
}

// NewExchange returns an Inbox for each Machine.
func NewExchange(machines []packet.Machine) (Exchange, error) {
	all := make(Exchange, len(machines))
	for i, m := range machines {
		in := &Inbox{Machine: m, all: all, shard: uint8(i)}
		var err error
		if in.bell.read, in.bell.write, err = os.Pipe(); err == nil {
			all[i], in.bell.readFD, in.bell.writeFD = in, int(in.bell.read.Fd()), int(in.bell.write.Fd())
			err = unix.SetNonblock(in.bell.readFD, true)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("connect the shards: %w", err), all.Close())
		}
	}
	return all, nil
}

// Handed is the number of datagrams that came to the wrong shard.
func (all Exchange) Handed() (n uint64) {
	for _, in := range all {
		n += in.handed.Load()
	}
	return n
}

// Close closes the bells.
func (all Exchange) Close() (err error) {
	for _, in := range all {
		if in != nil {
			err = errors.Join(err, in.bell.read.Close(), in.bell.write.Close())
		}
	}
	return err
}

// Receive implements packet.Machine.
func (in *Inbox) Receive(now packet.Time, from packet.Path, datagram []byte) {
	shard := in.shard
	if len(datagram) > wire.ShardAt {
		shard = datagram[wire.ShardAt] >> wire.ShardShift
	}
	if shard == in.shard || int(shard) >= len(in.all) {
		in.Machine.Receive(now, from, datagram)
		return
	}
	to := &in.all[shard].rings[in.shard]
	if to.Load() == nil {
		to.Store(newRing(len(in.all) - 1))
	}
	to.Load().put(from, datagram)
	in.unrung |= 1 << shard
	in.handed.Add(1)
}

// Open implements loop.Carrier.
func (in *Inbox) Open(set *poll.Set, _ func(func(packet.Time))) error {
	return set.Watch(in.bell.readFD, poll.Readable)
}

// Read implements loop.Carrier. It follows all other reading, and so wakes the shards that were handed something.
func (in *Inbox) Read(now packet.Time, handle func(packet.Path, []byte)) (more bool) {
	in.ring()
	in.rouse()
	for i := range in.all {
		in.rings[i].Load().take(handle)
		in.runs[i].Load().send(now, in.sender)
	}
	return false
}

func (in *Inbox) ring() {
	for ; in.unrung != 0; in.unrung &= in.unrung - 1 {
		if other := in.all[bits.TrailingZeros32(in.unrung)]; other.asleep.Load() && other.asleep.Swap(false) {
			_, _ = unix.Write(other.bell.writeFD, []byte{1}) // the pipe never holds more than a byte from each shard
		}
	}
}

func (in *Inbox) rouse() {
	if in.dozing && !in.asleep.Swap(false) {
		in.owed++
	}
	in.dozing = false
	if in.owed > 0 {
		var rung [wire.MaxShards]byte
		n, _ := unix.Read(in.bell.readFD, rung[:])
		in.owed -= max(0, n)
	}
}

// Doze implements loop.Carrier.
func (in *Inbox) Doze(now packet.Time) packet.Time {
	if !in.dozing {
		in.dozing = true
		in.asleep.Store(true)
	}
	for i := range in.all {
		if !in.rings[i].Load().empty() || !in.runs[i].Load().empty() {
			return now
		}
	}
	return packet.Never
}

// Send implements loop.Carrier. It takes only what the first shard has to send for this one.
func (in *Inbox) Send(_ packet.Time, r packet.Run) bool {
	if in.shard == 0 || in.byFirst == nil || !in.byFirst(r.Path) {
		return false
	}
	to := &in.all[0].runs[in.shard]
	if to.Load() == nil {
		to.Store(newRing(len(in.all) - 1))
	}
	to.Load().putRun(r)
	in.unrung |= 1
	return true
}

// Flush implements loop.Carrier.
func (in *Inbox) Flush(packet.Time) { in.ring() }

// Close implements loop.Carrier. The bell stays, since other shards may still ring it.
func (*Inbox) Close() {}
