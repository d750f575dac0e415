package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/text/ranklist"
	"github.com/braid-collectives/braid/wire"
)

// A standstill is a job's ranks, sorted by what they are doing while none makes progress.
type standstill struct {
	longest  time.Duration // that a rank has waited
	waiting  int           // ranks in a collective
	entered  wire.Operation
	silent   []wire.Party
	speaking []*wire.Report
}

// hangs looks for the cause of a standstill: each of these explains the symptoms of those after it.
func (d *Doctor) hangs() []faulttol.Verdict {
	s, ok := d.standstill()
	if !ok {
		return nil
	}
	if len(s.silent) > 0 {
		return []faulttol.Verdict{d.unreachable(s)}
	}
	if v, ok := d.absent(s, false); ok {
		return []faulttol.Verdict{v}
	}
	if stuck := d.stuck(s); len(stuck) > 0 {
		return stuck
	}
	if v, ok := d.absent(s, true); ok {
		return []faulttol.Verdict{v}
	}
	if slices.ContainsFunc(s.speaking, func(r *wire.Report) bool { return r.Still < d.hungAfter }) {
		return nil
	}
	return []faulttol.Verdict{{Kind: faulttol.HungInside, Culprit: "unknown", Evidence: fmt.Sprintf(
		"no progress for %v, though no hop is stuck and none of the %d ranks that report, out of %d, is missing from the operation",
		rough(s.longest), len(s.speaking), len(d.ranks))}}
}

func (d *Doctor) standstill() (s standstill, ok bool) {
	silentRounds := max(freshRounds+1, int(d.hungAfter/2/Round(len(d.ranks))))
	for i := range d.ranks {
		switch w := &d.ranks[i]; {
		case w.Report == nil && w.unreachable:
			s.silent = append(s.silent, wire.Party{Rank: wire.Rank(i)})
		case w.Report == nil:
		case d.round-w.round >= silentRounds:
			s.silent = append(s.silent, w.From)
		case w.Still < d.hungAfter/2:
			return s, false
		default:
			s.speaking, s.entered = append(s.speaking, w.Report), max(s.entered, w.Entered)
			if w.Entered > w.Completed {
				s.waiting, s.longest = s.waiting+1, max(s.longest, w.Still)
			}
		}
	}
	return s, s.longest >= d.hungAfter
}

func (d *Doctor) unreachable(s standstill) faulttol.Verdict {
	self := (wire.Party{Rank: d.self})
	switch {
	case len(d.ranks) == 2:
		return d.blameLink(faulttol.HungInside, linkOf(self, s.silent[0]),
			"no progress for %v, and no word from %s: it is dead or frozen, or one of the two is cut off", rough(s.longest), d.label(s.silent[0]))
	case len(s.speaking) == 1 && len(s.silent) > 1:
		return d.blame(faulttol.HungInside, []wire.Party{self}, "no progress for %v, and it hears from no other rank: it is cut off", rough(s.longest))
	}
	return d.blame(faulttol.HungInside, s.silent, "%d of %d ranks have waited for up to %v, and it does not report: cut off, frozen or dead",
		s.waiting, len(d.ranks), rough(s.longest))
}

// absent blames the ranks that have nothing in flight and have not started what others wait in.
func (d *Doctor) absent(s standstill, mailing bool) (faulttol.Verdict, bool) {
	var absent []wire.Party
	least := s.entered
	for _, r := range s.speaking {
		if r.Entered == r.Completed && r.Entered < s.entered && r.Mailing == mailing {
			absent, least = append(absent, r.From), min(least, r.Entered)
		}
	}
	where := "alive, but not in the library"
	if mailing {
		where = "waiting in a Send or Recv"
	}
	return d.blame(faulttol.HungOutside, absent, "%s: it has started %d operations and others %d; %d of %d ranks have waited for up to %v",
		where, least, s.entered, s.waiting, len(d.ranks), rough(s.longest)), len(absent) > 0
}

// stuck blames the party that most stuck hops have in common, or else those hops.
func (d *Doctor) stuck(s standstill) (verdicts []faulttol.Verdict) {
	var links []link
	var worst wire.Party
	ages, ends, kind := map[link]time.Duration{}, map[wire.Party]int{}, faulttol.DropsLarge
	for _, r := range s.speaking {
		for _, h := range r.Hops {
			if h.Stuck < d.hungAfter/2 {
				continue
			}
			if !h.Large || !h.Answers {
				kind = faulttol.HungInside
			}
			l := linkOf(r.From, h.To)
			if ages[l] == 0 {
				links = append(links, l)
				for _, p := range l {
					ends[p]++
					if ends[p] > ends[worst] {
						worst = p
					}
				}
			}
			ages[l] = max(ages[l], h.Stuck)
		}
	}
	symptom := func(trickles bool) (faulttol.Kind, string) {
		switch {
		case trickles:
			return faulttol.SlowInside, "data is taken in so slowly that some has gone unacknowledged"
		case kind == faulttol.DropsLarge:
			return kind, "short probes are answered, but full datagrams have gone unacknowledged"
		}
		return kind, "data has gone unacknowledged"
	}
	if n := ends[worst]; n > 1 && 3*n > 2*len(links) {
		kind, what := symptom(d.trickles.into(worst))
		return []faulttol.Verdict{d.blame(kind, []wire.Party{worst}, "no progress for %v: %s between it and %d others", rough(s.longest), what, n)}
	}
	for _, l := range links[:min(len(links), maxAlike)] {
		kind, what := symptom(d.trickles.over(l))
		verdicts = append(verdicts, d.blameLink(kind, l, "no progress for %v: %s for %v; links in this state: %d",
			rough(s.longest), what, rough(ages[l]), len(links)))
	}
	slices.SortStableFunc(verdicts, func(a, b faulttol.Verdict) int { return cmp.Compare(gravity(b.Kind), gravity(a.Kind)) })
	return verdicts
}

func gravity(k faulttol.Kind) int {
	if k.Stops() {
		return 1
	}
	return 0
}

// Explain returns the verdict that a group's fault amounts to, if any. Cards are the members, by rank.
func Explain(f *wire.Fault, cards []wire.Card) []faulttol.Verdict {
	d := NewDoctor(f.Origin, len(cards), 0)
	parties := func(ranks []wire.Rank) (out []wire.Party) {
		for _, r := range ranks {
			out = append(out, wire.Party{Rank: r})
			d.Hear(&wire.Report{From: wire.Party{Rank: r}, Name: cards[r].Name})
		}
		return out
	}
	switch {
	case f.Cause == wire.Mismatched && len(f.Calls) > 0:
		var calls []string
		for _, c := range f.Calls {
			calls = append(calls, fmt.Sprintf("%s called %v", ranklist.Format(c.Ranks), c.Signature))
		}
		return []faulttol.Verdict{d.blame(faulttol.UnlikeCalls, parties(f.Calls[0].Ranks), "%s", strings.Join(calls, "; "))}
	case f.Cause == wire.Late && len(f.Ranks) > 0:
		return []faulttol.Verdict{d.blame(faulttol.HungOutside, parties(f.Ranks), "alive, but it had not made the call when the time ran out")}
	case f.Cause == wire.Late && len(f.Calls) == 0:
		return []faulttol.Verdict{{Kind: faulttol.HungInside, Culprit: "unknown", Evidence: "all ranks had started the operation when the time ran out"}}
	case f.Cause == wire.Lost:
		return []faulttol.Verdict{d.blame(faulttol.HungInside, parties(f.Ranks), "it stopped answering probes: cut off, frozen or dead")}
	}
	return nil
}
