package rank

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/wire"
)

// keptReports is how many of its own a rank has in its Record.
const keptReports = 20

// report ends a round.
func (m *Monitor) report(now packet.Time) *wire.Report {
	j := &m.journal
	span, lopsided := j.endRound(now)
	r := &wire.Report{
		Job: m.self.Token, From: wire.Party{Rank: m.self.Rank}, Name: m.cfg.Card.Name, Span: span, Worth: m.worth(now),
		Entered: m.calls.Entered() - collective.SetupOperations, Completed: m.calls.Completed() - collective.SetupOperations,
		Inside: j.inside, Outside: j.outside, Still: now - max(j.changedAt, m.calls.ProgressAt()), Mailing: m.messages.Busy() || m.messaged,
	}
	r.Lopsided = r.Mailing || 4*lopsided > span
	m.messaged = false
	m.intake.Report(r)
	m.reportPeers(now, r)
	m.reportUplinks(now, r)
	r.Hops = hop.Digest(r.Hops)
	for _, h := range r.Hops {
		if h.To.Switch == 0 && h.Stuck > diagnosis.Round(m.view.Size) {
			m.peers.At(h.To.Rank).Probe(now) // to learn whether short packets get through
		}
	}
	m.reports.Push(r)
	if m.reports.Len() > keptReports {
		m.reports.Pop()
	}
	return r
}

func (m *Monitor) reportPeers(now packet.Time, r *wire.Report) {
	for rank := range m.view.Others.All() {
		p, card, to := m.peers.At(rank), &m.table.Cards[rank], wire.Party{Rank: rank}
		if h, ok := p.Hop.Report(now, to); ok {
			answeredAt, took := p.LastAnswer()
			h.Near, h.Far = card.Host == m.cfg.Card.Host, card.Leaf != m.cfg.Card.Leaf
			h.Answers = now-answeredAt < 3*diagnosis.Round(m.view.Size)
			if h.Packets == 0 && h.Answers { // only probes have made the round trip
				h.Delay = took
			}
			r.Hops = append(r.Hops, h)
		}
		noteNarrow(r, to, p.FirstRail(), p.Hop)
	}
}

func (m *Monitor) reportUplinks(now packet.Time, r *wire.Report) {
	for _, u := range m.uplinks.Firsts() {
		if u.Hop == nil {
			if u.Failed() && !m.inMemory {
				r.Absent = u.Addr.String()
			}
			continue
		}
		to := wire.Party{Switch: u.ID()}
		if h, ok := u.Hop.Report(now, to); ok {
			r.Hops = append(r.Hops, h)
		}
		noteNarrow(r, to, u.Search(), u.Hop)
	}
}

// noteNarrow keeps in a report the narrowest path that carries less than its ends allow, or than it did.
func noteNarrow(r *wire.Report, to wire.Party, atSetup pmtu.Search, h *hop.Hop) {
	carried, wanted, narrow := h.Narrowed()
	if !narrow {
		carried, wanted, narrow = atSetup.Best, atSetup.Top, atSetup.Done() && atSetup.Best < atSetup.Top
	}
	if narrow && (r.Narrow == nil || carried < int(r.Narrow.Carried)) {
		r.Narrow = &wire.Narrow{To: to, Carried: uint16(carried), Wanted: uint16(wanted)}
	}
}

// Totals returns the completed operations by collective, and the time with and without one in flight.
func (m *Monitor) Totals() (totals [wire.Send]Total, inside, outside time.Duration) {
	return m.journal.totals, m.journal.inside, m.journal.outside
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
		Fault: m.failure, Verdicts: m.Verdicts(), Entries: m.journal.latest(),
	}
	for i := range m.reports.Len() {
		r.Reports = append(r.Reports, **m.reports.At(i))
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
