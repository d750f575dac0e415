package loop

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
)

// A Carrier moves the datagrams of some addresses by other means than the Loop's UDP socket: TCP (transport/tcp),
// shared memory (shm.Rings) or AF_XDP (switchd/internal/xdp). Like the network it may lose, repeat or reorder them,
// since hops resend and sort that out. So a new one needs no change to the Loop, or under internal/proto:
//
//  1. Implement these methods in a package of its own. carrier_test.go has a small, complete Carrier to start from.
//  2. Pass it to Start: in client/allreduce for a rank and for the rendezvous, and in switchd/server for each shard.
//     Earlier carriers choose first.
//  3. If users are to choose it, add its name to setting.ParseTransports, to the checks in client/allreduce's
//     ways.go and banner.go, and to docs/transports.md and settings.md.
//
// A peer is always named by its UDP address. To learn which to serve, chain onto the hooks of rank.Config: Entered
// gives the members' cards, and Silent and Crawls say where UDP fails. A Carrier must carry wire.MinDatagram bytes.
// It takes and drops longer datagrams that it cannot carry, so that the probes find its limit.
//
// The Loop calls one method at a time, with its lock held, and none may block.
type Carrier interface {
	// Open is called first. An event on a descriptor that the Carrier has in set leads to a call of Read.
	// The Carrier's own goroutines reach it, and set, only through do, which is the Loop's Do.
	Open(set *poll.Set, do func(func(now packet.Time))) error
	// Read passes on what has arrived, one datagram a call, and reports whether more may be waiting. Answers go to
	// from, so that is as a rule the sender's UDP address. Read is called at every turn, and in a tight loop while a
	// caller spins, so it must cost little when there is nothing.
	Read(now packet.Time, handle func(from packet.Path, datagram []byte)) (more bool)
	// Send is offered each run, and reports whether it takes it. One that no Carrier takes goes by UDP.
	Send(now packet.Time, r packet.Run) (taken bool)
	// Flush follows each batch of Sends. The runs' bytes are reused once it returns.
	Flush(now packet.Time)
	// Doze says that Read will not be called again before an event, or the time that it returns (packet.Never for
	// none). If peers only signal a receiver that sleeps, it asks for the signal, and returns now if data came first.
	Doze(now packet.Time) (wakeAt packet.Time)
	// Close is called last, even if Open was not, and outside the Loop's lock: it may wait for a call of do.
	Close()
}

// A Pump moves data that the Machine does not pass through its outbox: the frames of streams. The Loop calls it as it
// does a Carrier.
type Pump interface {
	Open(set *poll.Set, do func(func(now packet.Time)))
	// Read gives the Machine some of what has arrived, and reports whether more may be waiting.
	Read(now packet.Time) (bytes int, more bool)
	// Write follows each Transmit, and reports whether that is to be called again.
	Write(now packet.Time) (more bool)
	Close()
}

// Attach gives the Loop its Pump, which it owns from here on.
func (l *Loop) Attach(p Pump) {
	l.Do(func(packet.Time) {
		l.pump = p
		p.Open(l.set, l.Do)
	})
}

// read passes the Machine one batch from the socket, from each Carrier and from the Pump.
func (l *Loop) read() (more bool) {
	before := l.received
	l.stale = true
	more = l.conn.Read(l.receive)
	for _, c := range l.carriers {
		l.stale = true
		more = c.Read(l.now, l.receive) || more
	}
	if l.pump != nil {
		bytes, unread := l.pump.Read(l.now)
		l.bytes += bytes
		l.pumped = bytes > 0
		more = more || unread
	}
	l.backlog += max(1, l.received-before)
	if !more {
		l.backlog = 0
	}
	return more
}

// write empties the outbox, and reports true if the socket has no room for the rest.
func (l *Loop) write() (blocked bool) {
	for _, c := range l.carriers {
		if len(l.out.Runs()) > 0 {
			l.out.Divert(func(r packet.Run) bool { return c.Send(l.now, r) })
			c.Flush(l.now)
		}
	}
	return l.conn.Write(l.out)
}

// doze arranges the next turn, for when nobody polls.
func (l *Loop) doze() {
	deadline := l.machine.Deadline()
	for _, c := range l.carriers {
		deadline = min(deadline, c.Doze(l.now))
	}
	l.wakeups.sleep(l.now, deadline)
	l.set.WakeBy(l.now, deadline)
}

func (l *Loop) pumpOut() (more bool) { return l.pump != nil && l.pump.Write(l.now) }
