package diagnosis

import (
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/wire"
)

// staleRounds is how long a judge's findings stand without new ones.
const staleRounds = 5

// NewFindings puts as many of a judge's verdicts in a packet as fit.
func NewFindings(job wire.Token, judge wire.Rank, round wire.Seq, verdicts []faulttol.Verdict) *wire.Findings {
	m := &wire.Findings{Job: job, Judge: judge, Round: round}
	for _, v := range verdicts {
		f := wire.Finding{Kind: string(v.Kind), Culprit: v.Culprit, Evidence: v.Evidence, Nodes: v.Nodes}
		for _, r := range v.Ranks {
			f.Ranks = append(f.Ranks, wire.Rank(r))
		}
		m.Verdicts = append(m.Verdicts, f)
	}
	m.Trim()
	return m
}

// A Bulletin is the latest findings of a job's judges, as a rank or switch has heard them. The zero value has none.
type Bulletin struct {
	latest [2]*wire.Findings
	until  [2]time.Duration
}

// Post takes in findings, and reports whether they are news from a judge of a job of that size.
func (b *Bulletin) Post(now time.Duration, size int, m *wire.Findings) bool {
	for i, judge := range Judges(size) {
		if m.Judge == judge && (b.latest[i] == nil || m.Round.Since(b.latest[i].Round) > 0) {
			b.latest[i], b.until[i] = m, now+staleRounds*Round(size)
			return true
		}
	}
	return false
}

// Current returns the findings of the first judge that is not silent, or nil.
func (b *Bulletin) Current(now time.Duration) *wire.Findings {
	for i, m := range b.latest {
		if now < b.until[i] {
			return m
		}
	}
	return nil
}

// Verdicts returns those of the Current findings.
func (b *Bulletin) Verdicts(now time.Duration) []faulttol.Verdict {
	verdicts, m := []faulttol.Verdict{}, b.Current(now)
	for i := 0; m != nil && i < len(m.Verdicts); i++ {
		f := &m.Verdicts[i]
		v := faulttol.Verdict{Kind: faulttol.Kind(f.Kind), Culprit: f.Culprit, Evidence: f.Evidence, Nodes: append([]string(nil), f.Nodes...)}
		for _, r := range f.Ranks {
			v.Ranks = append(v.Ranks, int(r))
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}
