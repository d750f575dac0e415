package rank

import (
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// keptReports is how many of its own a rank has in its Record.
const keptReports = 20

// diagnosing is a Group's part in finding out why the job is slow or stuck. In each round every rank reports to
// the two judges, which answer with their findings. No collective waits for any of it.
type diagnosing struct {
	reportAt, reportedAt packet.Time
	reports              packet.Queue[*wire.Report] // its own, oldest first
	doctor               *diagnosis.Doctor          // nil unless it is a judge
	findings             *wire.Findings             // its latest as a judge
	bulletin             diagnosis.Bulletin
	judged               bool // it has had findings
	verdicts             []faulttol.Verdict
}

func (g *Group) hungAfter() time.Duration { return min(g.node.HungAfter, g.node.Timeout/2) }

// beginDiagnosis is called when the group is ready. Ranks take turns through the round, to spare the judges a burst.
func (g *Group) beginDiagnosis(now packet.Time) {
	g.journal = journal{changedAt: now}
	if g.node.HungAfter == 0 || g.size == 1 {
		return
	}
	if judges := diagnosis.Judges(g.size); slices.Contains(judges[:], g.self.Rank) {
		g.doctor, g.findings = diagnosis.NewDoctor(g.self.Rank, g.size, g.hungAfter()), &wire.Findings{Job: g.self.Token, Judge: g.self.Rank}
	}
	g.reportedAt, g.reportAt = now, now+diagnosis.Round(g.size)*time.Duration(g.Rank()+1)/time.Duration(g.size+1)
}

func (g *Group) expireDiagnosis(now packet.Time) {
	if now < g.reportAt {
		return
	}
	if g.refusal() != nil {
		g.reportAt = packet.Never
		return
	}
	g.reportAt = now + diagnosis.Round(g.size)
	r := g.report(now)
	for _, r.To = range diagnosis.Judges(g.size) {
		if r.To != g.self.Rank {
			g.tell(r.To, r)
		}
	}
	g.tellSwitches(r)
	if g.doctor != nil {
		g.doctor.Hear(r)
		for _, silent := range g.ranksWhere(g.detector.Suspect) {
			g.doctor.Unreachable(silent, g.table.Cards[silent].Name)
		}
		g.pronounce(now, g.doctor.Judge())
	}
	g.review(now)
}

func (g *Group) tellSwitches(m wire.Message) {
	for _, u := range g.uplinks {
		if u.hop != nil {
			u.tell(m)
		}
	}
}

// report ends a round.
func (g *Group) report(now packet.Time) *wire.Report {
	r := &wire.Report{
		Job: g.self.Token, From: wire.Party{Rank: g.self.Rank}, Name: g.node.Card.Name, Span: now - g.reportedAt, Buffer: uint32(g.node.Buffer),
		Entered: g.status.Entered - setupOperations, Completed: g.status.Completed - setupOperations,
		Inside: g.inside, Outside: g.outside, Still: now - max(g.changedAt, g.progressAt), Mailing: len(g.waiting) > 0 || g.mailed,
	}
	r.Lopsided = r.Mailing || 4*g.takeLopsided(now) > r.Span
	g.reportedAt, g.mailed = now, false
	g.reportPeers(now, r)
	g.reportUplinks(now, r)
	r.Hops = hop.Digest(r.Hops)
	for _, h := range r.Hops {
		if h.To.Switch == 0 && h.Stuck > diagnosis.Round(g.size) {
			g.probe(now, h.To.Rank) // to learn whether short packets get through
		}
	}
	if g.reports.Push(r); g.reports.Len() > keptReports {
		g.reports.Pop()
	}
	return r
}

func (g *Group) reportPeers(now packet.Time, r *wire.Report) {
	for rank := range g.others.All() {
		p, card, to := &g.peers[rank], &g.table.Cards[rank], wire.Party{Rank: rank}
		if h, ok := p.hop.Report(now, to); ok {
			h.Near, h.Far = card.Host == g.node.Card.Host, card.Leaf != g.node.Card.Leaf
			h.Answers = now-p.answeredAt < 3*diagnosis.Round(g.size)
			if h.Packets == 0 && h.Answers { // only probes have made the round trip
				h.Delay = p.answerTook
			}
			r.Hops = append(r.Hops, h)
		}
		noteNarrow(r, to, &p.sizer.first, p.hop)
	}
}

func (g *Group) reportUplinks(now packet.Time, r *wire.Report) {
	for _, u := range g.uplinks {
		to := wire.Party{Switch: u.id}
		if u.hop == nil {
			if u.failed && g.engagement != performing {
				r.Absent = u.Addr.String()
			}
			continue
		}
		if h, ok := u.hop.Report(now, to); ok {
			r.Hops = append(r.Hops, h)
		}
		noteNarrow(r, to, &u.sizer, u.hop)
	}
}

// reported takes in a report from a rank, or from a switch by way of this rank's own.
func (g *Group) reported(r *wire.Report) {
	if g.doctor == nil || g.refusal() != nil {
		return
	}
	if g.doctor.Hear(r); r.From.Switch == 0 {
		g.tell(r.From.Rank, g.findings)
	}
}

func (g *Group) pronounce(now packet.Time, verdicts []faulttol.Verdict) {
	g.findings = diagnosis.NewFindings(g.self.Token, g.self.Rank, g.findings.Round+1, verdicts)
	g.found(now, g.findings)
}

func (g *Group) found(now packet.Time, m *wire.Findings) {
	if slices.ContainsFunc(m.Verdicts, func(f wire.Finding) bool { return !g.plausible(&wire.Fault{Ranks: f.Ranks}) }) {
		g.node.stats.Drops[packet.Malformed]++
		return
	}
	if g.reportAt == packet.Never || !g.bulletin.Post(now, g.size, m) || g.bulletin.Current(now) != m {
		return
	}
	g.judged = true
	g.tellSwitches(m)
	if g.refusal() == nil {
		g.review(now)
	}
}

// review adopts the judges' verdicts. A rank that waits and hears from neither has one of its own.
func (g *Group) review(now packet.Time) {
	verdicts := g.bulletin.Verdicts(now)
	if waited := now - g.progressAt; g.judged && g.bulletin.Current(now) == nil && g.ops.Len() > 0 && waited >= g.hungAfter() {
		name := g.node.Card.Name
		verdicts = append(verdicts, faulttol.Verdict{
			Kind: faulttol.HungInside, Culprit: fmt.Sprintf("rank %d (%s)", g.Rank(), name), Ranks: []int{g.Rank()}, Nodes: []string{name},
			Evidence: fmt.Sprintf("no progress for %v, and it hears from neither rank 0 nor rank %d: it is cut off, unless both of those are",
				waited.Round(100*time.Millisecond), g.size-1),
		})
	}
	old := g.verdicts
	g.verdicts = verdicts
	for _, v := range without(old, verdicts) {
		g.node.Log.Info("diagnosis no longer holds", "verdict", v.Kind, "culprit", v.Culprit)
	}
	news := without(verdicts, old)
	for _, v := range news {
		log := g.node.Log.Info
		if v.Kind.Stops() || v.Kind.Slows() {
			log = g.node.Log.Warn
		}
		log("diagnosis", "verdict", v.Kind, "culprit", v.Culprit, "evidence", v.Evidence)
	}
	if len(news) > 0 && news[0].Kind.Stops() && g.node.Troubled != nil {
		g.node.Troubled(g.Record(now))
	}
}

func without(these, those []faulttol.Verdict) []faulttol.Verdict {
	return slices.DeleteFunc(slices.Clone(these), func(v faulttol.Verdict) bool {
		return slices.ContainsFunc(those, func(w faulttol.Verdict) bool { return v.Kind == w.Kind && v.Culprit == w.Culprit })
	})
}

// settleVerdicts is called as the group breaks, with its operations still in flight. The judges' verdicts on a hang
// say more than the fault does, unless that names ranks and they name none.
func (g *Group) settleVerdicts(now packet.Time, f *Failure) {
	judged, explained := g.bulletin.Verdicts(now), diagnosis.Explain(g.fault, g.table.Cards)
	hung := f.Cause != wire.Mismatched && len(judged) > 0 && judged[0].Kind.Stops()
	crawled := f.Cause == wire.Late && len(f.Ranks) == 0 && len(judged) > 0 && judged[0].Kind.Slows()
	switch {
	case hung && len(judged[0].Nodes)+len(judged[0].Ranks) == 0 && len(explained) > 0 && len(f.Ranks) > 0:
		g.verdicts, f.Verdicts = explained, explained
	case hung || crawled:
		g.verdicts, f.Verdicts = judged, judged
	case len(explained) > 0:
		g.verdicts = append(explained, judged...)
	}
	if g.doctor != nil {
		g.pronounce(now, g.verdicts)
	}
	if g.node.Troubled != nil && g.setUp() {
		g.node.Troubled(g.Record(now))
	}
	g.failed = g.inFlight()
}

// Verdicts returns what is wrong with the job now, or was when the group broke.
func (g *Group) Verdicts() []faulttol.Verdict { return slices.Clone(g.verdicts) }
