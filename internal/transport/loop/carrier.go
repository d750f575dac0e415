package loop

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
)

// A Carrier takes the datagrams of some addresses another way than by UDP. Like the network it may lose any
// of them, and it never blocks. The Loop calls one method at a time, never during Do.
type Carrier interface {
	// Open is called first. An event on a descriptor that the Carrier has in set leads to a call of Read.
	// The Carrier's own goroutines reach it, and set, only through do, which is the Loop's Do.
	Open(set *poll.Set, do func(func(now packet.Time))) error
	// Read passes on what has arrived, and reports whether more may be waiting. It is called at every turn,
	// and in a tight loop while a caller spins, so it must cost little when there is nothing.
	Read(now packet.Time, handle func(from packet.Path, datagram []byte)) (more bool)
	// Send is offered each run, and reports whether it takes it. One that no Carrier takes goes by UDP.
	Send(now packet.Time, r packet.Run) (taken bool)
	// Flush follows each batch of offers. After it the runs' bytes are no longer the Carrier's to read.
	Flush(now packet.Time)
	// Doze says that Read will not be called again before an event, or the time that it returns. A Carrier
	// whose peers signal only sleepers asks for the signal here, and returns now if something came meanwhile.
	Doze(now packet.Time) (wakeAt packet.Time)
	// Close is called last, even if Open was not, and outside the Loop's lock: it may wait for a call of do.
	Close()
}

// read passes the Machine one batch from the socket and from each Carrier.
func (l *Loop) read() (more bool) {
	before := l.received
	more = l.conn.Read(l.receive)
	for _, c := range l.carriers {
		more = c.Read(l.now, l.receive) || more
	}
	if l.backlog += max(1, l.received-before); !more {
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
	l.set.WakeBy(l.now, deadline)
}
