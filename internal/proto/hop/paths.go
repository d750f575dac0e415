package hop

import (
	"iter"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// initRails makes the state of any rail that has none. It waits for first use, since most hops of a large job have none.
func (h *Hop) initRails() {
	for i := len(h.out.Rails.List); i < h.Rails(); i++ {
		h.out.Rails.Add(h.address(i), h.Self.Shard, h.Downlink)
	}
}

// Paths lists the rails, for a control packet that is to arrive if any works. A rail whose main port is in doubt
// is listed again with another.
func (h *Hop) Paths() iter.Seq[packet.Path] {
	return func(yield func(packet.Path) bool) {
		for i := range h.Rails() {
			path := h.railPath(i)
			if !yield(path) {
				return
			}
			path.Source = h.prober.spare(i)
			if path.Source != 0 && !yield(path) {
				return
			}
		}
	}
}

// Doubt tells the hop that a control packet or its answer has been lost. It looks for a source port that gets through,
// which Paths then lists too, until the main one is heard of again.
func (h *Hop) Doubt(now packet.Time) {
	h.initRails()
	h.prober.doubt(now)
}

// SetMTU gives the longest datagram that the first rail is known to carry. Without it, that rail is taken to carry
// any until it loses some. Further rails are probed.
func (h *Hop) SetMTU(limit int) { h.out.Rails.SetMTU(limit) }

// Narrowed reports a rail that has stopped carrying the hop's datagrams: what it carries now, and what it did.
func (h *Hop) Narrowed() (limit, before int, ok bool) { return h.out.Rails.Narrowed() }

// Base is the shortest recent round trip on the first rail; 0 if none was measured.
func (h *Hop) Base() time.Duration {
	h.initRails()
	return h.out.Rails.Base()
}

// Expect gives the round trip of a control packet. Data is then not sent again before it can have been acknowledged.
func (h *Hop) Expect(rtt time.Duration) { h.out.Rails.Expect(rtt) }

// Distance is the shortest round trip that is known, of data or by Expect; 0 if there is none.
func (h *Hop) Distance() time.Duration { return h.out.Rails.Distance() }

// Target is the queueing delay that the hop tolerates. It follows from the round trip, and from the jitter of both ends.
// Known is false, and it is the congestion.MaxTarget, until the neighbour has told its own.
func (h *Hop) Target() (target time.Duration, known bool) { return h.out.Rails.Target() }

// TellPunctuality has an acknowledgement sent though no data has come, so that an idle hop's Target is ready for data.
func (h *Hop) TellPunctuality(now packet.Time) {
	if h.port.Jitter.Punctuality() > 0 {
		h.in.SetDue(now)
		h.port.scheduler.wake(h)
	}
}
