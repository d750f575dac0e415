package rail

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/meter"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/wire"
)

// Config is what the rails of all hops of a Port have in common.
type Config struct {
	QPs     int // on each rail
	Sources int // ports in all, which every rail may use
	// Validate lets data leave from no port but the main one until the neighbour has heard it: see sources.go.
	Validate bool
	Counters *meter.Counters

	windows windowCache
}

// A Set is a hop's rails, and what is known of them together.
type Set struct {
	List // empty until they are needed, since most hops of a large job never are
	Acks AckRoute

	cfg      *Config
	firstMTU int           // see SetMTU; 0 if it was not called
	expected time.Duration // see Expect
	target   time.Duration
	told     bool // the target follows from an acknowledgement
	reverse  congestion.ReverseDelay
}

// NewSet returns one with no rails.
func NewSet(cfg *Config) Set { return Set{cfg: cfg, target: congestion.MaxTarget} }

// Add makes the next rail, to an address of one of the neighbour's shards. For downlink see congestion.Window.
func (s *Set) Add(addr netip.AddrPort, shard uint8, downlink bool) {
	r := Rail{index: len(s.List), QPs: newQPs(s.cfg, shard), MTU: pmtu.NewPath(wire.MinDatagram)}
	if r.index == 0 {
		r.MTU = pmtu.NewPath(cmp.Or(s.firstMTU, wire.MaxDatagram))
	}
	r.roundTrip.Expect(s.expected)
	if w, ok := s.cfg.windows.take(addr); ok {
		r.window = w
		r.roundTrip.Expect(w.Base())
	}
	r.window.Downlink = downlink
	r.setTarget(s.target)
	s.List = append(s.List, r)
}

// Close drops the rails, and all that was measured on them but the windows of long paths, which it leaves to later Sets.
func (s *Set) Close(addrOf func(rail int) netip.AddrPort) {
	for i := range s.List {
		s.cfg.windows.put(addrOf(i), &s.List[i].window)
	}
	*s = Set{cfg: s.cfg, target: congestion.MaxTarget, firstMTU: s.firstMTU, expected: s.expected}
}

// SetMTU gives the longest datagram that the first rail is known to carry.
func (s *Set) SetMTU(limit int) {
	s.firstMTU = max(limit, wire.MinDatagram)
	if len(s.List) > 0 {
		s.List[0].MTU = pmtu.NewPath(s.firstMTU)
	}
}

// Expect gives a round trip that was measured without data.
func (s *Set) Expect(rtt time.Duration) {
	if s.expected > 0 && rtt >= s.expected {
		return
	}
	s.expected = max(1, rtt)
	for i := range s.List {
		s.List[i].roundTrip.Expect(rtt)
	}
}

// Expected is the shortest of those; 0 if there is none.
func (s *Set) Expected() time.Duration { return s.expected }

// Distance is the shortest round trip that is known, of data or by Expect; 0 if there is none.
func (s *Set) Distance() time.Duration {
	base := s.Base()
	if base == 0 {
		return s.expected
	}
	return min(base, cmp.Or(s.expected, base))
}

// Target is the queueing delay that the rails tolerate. Known is false until Retarget has set it.
func (s *Set) Target() (target time.Duration, known bool) { return s.target, s.told }

// Retarget sets that from the punctuality of the less punctual end, and reports whether it has changed or become known.
func (s *Set) Retarget(punctuality congestion.Punctuality) (changed bool) {
	roundTrip := s.Distance()
	if roundTrip == 0 {
		return false
	}
	for i := 1; i < len(s.List); i++ {
		roundTrip = max(roundTrip, s.List[i].window.Base())
	}
	target := punctuality.Target(roundTrip)
	if target == s.target && s.told {
		return false
	}
	s.target, s.told = target, true
	for i := range s.List {
		s.List[i].setTarget(target)
	}
	return true
}

// AckDelay is the longest that either end holds an acknowledgement.
func (s *Set) AckDelay() time.Duration { return s.target * 5 / 8 }

// Timeout is how long an acknowledgement may take on the slowest rail with packets in flight.
func (s *Set) Timeout() (timeout time.Duration) {
	for i := range s.List {
		if r := &s.List[i]; r.inFlight > 0 {
			timeout = max(timeout, r.roundTrip.Timeout()+s.AckDelay())
		}
	}
	return timeout
}

// Delivered takes in the round trip of the newest of so many packets that TakeAcked has returned, and the Stamp of their
// acknowledgement. Latest says that no later packet was acknowledged on any rail. It returns the round trip less queueing on
// the reverse path.
func (s *Set) Delivered(now packet.Time, newest *Transmission, packets int, rtt time.Duration, stamp uint32, latest bool) (forward time.Duration) {
	r := s.Of(newest.Via)
	if !newest.Again && r.window.Base() > 0 {
		s.reverse.Observe(now, stamp, rtt-r.window.Base())
	}
	forward = rtt - s.reverse.Queued()
	if !newest.Again {
		r.observe(now, newest, packets, rtt, forward)
		if latest && newest.At >= r.QPs.all[newest.Via.index()].since && !s.outpaced(now, r) {
			s.Acks.via = s.Addr(newest.Via)
		}
	}
	if !newest.Moved {
		r.load.Queued(now, forward-r.window.Base())
		if newest.Order > r.ackedOrder {
			r.ackedOrder, r.ackedTook = newest.Order, now-newest.At
		}
	}
	return forward
}

// Marked answers a router's congestion mark like a loss. It comes between Acked and TakeAcked, and ignores a QP that
// does not exist.
func (s *Set) Marked(now packet.Time, on QP) {
	if on.Rail() >= len(s.List) || on.index() >= s.cfg.QPs {
		return
	}
	r := s.Of(on)
	q := &r.QPs.all[on.index()]
	s.cfg.Counters.Marked++
	q.load.Penalize(now)
	if q.newest.Order > 0 && r.window.Congested(now, q.newest.At) {
		r.load.Penalize(now)
	}
}

// Lost counts an overtaken packet against its QP and its rail, and reports whether it is a new sign of congestion.
func (s *Set) Lost(now packet.Time, t *Transmission, by Overtaker) (congested bool) {
	r := s.Of(t.Via)
	r.QPs.all[t.Via.index()].counts.lost++
	r.SuspectMTU(now, t.At, int(t.Bytes))
	congested = r.window.Lost(now, t.At)
	if congested {
		r.load.Penalize(now)
	}
	if by == sameQP {
		s.strike(now, t, lossStrikes)
		return congested
	}
	s.strike(now, t, strikeLimit)
	if by == otherRail {
		r.spacing.stranded(now, t.At, int(t.Train))
		s.takeDown(now, r)
	}
	return congested
}

// TimedOut counts an unanswered payload against its QP and its rail, and returns the QP to probe on.
func (s *Set) TimedOut(now packet.Time, t *Transmission, payload int) QP {
	r := s.Of(t.Via)
	s.strike(now, t, lossStrikes)
	r.SuspectMTU(now, t.At, payload)
	s.takeDown(now, r)
	next := s.after(t.Via)
	s.Of(next).tested = true
	return next
}

func (s *Set) strike(now packet.Time, t *Transmission, strikes int) {
	closed, heir := s.Of(t.Via).QPs.strike(now, t, strikes)
	if s.Acks.via == (Addr{uint8(t.Via.Rail()), closed}) {
		s.Acks.via.Source = heir
	}
}
