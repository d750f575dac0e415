package rank

import (
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/wire"
)

// keptReports is how many of its own a rank has in its Record.
const keptReports = 20

// The reporter sums up each round of the diagnosis, as this rank has seen it.
type reporter struct {
	*observed
	journal  journal
	intake   diagnosis.Intake
	inMemory bool                       // so no switch is missed
	messaged bool                       // in this round
	reports  packet.Queue[*wire.Report] // the latest, oldest first
}

// begin starts the first round.
func (rp *reporter) begin(now packet.Time, inMemory bool) {
	rp.inMemory = inMemory
	rp.journal = journal{calls: rp.calls, changedAt: now, roundBegan: now}
}

// report ends a round.
func (rp *reporter) report(now packet.Time) *wire.Report {
	j := &rp.journal
	span, lopsided := j.endRound(now)
	r := &wire.Report{
		Job: rp.self.Token, From: wire.Party{Rank: rp.self.Rank}, Name: rp.cfg.Card.Name, Span: span, Worth: rp.savings.ofEpoch(now),
		Entered: rp.calls.Entered() - collective.SetupOperations, Completed: rp.calls.Completed() - collective.SetupOperations,
		Inside: j.inside, Outside: j.outside, Still: now - max(j.changedAt, rp.calls.ProgressAt()), Mailing: rp.messages.Busy() || rp.messaged,
	}
	r.Lopsided = r.Mailing || 4*lopsided > span
	rp.messaged = false
	rp.intake.Report(r)
	rp.reportPeers(now, r)
	rp.reportUplinks(now, r)
	r.Hops = hop.Digest(r.Hops)
	for _, h := range r.Hops {
		if h.To.Switch == 0 && h.Stuck > diagnosis.Round(rp.view.Size) {
			rp.peers.At(h.To.Rank).Probe(now) // to learn whether short packets get through
		}
	}
	rp.reports.Push(r)
	if rp.reports.Len() > keptReports {
		rp.reports.Pop()
	}
	return r
}

func (rp *reporter) reportPeers(now packet.Time, r *wire.Report) {
	for rank := range rp.view.Others.All() {
		p, card, to := rp.peers.At(rank), &rp.table.Cards[rank], wire.Party{Rank: rank}
		if h, ok := p.Hop.Report(now, to); ok {
			answeredAt, took := p.LastAnswer()
			h.Near, h.Far = card.Host == rp.cfg.Card.Host, card.Leaf != rp.cfg.Card.Leaf
			h.Answers = now-answeredAt < 3*diagnosis.Round(rp.view.Size)
			if h.Packets == 0 && h.Answers { // only probes have made the round trip
				h.Delay = took
			}
			r.Hops = append(r.Hops, h)
		}
		noteNarrow(r, to, p.FirstRail(), p.Hop)
	}
}

func (rp *reporter) reportUplinks(now packet.Time, r *wire.Report) {
	for _, u := range rp.uplinks.Firsts() {
		if u.Hop == nil {
			if u.Failed() && !rp.inMemory {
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
