package diagnosis

import (
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/wire"
)

const (
	adviceRounds, adviceOutOf = 4, 10
	absentRounds              = 16 // in a row: longer than a rank stays off a switch that it took for dead

	bulk = 256 // KiB or blocks in a round, below which neither buffers nor slots matter
)

// advice is something that a party says of itself.
type advice struct {
	kind  faulttol.Kind
	party wire.Party
}

func (d *Doctor) advice(reports []*wire.Report) (verdicts []faulttol.Verdict) {
	evidence, absences := map[advice]string{}, map[advice]string{}
	var narrow *wire.Report
	for _, r := range reports {
		if r.Absent != "" {
			absences[advice{faulttol.FallenBack, r.From}] = fmt.Sprintf("the switch at %s is not in use, so its share of the data goes by other ways", r.Absent)
		}
		if r.Partials >= bulk && r.Declined >= r.Partials/4 {
			evidence[advice{faulttol.OutOfSlots, r.From}] = fmt.Sprintf("%d of the last %d blocks got no slot, and went on unmerged: raise --memory", r.Declined, r.Partials)
		}
		if cost := bufferCost(r); cost != "" {
			evidence[advice{faulttol.SmallBuffers, r.From}] = cost
		}
		if r.Narrow != nil && (narrow == nil || r.Narrow.Carried < narrow.Narrow.Carried) {
			narrow = r
		}
	}
	d.fallen.record(absences, absentRounds, absentRounds)
	d.advised.record(evidence, adviceRounds, adviceOutOf)
	verdicts = slices.Concat(d.adviceOn(d.fallen, faulttol.FallenBack), d.adviceOn(d.advised, faulttol.OutOfSlots))
	if narrow != nil {
		verdicts = append(verdicts, d.blameLink(faulttol.NarrowPath, linkOf(narrow.From, narrow.Narrow.To),
			"it drops datagrams of %d bytes, which both ends allow, so they are cut to at most %d", narrow.Narrow.Wanted, narrow.Narrow.Carried))
	}
	return append(verdicts, d.adviceOn(d.advised, faulttol.SmallBuffers)...)
}

// adviceOn gives one verdict for all the ranks, and one for each switch.
func (d *Doctor) adviceOn(hs histories[advice], kind faulttol.Kind) (verdicts []faulttol.Verdict) {
	var parties []wire.Party
	for a, h := range hs {
		if a.kind == kind && h.holds {
			parties = append(parties, a.party)
		}
	}
	slices.SortFunc(parties, compareParties)
	for len(parties) > 0 && len(verdicts) < maxAlike {
		n := 1
		for n < len(parties) && parties[n].Switch == 0 {
			n++
		}
		verdicts = append(verdicts, d.blame(kind, parties[:n], "%s", hs[advice{kind, parties[0]}].evidence))
		parties = parties[n:]
	}
	return verdicts
}
