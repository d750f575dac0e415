package hop

import (
	"cmp"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Delay is the queueing, beyond the base round trip, that a fragment sent now would meet, with a penalty for
// recent losses and marks. It rises as soon as an acknowledgement is late, and fades while the hop is idle.
func (h *Hop) Delay(now packet.Time) time.Duration {
	o := &h.out
	h.initRails()
	best, windows := &o.rails[0], 0
	for i := range o.rails {
		if r := &o.rails[i]; !r.down {
			windows += r.window.Size()
			if best.down || r.delay(now) < best.delay(now) {
				best = r
			}
		}
	}
	base, queue := best.window.Base(), best.load.Queue(now)
	if o.sent.Len() > 0 {
		queue = max(queue, now-o.sent.At(0).first-base-h.out.ackDelay()-o.reverse.Queued())
	}
	if oldest := h.streams.Oldest(); oldest != packet.Never {
		queue = max(queue, now-oldest-base-h.out.ackDelay())
	}
	// What does not fit the window leaves at one window for each round trip.
	limit := min(o.limit(), windows)
	behind := max(0, h.Waiting()+o.lost+o.inFlight-limit)
	return queue + (base+queue)*time.Duration(behind)/time.Duration(limit) + best.load.Penalty(now)
}

// Base is the shortest recent round trip on the first rail; 0 if none was measured.
func (h *Hop) Base() time.Duration {
	h.initRails()
	return h.out.rails[0].window.Base()
}

// Expect gives the round trip of a control packet. Data is then not sent again before it can have been acknowledged.
func (h *Hop) Expect(rtt time.Duration) {
	if h.expected > 0 && rtt >= h.expected {
		return
	}
	h.expected = max(1, rtt)
	for i := range h.out.rails {
		h.out.rails[i].roundTrip.Expect(rtt)
	}
}

// Distance is the shortest round trip that is known, of data or by Expect; 0 if there is none.
func (h *Hop) Distance() time.Duration {
	if len(h.out.rails) == 0 || h.out.rails[0].window.Base() == 0 {
		return h.expected
	}
	base := h.out.rails[0].window.Base()
	return min(base, cmp.Or(h.expected, base))
}

// Recall takes back the fragments that have not been sent, and passes each to take, which must hold one that
// it keeps and may send it on another hop. With unacknowledged it first passes those in flight, each at most
// once; this hop goes on delivering them too.
func (h *Hop) Recall(unacknowledged bool, take func(*packet.Fragment)) {
	if unacknowledged {
		var last *packet.Fragment // the segments of a frame are next to each other
		once := func(f *packet.Fragment) {
			if f != last {
				take(f)
			}
			last = f
		}
		for i := range h.out.sent.Len() {
			if p := h.out.sent.At(i); p.fragment != nil && !p.recalled {
				p.recalled = true
				once(p.fragment)
			}
		}
		h.backlog.RecallCut(once)
		h.streams.Recall(once)
	}
	h.backlog.Drain(take)
}

// Busy reports whether any fragment is unsent or unacknowledged.
func (h *Hop) Busy() bool { return h.backlog.Len()+h.out.sent.Len() > 0 }

// Stragglers passes take the results that have been in flight since a time, if the hop has no more than a run and so is not
// itself the cause. take must hold one that it keeps. Each is passed once, as by Recall, and this hop goes on delivering it.
func (h *Hop) Stragglers(since packet.Time, take func(*packet.Fragment)) {
	if h.backlog.Len()+h.out.sent.Len() > packet.RunLength(h.Datagram) {
		return
	}
	for i := 0; i < h.out.sent.Len() && h.out.sent.At(i).first <= since; i++ {
		if p := h.out.sent.At(i); p.fragment != nil && !p.recalled && p.fragment.Shareable() && !segment.IsFrame(p.fragment) {
			p.recalled = true
			take(p.fragment)
		}
	}
}
