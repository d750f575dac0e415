// Package diagnosis finds out why a job is slow or stuck. In each round every rank and switch reports on its hops to
// two ranks, the judges. The Doctor of each draws verdicts from the reports, and all others post them on a Bulletin.
package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

const (
	ranksPerRound = 2048 // whose reports a judge takes in each half second
	maxSwitches   = 1024 // that a Doctor keeps a report of
	// A report stands for the present for freshRounds, and a switch is forgotten after forgetRounds without one.
	// So is a verdict of slowness, once there is nothing to judge it by.
	freshRounds  = 2
	forgetRounds = 120
	maxAlike     = 3 // verdicts of one kind
)

// Round is the time between the reports of a job's ranks, and between calls of Judge.
func Round(size int) time.Duration {
	return 500 * time.Millisecond * time.Duration(1+(size-1)/ranksPerRound)
}

// Judges returns the ranks that all report to. The second is heeded while the first is silent.
func Judges(size int) [2]wire.Rank { return [2]wire.Rank{0, wire.Rank(size - 1)} }

// A Doctor turns the reports of a job's ranks and switches into verdicts.
//
// It counts rounds and not time, so a judge that was frozen or starved accuses nobody for it. Whatever noise
// can mimic must persist for several rounds, and is measured against the culprit's like in the same job, never
// against a fixed figure. A rank that has never reported is not judged, unless it is Unreachable.
type Doctor struct {
	self      wire.Rank
	hungAfter time.Duration
	round     int
	ranks     []witness
	switches  map[wire.Nonce]*witness

	trickles trickles

	late    histories[wire.Rank]
	slow    histories[suspect]
	advised histories[advice]
	fallen  histories[advice]
	lateAt  int // the round in which lateness was last judged
	slowAt  int

	norms   [allClasses]norm // their cost is the least median, lately
	avoided avoidances
}

// A witness is a rank or switch, as its latest report has it.
type witness struct {
	*wire.Report              // nil until there is one
	round        int          // in which that came
	since        *wire.Report // with which the spell began
	unreachable  bool         // in this round
	name         string       // of its node, for as long as there is no report
}

// NewDoctor returns the Doctor of one rank, to which a job hangs after so long without progress.
func NewDoctor(self wire.Rank, size int, hungAfter time.Duration) *Doctor {
	return &Doctor{
		self: self, hungAfter: hungAfter, ranks: make([]witness, size), switches: map[wire.Nonce]*witness{},
		trickles: trickles{},
		late:     histories[wire.Rank]{}, slow: histories[suspect]{}, advised: histories[advice]{}, fallen: histories[advice]{},
	}
}

// SetHungAfter replaces the time without progress after which the job counts as hung.
func (d *Doctor) SetHungAfter(limit time.Duration) { d.hungAfter = limit }

// Hear takes in a report, and keeps it. One that names a rank outside the job, or a hop to itself, is ignored.
func (d *Doctor) Hear(r *wire.Report) {
	outside := func(p wire.Party) bool { return int(p.Rank) >= len(d.ranks) }
	noPeer := func(p wire.Party) bool { return outside(p) || p == r.From }
	if outside(r.From) || r.Narrow != nil && noPeer(r.Narrow.To) || slices.ContainsFunc(r.Hops, func(h wire.HopReport) bool { return noPeer(h.To) }) {
		return
	}
	if id := r.From.Switch; id != 0 && d.switches[id] == nil && len(d.switches) < maxSwitches {
		d.switches[id] = new(witness)
	}
	if w := d.witness(r.From); w != nil {
		w.Report, w.round = r, d.round
	}
	if r.Still >= d.hungAfter/2 {
		d.trickles.note(r, d.round, Round(len(d.ranks)))
	}
}

// Unreachable says that a rank does not answer probes. One that has never reported may just take no part in the
// diagnosis, but now it counts as silent until the round ends.
func (d *Doctor) Unreachable(r wire.Rank, name string) {
	d.ranks[r].unreachable, d.ranks[r].name = true, name
}

func (d *Doctor) witness(p wire.Party) *witness {
	if p.Switch != 0 {
		return d.switches[p.Switch]
	}
	return &d.ranks[p.Rank]
}

// Judge ends a round, and returns the verdicts that hold, gravest first. While the job hangs, all else is moot.
func (d *Doctor) Judge() []faulttol.Verdict {
	defer d.endRound()
	maps.DeleteFunc(d.switches, func(_ wire.Nonce, w *witness) bool { return d.round-w.round > forgetRounds })
	if hung := d.hangs(); len(hung) > 0 {
		return hung
	}
	fresh := d.fresh()
	return slices.Concat(d.lateness(), d.slowness(fresh), d.advice(fresh))
}

