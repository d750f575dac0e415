package rank

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// observed are the parts of a Group that its diagnosis reads, and sends through.
type observed struct {
	cfg      *Config
	self     wire.Sender
	table    *join.Table
	view     *member.View
	calls    *collective.Queue
	messages *collective.Messages
	peers    *peer.Set
	uplinks  *steer.Uplinks
	savings  *savings
}

// A Monitor is a Group's part in finding out why the job is slow or stuck. In each round every rank reports to the two
// judges, which answer with their findings. It only reads the other parts, and no collective waits for it.
type Monitor struct {
	observed
	reporter reporter

	ready    bool
	failure  *Failure
	reportAt packet.Time
	doctor   *diagnosis.Doctor // nil unless it is a judge
	findings *wire.Findings    // its latest as a judge
	bulletin diagnosis.Bulletin
	judged   bool // it has had findings
	verdicts []faulttol.Verdict
}

func newMonitor(o observed) *Monitor {
	m := &Monitor{observed: o, reportAt: packet.Never}
	m.reporter = reporter{
		observed: &m.observed, journal: journal{calls: o.calls}, intake: diagnosis.Intake{Buffer: o.cfg.Buffer, Overflows: o.cfg.Overflows},
	}
	return m
}

// Verdicts returns what is wrong with the job now, or was when the group broke.
func (m *Monitor) Verdicts() []faulttol.Verdict { return slices.Clone(m.verdicts) }

func (m *Monitor) hungAfter() time.Duration { return min(m.cfg.HungAfter, m.cfg.Timeout/2) }

func (m *Monitor) timeoutChanged() {
	if m.doctor != nil {
		m.doctor.SetHungAfter(m.hungAfter())
	}
}

func (m *Monitor) running() bool { return !m.view.Stopped() && !m.view.Broken() }

// begin is called when the group is ready. Ranks take turns through the round, to spare the judges a burst.
func (m *Monitor) begin(now packet.Time, inMemory bool) {
	m.ready = true
	m.reporter.begin(now, inMemory)
	size := m.view.Size
	if m.cfg.HungAfter == 0 || size == 1 {
		return
	}
	if judges := diagnosis.Judges(size); slices.Contains(judges[:], m.self.Rank) {
		m.doctor = diagnosis.NewDoctor(m.self.Rank, size, m.hungAfter())
		m.findings = &wire.Findings{Job: m.self.Token, Judge: m.self.Rank}
	}
	m.reportAt = now + diagnosis.Round(size)*time.Duration(int(m.self.Rank)+1)/time.Duration(size+1)
}

func (m *Monitor) complete(now packet.Time, op *collective.Operation) {
	if m.cfg.HungAfter > 0 {
		m.reporter.journal.complete(now, op)
	}
}

func (m *Monitor) expire(now packet.Time) {
	if now < m.reportAt {
		return
	}
	if !m.running() {
		m.reportAt = packet.Never
		return
	}
	m.reportAt = now + diagnosis.Round(m.view.Size)
	r := m.reporter.report(now)
	for _, r.To = range diagnosis.Judges(m.view.Size) {
		if r.To != m.self.Rank {
			m.peers.At(r.To).Tell(r)
		}
	}
	m.uplinks.Tell(r)
	if m.doctor != nil {
		m.doctor.Hear(r)
		for _, silent := range m.view.Suspects() {
			m.doctor.Unreachable(silent, m.table.Cards[silent].Name)
		}
		m.pronounce(now, m.doctor.Judge())
	}
	m.review(now)
}

// hear takes in a report from a rank, or from a switch by way of this rank's own.
func (m *Monitor) hear(r *wire.Report) {
	if m.doctor == nil || !m.running() {
		return
	}
	m.doctor.Hear(r)
	if r.From.Switch == 0 {
		m.peers.At(r.From.Rank).Tell(m.findings)
	}
}

func (m *Monitor) pronounce(now packet.Time, verdicts []faulttol.Verdict) {
	m.findings = diagnosis.NewFindings(m.self.Token, m.self.Rank, m.findings.Round+1, verdicts)
	_ = m.post(now, m.findings) // its own name only ranks of the group
}

// post takes in a judge's findings.
func (m *Monitor) post(now packet.Time, f *wire.Findings) error {
	if slices.ContainsFunc(f.Verdicts, func(f wire.Finding) bool { return !m.view.Has(f.Ranks) }) {
		return wire.ErrMalformed
	}
	if m.reportAt == packet.Never || !m.bulletin.Post(now, m.view.Size, f) || m.bulletin.Current(now) != f {
		return nil
	}
	m.judged = true
	m.uplinks.Tell(f)
	if m.running() {
		m.review(now)
	}
	return nil
}

