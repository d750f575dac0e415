package peer

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	firstSweep = 10 * time.Millisecond // the pause between sweeps doubles from here
	lastSweep  = 200 * time.Millisecond
	// Probes of size are full datagrams, from every rank to every other. All at once, they would overflow uplinks.
	sizingBurst = 16
	sizingPause = time.Millisecond
)

// A Sweep probes, again and again, the peers from whom something is needed soon. The Detector has the same probes
// sent at its own, slower pace.
type Sweep struct {
	peers  *Set
	wanted func(wire.Rank) bool

	nextAt   packet.Time
	pause    time.Duration
	resumeAt packet.Time // of a sweep that has paused; otherwise 0
	unswept  int         // peers left in this sweep
	burst    int         // peers that it has sized since it began or paused
}

// NewSweep returns a Sweep that begins now, and goes on for as long as some peer is wanted.
func NewSweep(now packet.Time, peers *Set, wanted func(wire.Rank) bool) *Sweep {
	s := &Sweep{peers: peers, wanted: wanted}
	s.Hurry(now)
	return s
}

// Hurry begins a sweep, with the shortest pause after it.
func (s *Sweep) Hurry(now packet.Time) {
	s.unswept, s.nextAt, s.pause = len(s.peers.peers)-1, now+firstSweep, firstSweep
}

// Deadline is when Expire is next wanted.
func (s *Sweep) Deadline() packet.Time {
	if s.resumeAt > 0 {
		return s.resumeAt
	}
	return s.nextAt
}

// Expire resumes a sweep, or begins the next if any peer is still wanted.
func (s *Sweep) Expire(now packet.Time) {
	switch {
	case now < s.Deadline():
	case s.resumeAt > 0:
		s.resumeAt, s.nextAt = 0, now+s.pause
	case len(s.peers.cfg.View.Where(s.wanted)) > 0:
		s.pause = min(2*s.pause, lastSweep)
		s.unswept, s.nextAt = len(s.peers.peers)-1, now+s.pause
	default:
		s.nextAt = packet.Never
	}
}

// Transmit goes on with the sweep, and reports true if the outbox filled up. Each rank starts somewhere else.
func (s *Sweep) Transmit(now packet.Time) (more bool) {
	view := s.peers.cfg.View
	for ; s.unswept > 0 && s.resumeAt == 0; s.unswept-- {
		if !s.peers.cfg.Out.Roomy() {
			return true
		}
		r := wire.Rank((int(view.Self) + s.unswept) % view.Size)
		if !s.wanted(r) {
			continue
		}
		if !s.peers.At(r).Sized() {
			s.burst++
		}
		if s.burst > sizingBurst {
			s.resumeAt = now + sizingPause
			break
		}
		view.Detector.Asked(now, r)
		s.peers.At(r).Probe(now)
	}
	s.burst = 0
	return false
}
