package rail

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// The neighbour has only ever sent to the main port, so a firewall or NAT before it may let in nothing from any other.
// With Config.Validate a rail therefore begins with one QP, on the main port, and opens another only on a port whose probe
// has been answered. Where none ever is, all that it costs is the probes.

const (
	// leastProbed is how many ports a round of probes tries beside the main one.
	leastProbed = 3
	// Rounds are troubledPause queue targets apart while something goes unanswered. Otherwise the pause doubles from there.
	troubledPause  = 2
	maxSourcePause = 30 * time.Second
)

// A sourceSearch is what a rail knows of which source ports get through. Its masks have a bit for each.
type sourceSearch struct {
	asked, proven uint64
	last          uint8 // the latest that was tried
	// spare is a port that control packets take beside the main one, for as long as that is in doubt; otherwise 0.
	spare   uint8
	askedAt packet.Time
	pause   time.Duration // 0 before the first round
}

// Spare is a source port that control packets take beside the main one, for as long as that is in doubt; otherwise 0.
func (s *QPs) Spare() uint8 { return s.search.spare }

// MayProbe reports whether it is time for a round of probes. Troubled says that something has gone unanswered.
func (s *QPs) MayProbe(now packet.Time, troubled bool) bool {
	pause := s.search.pause
	if troubled {
		pause = troubledPause * s.target
	}
	return s.search.pause == 0 || now-s.search.askedAt >= pause
}

// WantPort reports whether a QP lacks a good source port.
func (s *QPs) WantPort() bool { return s.vacancy() != nil }

// UseMain reports whether a QP is on the main port.
func (s *QPs) UseMain() bool { return s.on(0) != nil }

// vacancy returns a QP that wants a port, or nil: one that is closed, or that would be if it were not the last.
func (s *QPs) vacancy() *qp {
	for i := range s.all {
		if q := &s.all[i]; q.closed || len(s.all) == 1 && q.strikes >= strikeLimit {
			return q
		}
	}
	return nil
}

// PreferMain gives the turn to the main port unless that is slow, so that the short runs of all hops leave together.
func (s *QPs) PreferMain(now packet.Time) {
	if s.all[s.current].source == 0 {
		s.quota = max(s.quota, 1)
		return
	}
	for i := range s.all {
		if q := &s.all[i]; q.source == 0 && q.delay(now) < s.all[s.current].delay(now)+s.target {
			s.current, s.quota = i, 1
		}
	}
}

// Probe has a round of probes sent from the next ports that have no QP, and with main from that one first.
func (s *QPs) Probe(now packet.Time, main bool, send func(source uint8)) {
	search := &s.search
	ask := func(source uint8) {
		search.asked |= 1 << source
		send(source)
	}
	if main {
		ask(0)
	}
	for n := max(leastProbed, len(s.all)-s.open()); n > 0; {
		search.last = uint8(int(search.last)%(s.cfg.Sources-1) + 1)
		if s.on(search.last) == nil {
			ask(search.last)
			n--
		}
	}
	search.askedAt = now
	search.pause = min(max(2*search.pause, troubledPause*s.target), maxSourcePause)
}

// Answered takes in that a probe from a source port has arrived, and reports whether a QP has taken that port.
func (s *QPs) Answered(now packet.Time, source uint8) (taken bool) {
	search := &s.search
	if search.asked&(1<<source) == 0 {
		return false
	}
	search.asked &^= 1 << source
	search.proven |= 1 << source
	if source == 0 || search.asked&1 != 0 {
		search.spare = source
	}
	q := s.vacancy()
	if q == nil || s.on(source) != nil {
		return false
	}
	if !q.closed {
		s.retire(now, q)
	}
	q.source, q.closed = source, false
	q.since, q.struckAt = now, now
	search.pause = troubledPause * s.target
	return true
}

// validated reports whether a source port may be used without a probe.
func (s *QPs) validated(source uint8) bool {
	return !s.cfg.Validate || (s.search.proven|1)&(1<<source) != 0
}
