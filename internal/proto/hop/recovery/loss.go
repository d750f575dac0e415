package recovery

import (
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// findLost marks the packets that are overtaken and overdue, and notes when the next will be.
func (s *Sender) findLost(now packet.Time) {
	s.overdueAt = packet.Never
	s.firstLost = s.oldest
	for i := range s.sent.Len() {
		p := s.sent.At(i)
		if !p.inFlight() {
			continue
		}
		switch by, due := s.Rails.Of(p.Via).Overtaken(&p.Transmission, s.ackedOrder); {
		case by == rail.Nothing && !p.Again:
			return // all further packets were first sent later still
		case now < due:
			s.overdueAt = min(s.overdueAt, due)
		default:
			s.markLost(p)
			congested := s.Rails.Lost(now, &p.Transmission, by)
			if congested && s.Link != nil {
				s.Link.Window.Lost(now, p.At)
			}
		}
	}
}

func (s *Sender) markLost(p *sentPacket) {
	p.lost = true
	s.lost++
	s.endFlight(p)
}

// giveUpRail counts all that is in flight on a rail as lost, but not as a sign of congestion.
func (s *Sender) giveUpRail(index int) {
	for i := range s.sent.Len() {
		if p := s.sent.At(i); p.inFlight() && p.Via.Rail() == index {
			s.markLost(p)
		}
	}
	s.firstLost = s.oldest
}

// Restart has all that is in flight on a rail sent again at once, as when its MTU has fallen.
func (s *Sender) Restart(now packet.Time, index int) {
	s.giveUpRail(index)
	s.Timer.reset(now)
}

// Reinject is for a hop with nothing new to send. It has what a slow rail is still carrying sent again, if another
// would be far quicker about it.
func (s *Sender) Reinject(now packet.Time) {
	if len(s.Rails.List) < 2 || s.lost > 0 {
		return
	}
	for i := range s.Rails.List {
		if s.Rails.GiveUpSlow(now, i) {
			s.giveUpRail(i)
		}
	}
}

// TakeLost returns the oldest lost packet, of which there must be one, and counts it as sent.
func (s *Sender) TakeLost(now packet.Time, via rail.QP) Packet {
	i := s.oldestLost()
	p := s.sent.At(i)
	moved := p.Moved || p.Via != via
	p.Transmission = s.beginFlight(now, via, p.fragment)
	p.Again, p.Moved = true, moved
	p.lost = false
	s.lost--
	s.Meter.Resent++
	return s.packet(i)
}

// WantsProbe reports whether a probe is due. It cancels one for which nothing is in flight any more.
func (s *Sender) WantsProbe() bool {
	s.Timer.probeDue = s.Timer.probeDue && s.inFlight > 0
	return s.Timer.probeDue
}

// TakeProbe returns the packet to repeat after a timeout, and the QP for it.
func (s *Sender) TakeProbe(now packet.Time) (Packet, rail.QP) {
	i := s.latestInFlight()
	last := s.sent.At(i)
	if s.Timer.timeouts == 1 {
		s.lastProbe = last.Transmission
	}
	s.lastProbe.Via = s.Rails.TimedOut(now, &s.lastProbe, int(last.Bytes))
	s.lastProbe.At = now
	last.Again = true
	s.Timer.activeAt = now
	s.Timer.probeDue = false
	s.Meter.Probes++
	return s.packet(i), s.lastProbe.Via
}

// Deadline is when Expire is next wanted.
func (s *Sender) Deadline() packet.Time {
	if s.inFlight == 0 {
		return min(s.overdueAt, s.wakeAt)
	}
	return min(s.overdueAt, s.wakeAt, s.Timer.activeAt+s.Timer.timeout(s.Rails.Timeout()))
}

// Expire finds the packets that are to be sent again, and whether a probe is due.
func (s *Sender) Expire(now packet.Time) {
	if now >= s.wakeAt {
		s.wakeAt = packet.Never
	}
	if now >= s.overdueAt {
		s.findLost(now)
	}
	if s.inFlight > 0 {
		s.Timer.expire(now, s.Rails.Timeout())
	}
}
