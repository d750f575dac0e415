package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/median"
	"github.com/braid-collectives/braid/wire"
)

// Lateness is judged over spells of at least spellRounds in which every rank completes an operation. The rank
// that arrives last waits for nobody, so it has the least share of its time inside calls.
const (
	spellRounds           = 2
	lateSpells, lateOutOf = 5, 6

	lateFactor = 1.5  // by which the usual share exceeds the culprit's
	lateShare  = 0.15 // of the job's time that is lost, at least
	lateBy     = 5 * time.Millisecond
)

// A spell is what a rank did between two of its reports.
type spell struct {
	rank       wire.Rank
	share      float64 // of the time that was spent inside calls
	operations time.Duration
	took       time.Duration
}

func (d *Doctor) lateness() []faulttol.Verdict {
	if d.round-d.lateAt >= spellRounds {
		if spells, ok := d.endSpell(); ok {
			d.lateAt = d.round
			d.late.record(latecomers(spells), lateSpells, lateOutOf)
		}
	}
	if d.round-d.lateAt > forgetRounds {
		clear(d.late)
	}
	var late []wire.Party
	for _, r := range slices.Sorted(maps.Keys(d.late)) {
		if d.late[r].holds {
			late = append(late, wire.Party{Rank: r})
		}
	}
	if len(late) == 0 {
		return nil
	}
	return []faulttol.Verdict{d.blame(faulttol.SlowOutside, late, "%s", d.late[late[0].Rank].evidence)}
}

// endSpell begins a new spell, unless some rank has completed nothing in this one.
func (d *Doctor) endSpell() (spells []spell, ok bool) {
	for i := range d.ranks {
		if w := &d.ranks[i]; w.since != nil && w.Completed <= w.since.Completed {
			return nil, false
		}
	}
	for i := range d.ranks {
		w := &d.ranks[i]
		if from := w.since; from != nil && !w.Mailing {
			inside := w.Inside - from.Inside
			took := max(1, inside+w.Outside-from.Outside)
			spells = append(spells, spell{w.From.Rank, float64(inside) / float64(took), time.Duration(w.Completed - from.Completed), took})
		}
		w.since = w.Report
	}
	return spells, len(spells) > 1
}

func latecomers(spells []spell) map[wire.Rank]string {
	var outside []float64
	for _, s := range spells {
		outside = append(outside, 1-s.share)
	}
	usual, late := 1-median.Low(outside), map[wire.Rank]string{}
	for _, s := range spells {
		by := time.Duration((usual-s.share)*float64(s.took)) / s.operations
		if usual >= lateFactor*s.share && usual-s.share >= lateShare && by >= lateBy {
			late[s.rank] = fmt.Sprintf("it keeps arriving last, by about %v an operation: it spends %.0f%% of its time inside calls, and most ranks %.0f%%",
				rough(by), 100*s.share, 100*usual)
		}
	}
	return late
}
