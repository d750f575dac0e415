package streams

import (
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxDialled is the most Streams that either end of a hop may dial.
	maxDialled = 8
	// After a Stream has failed, the pause before the next is dialled doubles between these.
	firstRedial, lastRedial = 250 * time.Millisecond, 30 * time.Second
	// A Stream that has lasted so long clears that record.
	provenAfter = 10 * time.Second
)

// A Set is the Streams of one hop, whichever end has dialled them. The zero value is empty.
type Set struct {
	all      []*Stream
	dials    int // ever made
	redialAt packet.Time
	pause    time.Duration
}

func (ss *Set) add(cfg Config, dialled bool) *Stream {
	s := &Stream{cfg: cfg, set: ss, dialled: dialled}
	ss.all = append(ss.all, s)
	return s
}

// remove follows the failure of a Stream.
func (ss *Set) remove(now packet.Time, s *Stream) {
	ss.all = slices.DeleteFunc(ss.all, func(other *Stream) bool { return other == s })
	if !s.dialled || now < ss.redialAt {
		return
	}
	if s.up && now-s.since >= provenAfter {
		ss.pause = 0
	}
	ss.pause = min(max(2*ss.pause, firstRedial), lastRedial)
	ss.redialAt = now + ss.pause
}

func (ss *Set) count(dialled bool) (n int) {
	for _, s := range ss.all {
		if s.dialled == dialled {
			n++
		}
	}
	return n
}

// MayDial reports whether the pause after a failure is over.
func (ss *Set) MayDial(now packet.Time) bool { return now >= ss.redialAt }

// Dial makes up the number of Streams that this end has dialled to want, or to one for each address if that is more.
// The addresses take turns.
func (ss *Set) Dial(cfg Config, want int, to []netip.AddrPort, self wire.Sender, opening wire.Opening) {
	for n := ss.count(true); len(to) > 0 && n < min(max(want, len(to)), maxDialled); n++ {
		cfg.Sockets.Dial(ss.add(cfg, true), to[ss.dials%len(to)], self, opening)
		ss.dials++
	}
}

// Accept returns a Stream for a connection that the neighbour has dialled. One too many takes the place of the oldest,
// which the neighbour has given up.
func (ss *Set) Accept(now packet.Time, cfg Config) *Stream {
	if ss.count(false) >= maxDialled {
		ss.all[slices.IndexFunc(ss.all, func(s *Stream) bool { return !s.dialled })].fail(now)
	}
	return ss.add(cfg, false)
}

// Up is how many Streams carry frames now.
func (ss *Set) Up() (n int) {
	for _, s := range ss.all {
		if s.up {
			n++
		}
	}
	return n
}

// Send gives a frame to the least loaded Stream, which takes over the caller's hold. It reports false if none has room.
func (ss *Set) Send(now packet.Time, f *packet.Fragment) bool {
	var best *Stream
	for _, s := range ss.all {
		if s.up && s.writer.roomy() && (best == nil || s.writer.unacknowledged() < best.writer.unacknowledged()) {
			best = s
		}
	}
	if best != nil {
		best.send(now, f)
	}
	return best != nil
}

// Oldest is when the oldest frame that is unacknowledged was sent, or packet.Never if there is none.
func (ss *Set) Oldest() packet.Time {
	oldest := packet.Never
	for _, s := range ss.all {
		for e := range s.writer.frames {
			oldest = min(oldest, e.at)
			break
		}
	}
	return oldest
}

// Recall shows take the unacknowledged frames that it has not been shown before. They are still delivered.
func (ss *Set) Recall(take func(*packet.Fragment)) {
	for _, s := range ss.all {
		for e := range s.writer.frames {
			if !e.recalled {
				e.recalled = true
				take(e.fragment)
			}
		}
	}
}

// Deadline is when Expire is next wanted.
func (ss *Set) Deadline() packet.Time {
	deadline := packet.Never
	for _, s := range ss.all {
		deadline = min(deadline, s.ackAt(), s.stallAt())
	}
	return deadline
}

// Expire sends the acknowledgements that are due, and gives up the Streams that have stalled.
func (ss *Set) Expire(now packet.Time) {
	for i := len(ss.all) - 1; i >= 0; i-- {
		ss.all[i].expire(now)
	}
}

// Close hangs up all, and lets go of their frames.
func (ss *Set) Close() {
	for _, s := range ss.all {
		s.end(func(*packet.Fragment) {})
	}
	*ss = Set{}
}