// review adopts the judges' verdicts. A rank that waits and hears from neither has one of its own.
func (m *Monitor) review(now packet.Time) {
	old := m.verdicts
	m.verdicts = m.bulletin.Verdicts(now)
	if waited := now - m.calls.ProgressAt(); m.judged && m.bulletin.Current(now) == nil && m.calls.Len() > 0 && waited >= m.hungAfter() {
		name := m.cfg.Card.Name
		m.verdicts = append(m.verdicts, faulttol.Verdict{
			Kind: faulttol.HungInside, Culprit: fmt.Sprintf("rank %d (%s)", m.self.Rank, name), Ranks: []int{int(m.self.Rank)}, Nodes: []string{name},
			Evidence: fmt.Sprintf("no progress for %v, and it hears from neither rank 0 nor rank %d: it is cut off, unless both of those are",
				waited.Round(100*time.Millisecond), m.view.Size-1),
		})
	}
	for _, v := range without(old, m.verdicts) {
		m.cfg.Log.Info("diagnosis no longer holds", "verdict", v.Kind, "culprit", v.Culprit)
	}
	news := without(m.verdicts, old)
	for _, v := range news {
		log := m.cfg.Log.Info
		if v.Kind.Stops() || v.Kind.Slows() {
			log = m.cfg.Log.Warn
		}
		log("diagnosis", "verdict", v.Kind, "culprit", v.Culprit, "evidence", v.Evidence)
	}
	if len(news) > 0 && news[0].Kind.Stops() && m.cfg.Troubled != nil {
		m.cfg.Troubled(m.Record(now))
	}
}

func without(these, those []faulttol.Verdict) []faulttol.Verdict {
	return slices.DeleteFunc(slices.Clone(these), func(v faulttol.Verdict) bool {
		return slices.ContainsFunc(those, func(w faulttol.Verdict) bool { return v.Kind == w.Kind && v.Culprit == w.Culprit })
	})
}

// broke is called as the group breaks, with its operations still in flight.
func (m *Monitor) broke(now packet.Time, f *Failure) {
	m.failure = f
	verdicts, foreseen := explainFault(&f.Fault, f.Cards, m.bulletin.Verdicts(now))
	if verdicts != nil {
		m.verdicts = verdicts
	}
	if foreseen {
		f.Verdicts = verdicts
	}
	if m.doctor != nil {
		m.pronounce(now, m.verdicts)
	}
	if m.cfg.Troubled != nil && m.ready {
		m.cfg.Troubled(m.Record(now))
	}
	m.reporter.journal.failed = m.reporter.journal.inFlight()
}

// explainFault returns the verdicts of a group that has broken, or nil if the fault adds nothing to the judges'. It also
// reports whether they had found the hang or the crawl that led to it. Their verdicts then say more than the fault does,
// unless that names ranks and they name none.
func explainFault(f *wire.Fault, cards []wire.Card, judged []faulttol.Verdict) (verdicts []faulttol.Verdict, foreseen bool) {
	explained := diagnosis.Explain(f, cards)
	hung := f.Cause != wire.Mismatched && len(judged) > 0 && judged[0].Kind.Stops()
	crawled := f.Cause == wire.Late && len(f.Ranks) == 0 && len(judged) > 0 && judged[0].Kind.Slows()
	switch {
	case hung && len(judged[0].Nodes)+len(judged[0].Ranks) == 0 && len(explained) > 0 && len(f.Ranks) > 0:
		return explained, true
	case hung || crawled:
		return judged, true
	case len(explained) > 0:
		return append(explained, judged...), false
	}
	return nil, false
}

// farewell tells the switches how the epoch has ended: as it breaks, and again as this rank leaves it. If it is not broken,
// atClose is the failure that Close has found, if any. Resumed says that another epoch follows.
func (m *Monitor) farewell(now packet.Time, atClose *Failure, resumed bool) {
	end := diagnosis.End{Cards: m.table.Cards}
	if failure := cmp.Or(m.failure, atClose); failure != nil {
		end.Fault, end.Verdicts = &failure.Fault, failure.Verdicts
		end.Operation = collective.UserNumber(failure.Operation)
	}
	end.Silent = m.view.Where(func(r wire.Rank) bool {
		s := m.view.Of(r)
		return m.view.Detector.Suspect(r) && !s.Broken && !s.Leaving
	})
	f := end.Farewell()
	f.Job, f.Resumed = m.self.Token, resumed
	if m.ready {
		f.Worth = m.savings.ofEpoch(now)
		f.Worth.Rate = 0
	}
	m.uplinks.Tell(f)
}
