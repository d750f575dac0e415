package congestion

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A haul is a Window that always has data, on a link that sends a packet in each gap and has a round trip of 100 ms.
type haul struct {
	Window
	gap, buffer time.Duration
	foreign     time.Duration // a queue that others keep
	loss        float64

	now, freeAt time.Duration
	flight      []flying
}

type flying struct {
	sent, back time.Duration
	lost       bool
}

const haulBase = 100 * ms

// run returns the shares of the link's packets that were delivered and lost.
func (h *haul) run(span time.Duration) (used, lost float64) {
	random, share := rand.New(rand.NewPCG(1, 2)), float64(h.gap)/float64(span)
	for end := h.now + span; h.now < end; h.now += haulBase / time.Duration(h.Size()) {
		for ; len(h.flight) > 0 && h.flight[0].back <= h.now; h.flight = h.flight[1:] {
			if p := h.flight[0]; p.lost {
				h.Lost(p.back, p.sent)
				lost += share
			} else {
				h.Delivered(p.back, p.sent, p.back-p.sent, 1)
				used += share
			}
		}
		if len(h.flight) < h.Size() {
			dropped := h.freeAt > h.now+h.buffer || random.Float64() < h.loss
			if !dropped {
				h.freeAt = max(h.freeAt, h.now) + h.gap
			}
			h.flight = append(h.flight, flying{h.now, max(h.now, h.freeAt) + haulBase + h.foreign, dropped})
		}
	}
	return used, lost
}

func TestLongWindowFillsALongPathWithinFifteenRoundTrips(t *testing.T) {
	for _, gap := range []time.Duration{10 * time.Microsecond, 100 * time.Microsecond, 2 * ms} {
		for _, loss := range []float64{0, 0.01} {
			h := haul{gap: gap, buffer: 30 * ms, loss: loss}
			h.run(15 * haulBase)
			used, lost := h.run(30 * haulBase)
			require.Greater(t, used, 0.9, "a packet in %v, loss %v", gap, loss)
			require.Less(t, lost, loss+0.01, "a packet in %v, loss %v", gap, loss)
			require.Less(t, h.freeAt-h.now, 2*MaxTarget)
		}
	}
}

func TestLongWindowLosesLittleInAShallowBuffer(t *testing.T) {
	h := haul{gap: 100 * time.Microsecond, buffer: ms}
	h.run(time.Second)
	used, lost := h.run(5 * time.Second)
	require.Greater(t, used, 0.9)
	require.Less(t, lost, 0.05)
}

func TestLongWindowFollowsTheRateDownAndUp(t *testing.T) {
	for _, buffer := range []time.Duration{30 * ms, time.Minute} {
		h := haul{gap: 100 * time.Microsecond, buffer: buffer}
		h.run(3 * time.Second)
		h.gap = ms
		h.run(10 * time.Second)
		_, lost := h.run(time.Second)
		require.Less(t, lost, 0.02)
		require.Less(t, h.freeAt-h.now, 3*MaxTarget)
		h.gap = 100 * time.Microsecond
		h.run(2 * time.Second)
		used, _ := h.run(time.Second)
		require.Greater(t, used, 0.9)
	}
}

func TestLongWindowKeepsHalfBesideAForeignQueue(t *testing.T) {
	h := haul{gap: 100 * time.Microsecond, buffer: 30 * ms}
	h.run(3 * time.Second)
	h.foreign = 20 * ms
	h.run(5 * time.Second)
	used, _ := h.run(time.Second)
	require.InDelta(t, 0.5, used, 0.1)
}

func TestTimeoutGrowsUntilAnAnswerCanBeTimed(t *testing.T) {
	var r RoundTrip
	r.Expect(100 * ms)
	require.Equal(t, 125*ms, r.Timeout())
	r.Observe(ms)
	for r.Timeout() < 300*ms {
		before := r.Timeout()
		r.Unclear(300 * ms)
		require.Greater(t, r.Timeout(), before)
	}
	r.Observe(ms)
	require.Less(t, r.Timeout(), 5*ms)
}
