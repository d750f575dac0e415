package hop

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// probeSize is the payload beyond which a path may drop a packet for its length, and yet carry probes.
const probeSize = 256

// A Reading is what the sending half of a hop has done since it was opened.
type Reading struct {
	Delivered, Resent uint64        // packets
	Probes            uint64        // packets repeated to get an answer, and not for a loss. The Port's Resent has both.
	Busy              time.Duration // with something unacknowledged
	Delay             time.Duration // the sum of so many Samples of the round trip, less queueing on the reverse path
	Samples           uint64
}

// meter keeps a hop's Reading.
type meter struct {
	total, reported Reading
	busySince       packet.Time
	delays          *histogram // since the last report; nil until there is one

	shortest [2]time.Duration // round trips: until turnAt, and in the roundTripLife before
	turnAt   packet.Time
}

const roundTripLife = 30 * time.Second

// time notes how long an acknowledgement took. A driver reads its clock once for many packets, so what is left of
// that without the time that the neighbour held it back may be nothing at all.
func (m *meter) time(now packet.Time, took time.Duration) {
	if now >= m.turnAt {
		m.shortest, m.turnAt = [2]time.Duration{took, m.shortest[0]}, now+roundTripLife
	}
	m.shortest[0] = min(m.shortest[0], took)
}

// RoundTrip is the shortest recent one, for people to read; 0 if none is known.
func (h *Hop) RoundTrip() (shortest time.Duration) {
	for _, rtt := range [...]time.Duration{h.out.meter.shortest[0], h.out.meter.shortest[1], h.expected} {
		if rtt >= time.Microsecond && (shortest == 0 || rtt < shortest) {
			shortest = rtt
		}
	}
	return shortest
}

func (m *meter) observe(delay time.Duration) {
	if m.delays == nil {
		m.delays = new(histogram)
	}
	m.total.Delay += delay
	m.total.Samples++
	m.delays.add(delay)
}

// A histogram has two buckets for each doubling, from 16 µs to a second.
type histogram [32]uint32

const firstBucket = 14 // as a power of two, in nanoseconds

func (h *histogram) add(d time.Duration) {
	n := max(uint64(d), 1<<firstBucket)
	power := bits.Len64(n) - 1
	h[min(2*(power-firstBucket)+int(n>>(power-1)&1), len(h)-1)]++
}

// takeQuartile returns the middle of the bucket that has the lower quartile of so many samples, and empties all.
func (h *histogram) takeQuartile(samples uint64) time.Duration {
	if h == nil || samples == 0 {
		return 0
	}
	i := 0
	for seen := uint64(h[0]); 4*seen < samples && i < len(h)-1; seen += uint64(h[i]) {
		i++
	}
	*h = histogram{}
	return time.Duration(5+i%2*2) << (firstBucket + i/2 - 2)
}

// QPReading is what one QP has done, under all the source ports that it has had.
type QPReading struct {
	Rail, Index          int
	Sent, Lost, Replaced uint64
	Queue                time.Duration // lately
}

type qpMeter struct{ sent, lost, replaced uint64 }

// Reading returns the hop's counters.
func (h *Hop) Reading(now packet.Time) Reading {
	r := h.out.meter.total
	if h.out.busy() {
		r.Busy += now - h.out.meter.busySince
	}
	return r
}

// QPs returns the counters of each QP.
func (h *Hop) QPs(now packet.Time) (readings []QPReading) {
	for i := range h.out.rails {
		for j := range h.out.rails[i].qps {
			q := &h.out.rails[i].qps[j]
			readings = append(readings, QPReading{i, j, q.meter.sent, q.meter.lost, q.meter.replaced, q.load.Queue(now)})
		}
	}
	return readings
}

// Report returns what the hop has done since the last call, and false if that is nothing.
func (h *Hop) Report(now packet.Time, to wire.Party) (wire.HopReport, bool) {
	r, last := h.Reading(now), h.out.meter.reported
	if r == last {
		return wire.HopReport{}, false
	}
	h.out.meter.reported = r
	report := wire.HopReport{
		To: to, Packets: uint32(min(r.Delivered-last.Delivered, math.MaxUint32)), Resent: uint32(r.Resent - last.Resent),
		Busy: r.Busy - last.Busy, Delay: (r.Delay - last.Delay) / time.Duration(max(1, r.Samples-last.Samples)),
		Floor: h.out.meter.delays.takeQuartile(r.Samples - last.Samples),
	}
	if h.out.sent.Len() > 0 {
		oldest := h.out.sent.At(0)
		report.Stuck, report.Large = now-oldest.first, oldest.fragment != nil && len(oldest.fragment.Payload) > probeSize
	}
	return report, true
}

// Digest cuts reports down to what a packet holds: the busiest third, in which any culprit is, and an even
// sample of the rest to compare those with.
func Digest(reports []wire.HopReport) []wire.HopReport {
	const worst = maxlen.ReportHops / 3
	if len(reports) <= maxlen.ReportHops {
		return reports
	}
	slices.SortStableFunc(reports, func(a, b wire.HopReport) int { return cmp.Compare(b.Busy+b.Stuck, a.Busy+a.Stuck) })
	digest, rest := slices.Clone(reports[:worst]), reports[worst:]
	for i := range maxlen.ReportHops - worst {
		digest = append(digest, rest[(2*i+1)*len(rest)/(2*(maxlen.ReportHops-worst))])
	}
	return digest
}
