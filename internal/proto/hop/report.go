package hop

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Reading returns the hop's counters.
func (h *Hop) Reading(now packet.Time) Reading { return h.out.Meter.Reading(now) }

// QPs returns the counters of each QP.
func (h *Hop) QPs(now packet.Time) []QPReading { return h.out.Rails.Readings(now) }

// RoundTrip is the shortest recent one, for people to read; 0 if none is known.
func (h *Hop) RoundTrip() time.Duration { return h.out.Meter.RoundTrip(h.out.Rails.Expected()) }

// Report returns what the hop has done since the last call, and false if that is nothing.
func (h *Hop) Report(now packet.Time, to wire.Party) (wire.HopReport, bool) {
	report, ok := h.out.Meter.Report(now, to)
	if sentAt, payload := h.out.Oldest(); ok && sentAt != packet.Never {
		report.Stuck, report.Large = now-sentAt, payload > rail.ProbeSize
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
