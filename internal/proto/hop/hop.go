package hop

import (
	"math"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// Config describes one session with a neighbour.
type Config struct {
	Self     wire.Sender
	Size     int      // ranks in the job
	First    wire.Seq // the first packet's number, both ways
	Name     string   // the neighbour's, by which a policy may know its link
	Path     packet.Path
	Datagram int
	Seal     *seal.Session // nil unless the session is encrypted
	// Senior doubles the queue that the hop's windows tolerate. Acknowledgements wait behind the other direction's
	// data, so the direction with the larger window stays busy at the cost of the other. That should be the one
	// that brings a rank its results.
	Senior bool
	// ToRank says that the neighbour is that Rank, which can be sent the same bytes as others.
	ToRank bool
	Rank   wire.Rank
}

// Hop is one neighbour, reached over some QPs on each of its rails. Until it has a Path, which is its first
// rail, it receives but sends nothing. Path and Datagram may be set at any time.
type Hop struct {
	Config
	// Bytes counts data packets, for monitoring. Received is kept by whoever parses them.
	Bytes struct{ Sent, Received uint64 }
	// MaxCredit, if not 0, is the most packets that the neighbour is told it may have on their way.
	MaxCredit uint16

	port     *Port
	further  []packet.Path // the other rails
	firstMTU int           // see SetMTU; 0 if it was not called
	backlogs []*backlog
	waiting  int   // in them
	turn     int   // which is next
	level    uint8 // of the latest data that it sent
	held     bool  // its windows let nothing go in this Transmit
	out      outbound
	in       inbound
	busy     bool  // it is in port.busy
	period   int64 // the port's, when it last received
}

// Open starts a session.
func (p *Port) Open(cfg Config) *Hop {
	return &Hop{Config: cfg, port: p, out: newOutbound(p, cfg.First), in: inbound{next: cfg.First, end: cfg.First, due: packet.Never}}
}

// Close ends the session, and lets go of all that is unsent or unacknowledged.
func (h *Hop) Close() {
	h.takeWaiting(func(*packet.Fragment) {})
	h.leave()
	h.out.abandon()
	h.in.due = packet.Never
}

// Stalled reports whether, for about a second or more, the neighbour has acknowledged nothing that it was sent.
func (h *Hop) Stalled() bool { return h.out.silence >= stalledAfter }

// Open returns the packet that a datagram from the neighbour holds. It is valid until the next Open on the Port.
func (h *Hop) Open(datagram []byte) ([]byte, error) {
	if h.Seal != nil && h.port.opened == nil {
		h.port.opened = make([]byte, wire.MaxDatagram)
	}
	return h.Seal.Open(h.port.opened, datagram)
}

// Accept notes a data packet's arrival, and reports whether it is new. A shared one may have come before.
func (h *Hop) Accept(now packet.Time, link *wire.HopHeader) (fresh bool) {
	if h.port.heard(now, h); link.Shared {
		return h.in.arrivals(link.Seq).note(link.Seq)
	}
	h.port.wake(h)
	fresh = h.in.accept(now, link, h.port.ackDelay)
	if !fresh {
		h.port.Duplicates++
	}
	return fresh
}

// Mark notes that a data packet came with a router's congestion mark, which its sender is told at once.
func (h *Hop) Mark(now packet.Time, link *wire.HopHeader) {
	if link.Shared {
		h.in.arrivals(link.Seq).marked = true
		return
	}
	h.in.marked, h.in.markedQP, h.in.due = min(h.in.marked, math.MaxUint8-1)+1, link.QP, now
	h.port.wake(h)
}

// Acknowledged handles an acknowledgement, and reports whether it belongs to this session.
func (h *Hop) Acknowledged(now packet.Time, ack *wire.Ack) bool {
	return h.out.acknowledged(now, ack)
}

func (h *Hop) routed() bool { return h.Path.Remote.IsValid() }

func (h *Hop) idle() bool {
	return h.Waiting() == 0 && h.out.sent.Len() == 0 && h.in.due == packet.Never
}

func (h *Hop) acknowledge(now packet.Time) {
	if now < h.in.due || !h.routed() {
		return
	}
	h.equip()
	ack, unheard := wire.Ack{Sender: h.Self, Credit: h.port.credit(h.Datagram)}, h.in.probed
	if h.MaxCredit > 0 {
		ack.Credit = min(ack.Credit, h.MaxCredit)
	}
	h.in.report(now, &ack)
	datagram := h.Seal.Seal(ack.Append(h.port.out.Tail()))
	if h.port.out.Control(h.pathFrom(h.out.trusted), datagram); h.out.egress != nil {
		h.out.egress.pay(now, len(datagram), 1)
	}
	// A probe for what has arrived already suggests that acknowledgements do not get through.
	if next := h.out.afterFlow(now, h.out.trusted); unheard && next != h.out.trusted {
		h.out.trusted = next
		h.port.out.Control(h.pathFrom(next), h.Seal.Seal(ack.Append(h.port.out.Tail())))
	}
	// That guess may be the dead rail, so for a while the others get a copy.
	if unheard || h.out.timeouts > 0 {
		h.out.doubtUntil = now + maxBackoff
	}
	for i := range uint8(len(h.out.rails)) {
		if other := (flow{i, h.out.trusted.source}); now < h.out.doubtUntil && other != h.out.trusted {
			h.port.out.Control(h.pathFrom(other), h.Seal.Seal(ack.Append(h.port.out.Tail())))
		}
	}
}

// transmit sends at most one run: lost packets first, then those up to the class. It reports whether it sent any.
func (h *Hop) transmit(now packet.Time, class int) bool {
	if h.waiting == 0 && h.out.lost == 0 && !h.out.probe {
		return false
	}
	return h.routed() && (h.sendProbe(now) || h.sendRun(now, h.nextBacklog(allLanes).first(class), packet.RunLength(h.Datagram), false))
}

func (h *Hop) sendProbe(now packet.Time) bool {
	o := &h.out
	if !o.probe {
		return false
	}
	h.equip()
	seq, f := o.takeProbe(now)
	if f != nil {
		h.port.Resent++
		h.write(h.pathOf(o.probed.route), o.probed.route, seq, f, true)
		h.probeMTU(now, o.probed.route)
	}
	return f != nil
}

// sendRun sends up to so many packets, if the windows allow. With lent, it is within a window
// that other hops share, which takes the place of its own.
func (h *Hop) sendRun(now packet.Time, queue *packet.Queue[*packet.Fragment], most int, lent bool) bool {
	ready := h.out.lost + min(queue.Len(), maxSpan-h.out.sent.Len())
	if ready == 0 {
		return false
	}
	h.equip()
	g := grant{n: min(ready, most, h.out.credit-h.out.inFlight), ackNow: true}
	if !lent || len(h.out.rails) > 1 {
		g = h.out.allow(now, ready, most)
	}
	if g.n > 0 {
		h.sendGranted(now, g, queue)
		h.turn++
	}
	return g.n > 0
}

func (h *Hop) sendGranted(now packet.Time, g grant, queue *packet.Queue[*packet.Fragment]) {
	o := &h.out
	via := h.routeFor(now, g)
	path := h.pathOf(via)
	var seq wire.Seq
	var f *packet.Fragment
	for i := range g.n {
		if seq, f = o.takeLost(now, via); f != nil {
			h.port.Resent++
		} else {
			f = queue.Pop()
			h.waiting--
			seq = o.add(now, via, f)
			h.port.Sent++
		}
		h.write(path, via, seq, f, g.ackNow && i == g.n-1)
	}
	h.endRun(now, g, seq, f)
	h.probeMTU(now, via)
}

func (h *Hop) routeFor(now packet.Time, g grant) route {
	return routeOf(g.rail, h.out.rails[g.rail].nextQP(now, h.port.StaticQPs))
}

// endRun is given the last packet of a run that has been written.
func (h *Hop) endRun(now packet.Time, g grant, seq wire.Seq, f *packet.Fragment) {
	o, r := &h.out, &h.out.rails[g.rail]
	if 4*len(f.Payload) > h.Datagram || g.n > 1 { // lone small packets stay on one QP, and so in one system call
		r.quota -= g.n
	}
	r.pacer.Sent(now, g.n, r.window.Size(), r.roundTrip.Recent())
	if test, due := o.dueTest(now); due {
		h.port.Resent++
		h.write(h.pathOf(test), test, seq, f, false)
		o.rails[test.rail()].lost(now, now, f) // or the rail would not be down
		h.probeMTU(now, test)
	}
}

func (h *Hop) write(path packet.Path, via route, seq wire.Seq, f *packet.Fragment, ackNow bool) {
	link := wire.HopHeader{Sender: h.Self, Seq: seq, QP: uint8(via), Level: f.Level, HopLimit: f.HopLimit, AckNow: ackNow}
	p, datagram := h.port, h.encode(&link, f)
	h.level, path.Class = f.Level, p.Marks[f.Level]
	bytes := len(datagram) + h.Seal.Overhead()
	if limit := h.out.rails[via.rail()].mtu.Limit(); bytes <= limit {
		p.out.Data(path, h.Seal.Seal(datagram))
	} else {
		p.whole = append(p.whole[:0], datagram...)
		bytes = p.sendPieces(h.Seal, path, p.whole, limit)
		p.Cut++
	}
	p.written += bytes
	h.Bytes.Sent += uint64(bytes)
}

// encode writes a data packet at the outbox's tail: the payload first, since that gives its checksum.
func (h *Hop) encode(link *wire.HopHeader, f *packet.Fragment) []byte {
	size := h.Size
	if f.Size != 0 {
		link.Token, size = f.Token, f.Size
	}
	header := wire.DataHeaderLen(size)
	datagram := slices.Grow(h.port.out.Tail(), header+len(f.Payload))[:header+len(f.Payload)]
	wire.AppendData(datagram[:0], size, link, &f.Label, nil, f.CopyTo(datagram[header:]))
	return datagram
}
