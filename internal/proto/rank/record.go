package rank

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Totals returns the completed operations by collective, and the time with and without one in flight.
func (m *Monitor) Totals() (totals [wire.Send]Total, inside, outside time.Duration) {
	return m.reporter.journal.totals, m.reporter.journal.inside, m.reporter.journal.outside
}

// A Record is what the flight recorder holds. It shares nothing that the Group changes.
type Record struct {
	Now      packet.Time
	Epoch    wire.Epoch
	Rank     int
	Size     int
	Fault    *Failure // nil unless the group is broken
	Verdicts []faulttol.Verdict
	Entries  []Entry
	Reports  []wire.Report
}

// Record returns the latest operations and reports, oldest first.
func (m *Monitor) Record(now packet.Time) *Record {
	r := &Record{
		Now: now, Epoch: m.table.Epoch, Rank: int(m.self.Rank), Size: m.view.Size,
		Fault: m.failure, Verdicts: m.Verdicts(), Entries: m.reporter.journal.latest(),
	}
	for i := range m.reporter.reports.Len() {
		r.Reports = append(r.Reports, **m.reporter.reports.At(i))
	}
	return r
}

// A HopReading is the counters of one of a Group's hops.
type HopReading struct {
	hop.Reading
	Rank   int // -1 for a switch
	Remote netip.AddrPort
	QPs    []hop.QPReading
}

// Hops returns those that have carried data: to ranks in order, and then to the switches in use.
func (m *Monitor) Hops(now packet.Time, qps bool) (hops []HopReading) {
	add := func(rank int, h *hop.Hop) {
		r := HopReading{Reading: h.Reading(now), Rank: rank, Remote: h.Path.Remote}
		if r.Reading == (hop.Reading{}) {
			return
		}
		if qps {
			r.QPs = h.QPs(now)
		}
		hops = append(hops, r)
	}
	for r := range m.view.Others.All() {
		add(int(r), m.peers.At(r).Hop)
	}
	for _, u := range m.uplinks.Firsts() {
		if u.Hop != nil {
			add(-1, u.Hop)
		}
	}
	return hops
}
