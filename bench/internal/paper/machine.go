package paper

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// batchFor is how long a switch takes in datagrams before it transmits. The real driver works in batches
// too, and stepping a switch after every datagram would take most of a simulation's time.
const batchFor = 100 * time.Nanosecond

// machines drives a packet.Machine on each node that has one, and carries their datagrams.
type machines struct {
	net    *network
	out    *packet.Outbox // shared, since it is emptied after every call
	byNode []*driver
	// Datagrams on their way, by the item of their frame. The last freed is the first reused, since it
	// is still in the processor's cache.
	datagrams [][]byte
	free      []uint32
}

// A machine is a rank or a switch. Simulated timers are never late, and each finds that out as a real one would.
type machine interface {
	packet.Machine
	Jitter() *congestion.Jitter
}

// A driver is what the real event loop is to one Machine.
type driver struct {
	*machines
	machine machine
	node    node
	timer   packet.Time // when it is next stepped
	// Its methods as values, made once so that no event allocates.
	ring  func()
	carry func(packet.Path, []byte)
}

func newMachines(net *network) *machines {
	m := &machines{net: net, out: packet.NewOutbox(), byNode: make([]*driver, len(net.links))}
	net.deliver = m.deliver
	return m
}

// address is from the range set aside for benchmarks.
func (n node) address() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}), 7400)
}

func nodeAt(addr netip.AddrPort) node {
	ip := addr.Addr().As4()
	return node(ip[2])<<8 | node(ip[3])
}

func (m *machines) boot(at node, machine machine) *driver {
	d := &driver{machines: m, machine: machine, node: at, timer: packet.Never}
	d.carry = d.send
	d.ring = func() {
		if d.timer <= m.net.now {
			machine.Jitter().Woke(m.net.now, m.net.now-d.timer)
			d.step()
		}
	}
	m.byNode[at] = d
	d.step()
	return d
}

func (m *machines) deliver(f frame) {
	if d := m.byNode[f.to]; d != nil {
		d.machine.Receive(m.net.now, packet.Path{Remote: f.from.address()}, m.datagrams[f.item])
		if f.to < m.net.firstLeaf {
			d.step()
		} else {
			m.out.Drain(d.carry)
			d.stepBy(m.net.now + batchFor)
		}
	}
	m.free = append(m.free, f.item)
}

// step runs the Machine's timers, has it transmit, and sets the timer.
func (d *driver) step() {
	now := d.net.now
	if now >= d.machine.Deadline() {
		d.machine.Expire(now)
	}
	for more := true; more; {
		more = d.machine.Transmit(now)
		d.out.Drain(d.carry)
	}
	if d.timer <= now {
		d.timer = packet.Never
	}
	d.stepBy(max(d.machine.Deadline(), now+1))
}

func (d *driver) stepBy(at packet.Time) {
	if at < d.timer {
		d.timer = at
		d.net.at(at, d.ring)
	}
}

func (d *driver) send(to packet.Path, datagram []byte) {
	if len(d.free) == 0 {
		d.free = append(d.free, uint32(len(d.datagrams)))
		d.datagrams = append(d.datagrams, make([]byte, 0, longestDatagram))
	}
	i := d.free[len(d.free)-1]
	d.free = d.free[:len(d.free)-1]
	d.datagrams[i] = append(d.datagrams[i][:0], datagram...)
	d.net.send(newFrame(d.node, nodeAt(to.Remote), framing+len(datagram), 0, int(i)))
}
