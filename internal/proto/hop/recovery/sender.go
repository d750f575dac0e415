// Package recovery is the sending half of a hop. It numbers packets, keeps them until they are acknowledged, finds those
// that are lost, and keeps within the neighbour's credit. It tells the rails what it learns, and writes nothing.
package recovery

import (
	"math"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/prefetch"
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/meter"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	maxFlight = 32 << 20 // bytes that credit is scaled to, at most
	emptyings = 16       // of a neighbour's socket, in a queue target
)

// LinkWindows bound what several hops have in flight on one link. Each of their Senders feeds them.
type LinkWindows struct {
	Window  congestion.Window
	Shallow congestion.Shallow
}

// A Sender has the packets that are on their way to one neighbour.
type Sender struct {
	History
	Rails rail.Set
	Timer ProbeTimer
	Meter meter.Meter
	Link  *LinkWindows // nil unless under a policy

	credit       int
	mostInFlight int // packets that make maxFlight

	order, ackedOrder uint64      // of the latest transmission, and of the latest that was acknowledged
	wakeAt            packet.Time // see WakeAt
	overdueAt         packet.Time // when the next overtaken packet counts as lost
	lastProbe         rail.Transmission
	timed             bool // a round trip has been measured since the last recovery from a timeout
}

// NewSender returns one that numbers its packets from first.
func NewSender(rails rail.Set, first wire.Seq) Sender {
	return Sender{
		History: History{oldest: first, firstLost: first}, Rails: rails,
		credit: ack.InitialCredit, wakeAt: packet.Never, overdueAt: packet.Never,
	}
}

// Close lets go of all packets, and closes the rails, which have the given addresses.
func (s *Sender) Close(addrOf func(rail int) netip.AddrPort) {
	for s.sent.Len() > 0 {
		s.sent.Pop().fragment.Release()
	}
	s.Rails.Close(addrOf)
	*s = NewSender(s.Rails, s.oldest)
}

// CreditScale is how many times its credit a hop with a round trip may have in flight. What is on the wire takes no room in
// the neighbour's socket, and one that keeps up has emptied that within a small part of a queue target.
func CreditScale(roundTrip time.Duration) float64 {
	return max(1, float64(roundTrip)*emptyings/float64(congestion.MaxTarget))
}

// Limit is the most packets that the neighbour's credit lets be in flight.
func (s *Sender) Limit() int {
	scaled := float64(s.credit) * CreditScale(s.Rails.Base())
	return max(s.credit, min(int(scaled), s.mostInFlight))
}

// Allow grants a run of the ready packets, no longer than run, if the credit and a rail's window and pace have room for one.
func (s *Sender) Allow(now packet.Time, ready, run int) rail.Grant {
	g, pacedAt := s.Rails.Allow(now, &rail.Demand{Ready: ready, Run: run, Limit: s.Limit(), InFlight: s.inFlight, Governed: s.Link != nil})
	s.WakeAt(pacedAt)
	return g
}

// WakeAt has the Deadline come by a time at which more may be sent.
func (s *Sender) WakeAt(at packet.Time) { s.wakeAt = min(s.wakeAt, at) }

// Add numbers a packet and counts it as sent. It takes over the caller's hold.
func (s *Sender) Add(now packet.Time, via rail.QP, f *packet.Fragment, part segment.Part) Packet {
	p := Packet{s.Next(), part, f}
	s.Meter.Sent(now)
	s.sent.Push(sentPacket{Transmission: s.beginFlight(now, via, f), fragment: f, first: now, part: part})
	return p
}

// EndRun follows a run of n packets, of which the last may be small.
func (s *Sender) EndRun(now packet.Time, via rail.QP, n int, small bool) {
	most := math.MaxInt
	if limit := s.Limit(); limit > s.credit { // credit that is scaled must not arrive all at once
		most = limit
	}
	s.Rails.Of(via).EndRun(now, n, small, most)
}

func (s *Sender) beginFlight(now packet.Time, via rail.QP, f *packet.Fragment) rail.Transmission {
	s.order++
	s.inFlight++
	s.Timer.activeAt = now
	return rail.Transmission{At: now, Order: s.order, Via: via, Bytes: uint32(len(f.Payload)), Train: s.Rails.Of(via).Sent(via)}
}

func (s *Sender) endFlight(p *sentPacket) {
	s.inFlight--
	s.Rails.Of(p.Via).EndFlight()
}

// Acknowledged handles an acknowledgement, and reports whether it belongs to this session. The hop's datagrams have the given size.
func (s *Sender) Acknowledged(now packet.Time, a *wire.Ack, datagram int) bool {
	s.mostInFlight = maxFlight / max(1, datagram)
	if !s.covers(a) {
		return false
	}
	s.credit = max(1, int(a.Credit))
	s.Rails.Revive(a.Heard)
	next := a.Next.Since(s.oldest)
	s.release(0, next)
	for _, r := range a.Ranges[:a.Count] {
		s.release(next+int(r.Start), next+int(r.End))
	}
	if a.Marked > 0 {
		s.Rails.Marked(now, rail.QP(a.QP))
	}
	progress := false
	for i := range s.Rails.List {
		progress = s.measure(now, &s.Rails.List[i], a) || progress
	}
	switch {
	case progress:
		s.Timer.reset(now)
		s.Meter.Settled(now, s.popAcknowledged())
		s.findLost(now)
	case s.Timer.TimedOut() && a.Count == wire.MaxAckRanges:
		// The receiver has more gaps than it can report, and the probe fell beyond them.
		s.ackedOrder = s.order + 1
		s.findLost(now)
	}
	return true
}

// release lets go of the packets from index start up to end.
func (s *Sender) release(start, end int) {
	for i := max(0, start); i < end; i++ {
		if ahead := i + prefetch.Ahead; ahead < s.sent.Len() {
			prefetch.Value(s.sent.At(ahead).fragment)
		}
		p := s.sent.At(i)
		if p.fragment == nil {
			continue
		}
		if p.lost {
			s.lost--
		} else {
			s.endFlight(p)
		}
		p.fragment.Release()
		p.fragment, p.lost = nil, false
		s.Meter.Delivered++
		s.Rails.Of(p.Via).Acked(&p.Transmission)
	}
}

// measure learns from the newest packet that a rail has just delivered, and reports whether there was any.
func (s *Sender) measure(now packet.Time, r *rail.Rail, a *wire.Ack) bool {
	timedFrom := packet.Time(math.MinInt64)
	if s.Timer.TimedOut() { // what a probe has brought to light may have arrived long ago, and only its acknowledgement been lost
		timedFrom = s.lastProbe.At
	}
	held := min(a.Delay, s.Rails.AckDelay())
	newest, packets := r.TakeAcked(now, held, timedFrom)
	if packets == 0 {
		return false
	}
	rtt := max(0, now-newest.At-held)
	forward := s.Rails.Delivered(now, &newest, packets, rtt, a.Stamp, newest.Order > s.ackedOrder)
	s.ackedOrder = max(s.ackedOrder, newest.Order)
	switch {
	case !newest.Again:
		s.timed = true
		s.Meter.Observe(now, now-newest.At, forward)
		if s.Link != nil {
			s.Link.Window.Delivered(now, newest.At, forward, packets)
			s.Link.Shallow.Delivered(now, packets)
		}
	case s.Timer.TimedOut():
		if !s.timed {
			r.Unclear(rtt)
		}
		s.timed = false
	}
	return true
}
