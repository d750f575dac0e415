// Package report is a switch's part in diagnosis. A switch judges nothing. It tells the judges of each job how its
// hops fare, passes on what other switches tell them, and keeps what it sees go by for those who ask.
package report

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

const (
	maxHeard    = 256                    // reports of other switches that are kept for one job
	reportBytes = 4 << 10                // the most heap that one takes
	linkTurn    = 250 * time.Millisecond // reports take the links towards a judge in turn, each for so long
)

// A Reporter sends, passes on and keeps the reports of all jobs.
type Reporter struct {
	Intake diagnosis.Intake

	self   *shard.Self
	links  func() []*link.Link // that are up
	memory *budget.Allowance
	charts map[wire.Token]*chart

	// When the round started, and the counters then.
	started            packet.Time
	partials, declined uint64
}

// A chart is what is known of one job's health.
type chart struct {
	bulletin diagnosis.Bulletin
	heard    map[wire.Party]heard // from this switch, its members, and switches further from a judge
	claim    budget.Claim
}

type heard struct {
	report *wire.Report
	at     packet.Time
}

// New returns the Reporter of a switch whose socket can hold so many bytes.
func New(self *shard.Self, links func() []*link.Link, memory *budget.Allowance, buffer int) *Reporter {
	return &Reporter{self: self, links: links, memory: memory, Intake: diagnosis.Intake{Buffer: buffer}, charts: map[wire.Token]*chart{}}
}

func (s *Reporter) chart(j *job.Job) *chart {
	if s.charts[j.Token] == nil {
		s.charts[j.Token] = &chart{heard: map[wire.Party]heard{}, claim: budget.Claim{Of: s.memory}}
	}
	return s.charts[j.Token]
}

// Forget lets go of a job that has gone.
func (s *Reporter) Forget(j *job.Job) {
	s.chart(j).claim.Resize(0)
	delete(s.charts, j.Token)
}

func (s *Reporter) keep(now packet.Time, j *job.Job, r *wire.Report) {
	c := s.chart(j)
	_, known := c.heard[r.From]
	wanted := r.From.Switch == 0 || len(c.heard) < j.Size+maxHeard
	if known || wanted && c.claim.Resize((len(c.heard)+1)*reportBytes) {
		c.heard[r.From] = heard{r, now}
	}
}

// EndRound reports on the jobs that have sent data, if it is time to. It is given the switch's counts of blocks.
func (s *Reporter) EndRound(now packet.Time, jobs *job.Table, partials, declined uint64) {
	if now-s.started < diagnosis.Round(1) {
		return
	}
	common := wire.Report{
		From: wire.Party{Switch: s.self.ID}, Name: s.self.Name, Span: now - s.started, HopLimit: route.Far - 1,
		Partials: uint32(min(partials-s.partials, math.MaxUint32)), Declined: uint32(min(declined-s.declined, math.MaxUint32)),
	}
	s.Intake.Report(&common)
	s.started, s.partials, s.declined = now, partials, declined
	for _, l := range s.links() {
		if h, ok := l.Hop.Report(now, wire.Party{Switch: l.ID}); ok {
			common.Hops = append(common.Hops, h)
		}
	}
	for _, j := range jobs.Sorted() {
		c := s.chart(j)
		maps.DeleteFunc(c.heard, func(_ wire.Party, h heard) bool { return now-h.at > 3*diagnosis.Round(j.Size) })
		c.claim.Resize(len(c.heard) * reportBytes)
		if j.Carried {
			s.reportOn(now, j, common)
		}
		j.Carried = false
	}
}

func (s *Reporter) reportOn(now packet.Time, j *job.Job, r wire.Report) {
	r.Job = j.Token
	r.Hops = slices.Clone(r.Hops)
	for rank, m := range j.Members {
		if h, ok := m.Hop.Report(now, wire.Party{Rank: rank}); ok {
			r.Hops = append(r.Hops, h)
		}
	}
	r.Hops = hop.Digest(r.Hops)
	s.keep(now, j, &r)
	for _, r.To = range diagnosis.Judges(j.Size) {
		s.pass(now, j, &r)
	}
}

func (s *Reporter) pass(now packet.Time, j *job.Job, r *wire.Report) {
	if m := j.Member(r.To); m != nil {
		s.self.Tell(m.Hop, r)
	} else if to := j.Roster.Home(r.To); to != nil && to.Destination != nil {
		if l := to.Destination.Shortest(int(now / linkTurn)); l != nil {
			s.self.Tell(l.Hop, r)
		}
	}
}

// Reported keeps a member's report on itself, and keeps and passes on that of another switch.
func (s *Reporter) Reported(now packet.Time, j *job.Job, sender wire.Sender, r *wire.Report) {
	switch {
	case !sender.Switch && r.From == wire.Party{Rank: sender.Rank}:
		if m := j.Member(sender.Rank); m != nil {
			m.Appraise(r.Worth)
		}
		s.keep(now, j, r)
	case sender.Switch && r.From.Switch != 0 && r.HopLimit > 0:
		r.HopLimit--
		s.keep(now, j, r)
		s.pass(now, j, r)
	}
}

// Found spreads findings through the fabric while they have verdicts. Each switch passes them on once.
func (s *Reporter) Found(now packet.Time, j *job.Job, m *wire.Findings) {
	outside := func(f wire.Finding) bool { return len(f.Ranks) > 0 && int(slices.Max(f.Ranks)) >= j.Size }
	if slices.ContainsFunc(m.Verdicts, outside) { // those could be many more than there is memory for
		s.self.Drops[packet.Malformed]++
		return
	}
	if s.chart(j).bulletin.Post(now, j.Size, m) && len(m.Verdicts) > 0 {
		for _, l := range s.links() {
			s.self.Tell(l.Hop, m)
		}
	}
}

// Verdicts returns the latest that were heard of a job, unless they were stale at the given time.
func (s *Reporter) Verdicts(at packet.Time, j *job.Job) []faulttol.Verdict {
	return s.chart(j).bulletin.Verdicts(at)
}

// Diagnosis returns how a job stands, with the hops whose reports come by here.
func (s *Reporter) Diagnosis(now packet.Time, j *job.Job) faulttol.Diagnosis {
	c, d := s.chart(j), diagnosis.NewDoctor(0, j.Size, 0)
	d.Introduce(s.self.ID, s.self.Name)
	for _, l := range s.links() {
		d.Introduce(l.ID, l.Name)
	}
	for _, h := range c.heard {
		d.Hear(h.report)
	}
	return faulttol.Diagnosis{Job: j.Name, Tenant: j.Credential.Tenant, Size: j.Size, Verdicts: c.bulletin.Verdicts(now), Matrix: d.Matrix()}
}

// Latest returns the latest report that is kept of each switch, on whatever job.
func (s *Reporter) Latest() map[wire.Nonce]*wire.Report {
	reports, at := map[wire.Nonce]*wire.Report{}, map[wire.Nonce]packet.Time{}
	for _, c := range s.charts {
		for from, h := range c.heard {
			if from.Switch != 0 && h.at >= at[from.Switch] {
				reports[from.Switch], at[from.Switch] = h.report, h.at
			}
		}
	}
	return reports
}