func (d *Doctor) endRound() {
	d.round++
	d.trickles.forget(d.round - int(2*d.hungAfter/Round(len(d.ranks))))
	for i := range d.ranks {
		d.ranks[i].unreachable = false
	}
}

// fresh lists the reports that stand for this round: the ranks' in order, and then the switches'.
func (d *Doctor) fresh() (reports []*wire.Report) {
	add := func(w *witness) {
		if w.Report != nil && d.round-w.round < freshRounds {
			reports = append(reports, w.Report)
		}
	}
	for i := range d.ranks {
		add(&d.ranks[i])
	}
	for _, id := range slices.Sorted(maps.Keys(d.switches)) {
		add(d.switches[id])
	}
	return reports
}

// Matrix returns the hops of the latest round's reports.
func (d *Doctor) Matrix() []faulttol.Cell {
	cells := []faulttol.Cell{}
	for _, r := range d.fresh() {
		for _, h := range r.Hops {
			cells = append(cells, faulttol.Cell{
				From: d.label(r.From), To: d.label(h.To), Packets: int(h.Packets), Resent: int(h.Resent),
				Delay: h.Delay, Busy: min(1, float64(h.Busy)/float64(max(1, r.Span))), Stuck: h.Stuck,
			})
		}
	}
	return cells
}

// Introduce gives a switch its name, for as long as it has not reported.
func (d *Doctor) Introduce(id wire.Nonce, name string) {
	if d.switches[id] == nil && id != 0 && len(d.switches) < maxSwitches {
		d.switches[id] = &witness{Report: &wire.Report{From: wire.Party{Switch: id}, Name: name}, round: d.round - freshRounds}
	}
}

func (d *Doctor) name(p wire.Party) string {
	switch w := d.witness(p); {
	case w == nil:
		return ""
	case w.Report == nil:
		return w.name
	default:
		return w.Name
	}
}

func (d *Doctor) label(p wire.Party) string {
	if p.Switch != 0 {
		return "switch " + cmp.Or(d.name(p), fmt.Sprintf("%016x", uint64(p.Switch)))
	}
	return fmt.Sprint("rank ", p.Rank)
}

func (d *Doctor) describe(p wire.Party) string {
	if name := d.name(p); name != "" && p.Switch == 0 {
		return fmt.Sprintf("%s (%s)", d.label(p), name)
	}
	return d.label(p)
}

// blame makes a verdict whose culprit is some ranks, in order, or one switch.
func (d *Doctor) blame(kind faulttol.Kind, parties []wire.Party, format string, args ...any) faulttol.Verdict {
	v := faulttol.Verdict{Kind: kind, Evidence: fmt.Sprintf(format, args...)}
	for _, p := range parties {
		if p.Switch == 0 {
			v.Ranks = append(v.Ranks, int(p.Rank))
		}
		if name := d.name(p); name != "" && len(v.Nodes) < maxlen.Blamed && !slices.Contains(v.Nodes, name) {
			v.Nodes = append(v.Nodes, name)
		}
	}
	switch {
	case len(parties) == 1:
		v.Culprit = d.describe(parties[0])
	case len(v.Nodes) == 1:
		v.Culprit = fmt.Sprintf("%s (%s)", ranklist.Format(v.Ranks), v.Nodes[0])
	default:
		v.Culprit = ranklist.Format(v.Ranks)
	}
	return v
}

// A link is two parties in a fixed order: ranks before switches.
type link [2]wire.Party

func compareParties(a, b wire.Party) int {
	return cmp.Or(cmp.Compare(a.Switch, b.Switch), cmp.Compare(a.Rank, b.Rank))
}

func linkOf(a, b wire.Party) link {
	if compareParties(a, b) > 0 {
		a, b = b, a
	}
	return link{a, b}
}

// blameLink names a switch as a node only between switches: a rank's link to one goes with the rank's machine.
func (d *Doctor) blameLink(kind faulttol.Kind, l link, format string, args ...any) faulttol.Verdict {
	ends := l[:]
	if l[0].Switch == 0 && l[1].Switch != 0 {
		ends = l[:1]
	}
	v, a, b := d.blame(kind, ends, format, args...), d.describe(l[0]), d.describe(l[1])
	if l[0].Switch != 0 && a > b { // their ids are random
		a, b = b, a
	}
	v.Culprit = fmt.Sprintf("the link between %s and %s", a, b)
	return v
}

// rough rounds a time to two or three digits.
func rough(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 300 {
		unit *= 10
	}
	return d.Round(unit)
}
