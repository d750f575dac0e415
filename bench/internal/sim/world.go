package sim

import (
	"cmp"
	"container/heap"
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// A host has an address on every rail, and the process that has them now. Processes that share a Place.Host
// each have one of these.
type host struct {
	addr    netip.AddrPort // on the first rail
	machine packet.Machine // nil while no process runs
	frozen  bool
	held    []func() // what came for it while it was frozen
	timer   packet.Time
	stepped func()               // called after every step of the machine
	jitters []*congestion.Jitter // that are told of each timer
}

// rail is the host's address on a rail.
func (h *host) rail(i int) netip.AddrPort {
	ip := h.addr.Addr().As4()
	ip[1] += byte(i)
	if i == loopback {
		ip[0] = 127
	}
	return netip.AddrPortFrom(netip.AddrFrom4(ip), h.addr.Port())
}

const (
	maxRails = 2
	loopback = maxRails // the number of the rail between processes of one Place.Host
)

// A flow is what a router can tell of a datagram: its hosts, its rail and its source port.
type flow struct {
	from, to *host
	rail     int
	source   uint8
}

// A world is a clock, and hosts that take turns.
type world struct {
	now    packet.Time
	events eventQueue
	serial uint64
	out    *packet.Outbox           // shared, since it is emptied after every step
	hosts  map[netip.AddrPort]*host // by their address on the first rail
	carry  func(f flow, datagram []byte)
	// nowhere, if set, takes the datagrams for addresses that no host has. Among honest Machines there are none.
	nowhere *host
}

type event struct {
	at     packet.Time
	serial uint64
	do     func()
}

type eventQueue []*event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q eventQueue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].serial < q[j].serial
}
func (q *eventQueue) Push(e any) { *q = append(*q, e.(*event)) }
func (q *eventQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func newWorld() *world {
	return &world{out: packet.NewOutbox(), hosts: map[netip.AddrPort]*host{}}
}

// firstNetwork is the second byte of the range of addresses that is set aside for benchmarks.
const firstNetwork = 18

func (w *world) addHost() *host {
	n := len(w.hosts) + 1
	h := &host{addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, firstNetwork, byte(n >> 8), byte(n)}), 7400), timer: packet.Never}
	w.hosts[h.addr] = h
	return h
}

func (w *world) after(delay packet.Time, do func()) {
	w.serial++
	heap.Push(&w.events, &event{w.now + delay, w.serial, do})
}

// run plays events until stop holds, and reports false if the limit came first.
func (w *world) run(limit packet.Time, stop func() bool) bool {
	for !stop() {
		if len(w.events) == 0 || w.events[0].at > limit {
			return false
		}
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		e.do()
	}
	return true
}

func (w *world) boot(h *host, m packet.Machine, stepped func()) {
	*h = host{addr: h.addr, machine: m, timer: packet.Never, stepped: stepped}
	w.step(h, func() {})
}

func (w *world) kill(h *host) { *h = host{addr: h.addr} }

func (w *world) thaw(h *host) {
	held := h.held
	h.frozen, h.held = false, nil
	for _, do := range held {
		w.step(h, do)
	}
}

// step does what the real driver does: call the machine, run its timers, transmit, and set the timer.
func (w *world) step(h *host, do func()) {
	m := h.machine
	switch {
	case m == nil:
		return
	case h.frozen:
		h.held = append(h.held, do)
		return
	}
	do()
	if w.now >= m.Deadline() {
		m.Expire(w.now)
	}
	for more := true; more; {
		more = m.Transmit(w.now)
		w.out.Drain(func(to packet.Path, datagram []byte) { w.carry(w.flowTo(h, to), datagram) })
	}
	if deadline := max(m.Deadline(), w.now+1); deadline < h.timer || h.timer <= w.now {
		w.setTimer(h, deadline)
	}
	if h.stepped != nil {
		h.stepped()
	}
}

func (w *world) setTimer(h *host, at packet.Time) {
	h.timer = at
	if at != packet.Never {
		w.after(at-w.now, func() {
			if h.timer == at {
				w.step(h, func() {
					for _, j := range h.jitters {
						j.Woke(w.now, w.now-at)
					}
				})
			}
		})
	}
}

func (w *world) flowTo(from *host, to packet.Path) flow {
	ip := to.Remote.Addr().As4()
	ip[0] = 198
	rail := int(ip[1] - firstNetwork)
	ip[1] = firstNetwork
	h := cmp.Or(w.hosts[netip.AddrPortFrom(netip.AddrFrom4(ip), to.Remote.Port())], w.nowhere)
	if h == nil {
		panic("a datagram for " + to.Remote.String() + ", where nobody receives")
	}
	return flow{from, h, rail, to.Source}
}

func (w *world) deliver(f flow, marked bool, datagram []byte) {
	main := f.from.rail(f.rail)
	from := packet.Path{Remote: netip.AddrPortFrom(main.Addr(), main.Port()+uint16(f.source)), Marked: marked}
	w.step(f.to, func() { f.to.machine.Receive(w.now, from, datagram) })
}
