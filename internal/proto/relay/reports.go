package relay

import (
	"math"
	"slices"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// maxHeard bounds the reports of other switches that are kept for one job.
const maxHeard = 256

// A switch judges nothing. It tells the judges of each job how its hops fare, passes on what other switches
// tell them, and keeps what it sees go by for those who ask.
type chart struct {
	carried  bool // the job's data has come here in this round
	bulletin diagnosis.Bulletin
	heard    map[wire.Party]heardReport // from itself, its members, and switches further from a judge
}

type heardReport struct {
	*wire.Report
	at packet.Time
}

// round is the counters as they stood when the round began.
type round struct {
	began              packet.Time
	partials, declined uint64
}

func (s *Switch) keep(j *job, r *wire.Report) {
	if j.heard == nil {
		j.heard = map[wire.Party]heardReport{}
	}
	_, known := j.heard[r.From]
	wanted := r.From.Switch == 0 || len(j.heard) < j.size+maxHeard
	if known || wanted && s.caches.resize(&j.reportClaim, int64(len(j.heard)+1)*reportBytes) {
		j.heard[r.From] = heardReport{r, s.now}
	}
}

// report ends the round, if it is time to.
func (s *Switch) report() {
	last := s.round
	if !s.Reports || s.now-last.began < diagnosis.Round(1) {
		return
	}
	s.round = round{s.now, s.stats.Partials, s.slots.Stats().Declined}
	common := wire.Report{
		From: wire.Party{Switch: s.id}, Name: s.Name, Span: s.now - last.began, Buffer: uint32(s.Buffer), HopLimit: route.Far - 1,
		Partials: uint32(min(s.round.partials-last.partials, math.MaxUint32)), Declined: uint32(min(s.round.declined-last.declined, math.MaxUint32)),
	}
	for _, l := range s.links {
		if h, ok := l.hop.Report(s.now, wire.Party{Switch: l.id}); ok {
			common.Hops = append(common.Hops, h)
		}
	}
	for _, j := range s.sortedJobs() {
		for from, r := range j.heard {
			if s.now-r.at > 3*diagnosis.Round(j.size) {
				delete(j.heard, from)
			}
		}
		s.caches.resize(&j.reportClaim, int64(len(j.heard))*reportBytes)
		if j.carried {
			s.reportOn(j, common)
		}
		j.carried = false
	}
}

func (s *Switch) reportOn(j *job, r wire.Report) {
	r.Job, r.Hops = j.token, slices.Clone(r.Hops)
	for rank, m := range j.members {
		if m == nil {
			continue
		}
		if h, ok := m.hop.Report(s.now, wire.Party{Rank: wire.Rank(rank)}); ok {
			r.Hops = append(r.Hops, h)
		}
	}
	r.Hops = hop.Digest(r.Hops)
	s.keep(j, &r)
	for _, r.To = range diagnosis.Judges(j.size) {
		s.passReport(j, &r)
	}
}

func (s *Switch) passReport(j *job, r *wire.Report) {
	if m := j.member(r.To); m != nil {
		s.tell(m.hop, r)
	} else if to := j.home(r.To); to != nil && to.way != nil && to.way.defaults > 0 {
		s.tell(to.way.egresses[int(s.now/tidyEvery)%to.way.defaults].link.hop, r)
	}
}

// charted returns the job that a Report or Findings is about, if the sender may speak of it.
func (s *Switch) charted(sender wire.Sender, token wire.Token) *job {
	if sender.Switch {
		return s.jobs[token]
	}
	if j, _ := s.member(sender); token == sender.Token {
		return j
	}
	return nil
}

func (s *Switch) reported(sender wire.Sender, r *wire.Report) {
	switch j := s.charted(sender, r.Job); {
	case j == nil:
	case !sender.Switch && r.From == wire.Party{Rank: sender.Rank}:
		s.keep(j, r)
	case sender.Switch && r.From.Switch != 0 && r.HopLimit > 0:
		r.HopLimit--
		s.keep(j, r)
		s.passReport(j, r)
	}
}

// found spreads findings through the fabric while they have verdicts. Each switch passes them on once.
func (s *Switch) found(sender wire.Sender, m *wire.Findings) {
	j := s.charted(sender, m.Job)
	if j != nil && !within(m, j.size) {
		s.stats.Drops[packet.Malformed]++
		return
	}
	if j == nil || !j.bulletin.Post(s.now, j.size, m) || len(m.Verdicts) == 0 {
		return
	}
	for _, l := range s.links {
		s.tell(l.hop, m)
	}
}

// within reports whether findings name only ranks of a job of the given size. Others could be many more.
func within(m *wire.Findings, size int) bool {
	return !slices.ContainsFunc(m.Verdicts, func(f wire.Finding) bool { return len(f.Ranks) > 0 && int(slices.Max(f.Ranks)) >= size })
}

// Diagnoses returns how each job stands, with the hops whose reports come by here.
func (s *Switch) Diagnoses(now packet.Time) []faulttol.Diagnosis {
	all := []faulttol.Diagnosis{}
	for _, j := range s.sortedJobs() {
		d := diagnosis.NewDoctor(0, j.size, 0)
		d.Introduce(s.id, s.Name)
		for _, l := range s.links {
			d.Introduce(l.id, l.name)
		}
		for _, r := range j.heard {
			d.Hear(r.Report)
		}
		all = append(all, faulttol.Diagnosis{Job: j.name, Tenant: j.Tenant, Size: j.size, Verdicts: j.bulletin.Verdicts(now), Matrix: d.Matrix()})
	}
	return all
}
