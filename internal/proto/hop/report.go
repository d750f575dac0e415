package hop

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// probeSize is the payload beyond which a path may drop a packet for its length, and yet carry probes.
const probeSize = 256

// QPReading is what one QP has done, under all the source ports that it has had.
type QPReading struct {
	Rail, Index          int
	Sent, Lost, Replaced uint64
	Queue                time.Duration // lately
}

type qpMeter struct{ sent, lost, replaced uint64 }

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

// Reading returns the hop's counters.
func (h *Hop) Reading(now packet.Time) Reading { return h.out.meter.Reading(now) }

// RoundTrip is the shortest recent one, for people to read; 0 if none is known.
func (h *Hop) RoundTrip() time.Duration { return h.out.meter.RoundTrip(h.expected) }

// Report returns what the hop has done since the last call, and false if that is nothing.
func (h *Hop) Report(now packet.Time, to wire.Party) (wire.HopReport, bool) {
	report, ok := h.out.meter.Report(now, to)
	if ok && h.out.sent.Len() > 0 {
		oldest := h.out.sent.At(0)
		report.Stuck, report.Large = now-oldest.first, oldest.fragment != nil && len(oldest.fragment.Payload) > probeSize
	}
	return report, ok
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
