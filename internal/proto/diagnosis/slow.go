package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/median"
	"github.com/braid-collectives/braid/wire"
)

// A hop is slow if it is full at a fraction of the pace that its class has shown; the pace matters because among
// healthy links, too, one is the fullest. It is full if it is mostly busy while its class stands idle. Where CPUs
// are short all hops look busy, and it is full if even its quicker packets queue while those of its class do not:
// a busy CPU holds up many packets, but seldom three in four.
const (
	slowRounds, slowOutOf = 8, 12

	minClass      = 3  // hops, for them to set a norm
	minPackets    = 16 // in a round, for a hop to be judged
	minBusy       = 100 * time.Millisecond
	minDelay      = 2 * time.Millisecond
	maxUsualDelay = 6 * time.Millisecond // beyond it, the whole class queues
	costFactor    = 3
	delayFactor   = 4
	busyFactor    = 3
	maxIdleBusy   = 0.1   // of the time
	fading        = 1.005 // in each round, of the best pace of a class

	// Or it joins switches, which have taken most traffic off it so that it is never full, and it is still the busier.
	shunFactor = 4
	minShunned = 0.03 // of the time

	// Or it is lossy: so many of its packets are resent, and lossFactor times the median's share.
	minResent  = 10
	minLoss    = 0.03
	lossFactor = 5
)

// A class is the hops that should be alike.
type class uint8

const (
	fromSwitch class = 1 << iota
	toSwitch
	far
	allClasses
)

func classOf(from wire.Party, h *wire.HopReport) (c class) {
	if from.Switch != 0 {
		c |= fromSwitch
	}
	if h.To.Switch != 0 {
		c |= toSwitch
	}
	if h.Far {
		c |= far
	}
	return c
}

// A sample is a hop's round, or the medians of a class.
type sample struct {
	from, to    wire.Party
	cost, delay time.Duration // busy time for each packet, and the lower quartile of the round trip
	busy, loss  float64
	packets     uint32
	ample, lost bool // it has been busy long enough, and resent enough, to be blamed for that
}

// A suspect is a cell of the matrix, a row or a column.
type suspect struct {
	shape
	link link // of a row or column, its party twice
}

type shape uint8

const (
	row shape = iota
	column
	cell
)

func lineOf(s shape, p wire.Party) suspect { return suspect{s, link{p, p}} }

func (d *Doctor) slowness(reports []*wire.Report) []faulttol.Verdict {
	if evidence, judged := d.outliers(sampleHops(reports)); judged {
		d.slowAt = d.round
		d.slow.record(evidence, slowRounds, slowOutOf)
	} else if d.round-d.slowAt > forgetRounds {
		clear(d.slow)
	}
	var verdicts []faulttol.Verdict
	for _, s := range slices.SortedFunc(maps.Keys(d.slow), compareSuspects) {
		if !d.slow[s].holds {
			continue
		}
		v := d.slowVerdict(s)
		if len(verdicts) < maxAlike && !slices.ContainsFunc(verdicts, func(w faulttol.Verdict) bool { return w.Culprit == v.Culprit }) {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

func compareSuspects(a, b suspect) int {
	return cmp.Or(cmp.Compare(a.shape, b.shape), compareParties(a.link[0], b.link[0]), compareParties(a.link[1], b.link[1]))
}

// slowVerdict blames a link only if neither end is under suspicion as a whole.
func (d *Doctor) slowVerdict(s suspect) faulttol.Verdict {
	suspected := func(s suspect) bool { return d.slow[s] != nil && 2*d.slow[s].count() >= slowRounds }
	for _, p := range s.link {
		sends, receives, who := lineOf(row, p), lineOf(column, p), []wire.Party{p}
		switch {
		case suspected(sends) && suspected(receives):
			return d.blame(faulttol.SlowInside, who, "as a sender and as a receiver: %s", d.slow[sends].evidence)
		case suspected(sends):
			return d.blame(faulttol.SlowInside, who, "as a sender: %s", d.slow[sends].evidence)
		case suspected(receives):
			return d.blame(faulttol.SlowInside, who, "as a receiver: %s", d.slow[receives].evidence)
		}
	}
	return d.blameLink(faulttol.SlowInside, s.link, "%s", d.slow[s].evidence)
}

// sampleHops returns the hops by class: none in a lopsided round.
func sampleHops(reports []*wire.Report) [][]sample {
	classes := make([][]sample, allClasses)
	for _, r := range reports {
		if r.Lopsided {
			return nil
		}
		for _, h := range r.Hops {
			if h.Packets == 0 || h.Near || r.Span <= 0 {
				continue
			}
			c := classOf(r.From, &h)
			classes[c] = append(classes[c], sample{
				from: r.From, to: h.To, packets: h.Packets, cost: h.Busy / time.Duration(h.Packets), delay: h.Floor,
				busy: float64(h.Busy) / float64(r.Span), loss: float64(h.Resent) / (float64(h.Packets) + float64(h.Resent)),
				ample: h.Busy >= minBusy, lost: h.Resent >= minResent,
			})
		}
	}
	return classes
}

func medianOf[T cmp.Ordered](hops []sample, field func(sample) T) T {
	values := make([]T, len(hops))
	for i, h := range hops {
		values[i] = field(h)
	}
	return median.Low(values)
}

func usualOf(hops []sample) sample {
	return sample{
		cost: medianOf(hops, func(s sample) time.Duration { return s.cost }), delay: medianOf(hops, func(s sample) time.Duration { return s.delay }),
		busy: medianOf(hops, func(s sample) float64 { return s.busy }), loss: medianOf(hops, func(s sample) float64 { return s.loss }),
		packets: medianOf(hops, func(s sample) uint32 { return s.packets }),
	}
}

// A norm is the usual of a class, from the latest round in which enough of it carried data.
type norm struct {
	usual sample
	round int
}

// compare returns the hops of a class that can be judged in this round, and what to judge them by.
//
// Healthy hops may send a whole tensor in one round, and then wait several for the slow one. That one is then alone
// in its class, so it is held to the pace that the class has just shown, provided that the rest do stand idle.
func (d *Doctor) compare(c class, hops []sample) (judged []sample, usual sample) {
	var sparse []sample
	for _, h := range hops {
		if h.packets >= minPackets {
			judged = append(judged, h)
		} else {
			sparse = append(sparse, h)
		}
	}
	last := d.norms[c]
	if len(judged) >= minClass {
		usual = usualOf(judged)
		if last.usual.cost > 0 {
			usual.cost = min(usual.cost, time.Duration(fading*float64(last.usual.cost)))
		}
		d.norms[c] = norm{usual, d.round}
		return judged, usual
	}
	usual = last.usual
	usual.packets, usual.busy = 0, 0 // only the pace is recalled: the load is that of this round
	if len(sparse) > 0 {
		usual.busy = usualOf(sparse).busy
	}
	if usual.cost == 0 || d.round-last.round > slowOutOf || usual.busy > maxIdleBusy {
		return nil, usual
	}
	return judged, usual
}

// against returns how a hop falls short of the usual, or nothing.
func (s sample) against(usual sample) string {
	switch {
	case s.lost && s.loss >= max(minLoss, lossFactor*usual.loss):
		return fmt.Sprintf("%.1f%% of packets are resent, against %.1f%% on like hops", 100*s.loss, 100*usual.loss)
	case s.ample && s.cost >= costFactor*usual.cost && s.delay >= max(minDelay, delayFactor*usual.delay) && usual.delay <= maxUsualDelay && s.busy >= usual.busy:
		return fmt.Sprintf("%v a packet and a standing delay of %v, against %v and %v on like hops",
			rough(s.cost), rough(s.delay), rough(usual.cost), rough(usual.delay))
	case s.cost >= costFactor*usual.cost && s.busy >= max(0.5, busyFactor*usual.busy):
		return fmt.Sprintf("%v a packet and busy %.0f%% of the time, against %v and %.0f%% on like hops",
			rough(s.cost), 100*min(1, s.busy), rough(usual.cost), 100*usual.busy)
	case s.from.Switch != 0 && s.to.Switch != 0 && s.packets <= usual.packets/shunFactor && s.busy >= usual.busy && s.busy >= minShunned:
		return fmt.Sprintf("traffic avoids it: %d packets at %v each, against %d at %v on like hops", s.packets, rough(s.cost), usual.packets, rough(usual.cost))
	}
	return ""
}

// outliers returns this round's evidence: against each slow cell, and each row or column that is mostly slow.
// It returns false if no hop could be judged.
func (d *Doctor) outliers(classes [][]sample) (map[suspect]string, bool) {
	type tally struct {
		slow, all int
		example   string
	}
	evidence, lines := map[suspect]string{}, map[suspect]tally{}
	for c, all := range classes {
		hops, usual := d.compare(class(c), all)
		for _, h := range hops {
			text := h.against(usual)
			if text != "" {
				text = fmt.Sprintf("from %s to %s, %s", d.label(h.from), d.label(h.to), text)
				evidence[suspect{cell, linkOf(h.from, h.to)}] = text
			}
			for _, s := range [...]suspect{lineOf(row, h.from), lineOf(column, h.to)} {
				t := lines[s]
				t.all++
				if text != "" {
					t.slow, t.example = t.slow+1, text
				}
				lines[s] = t
			}
		}
	}
	d.avoided = d.avoided.next(classes)
	for _, s := range d.avoided.culprits() {
		at := suspect{cell, linkOf(s.up.from, s.up.to)}
		evidence[at] = cmp.Or(evidence[at], fmt.Sprintf("from %s to %s, traffic avoids it: %d packets at %v each, against %d at %v on like hops",
			d.label(s.up.from), d.label(s.up.to), s.up.packets, rough(s.cost()), s.usual.packets, rough(s.usual.cost)))
	}
	for s, t := range lines {
		if t.slow > 1 && 2*t.slow > t.all {
			evidence[s] = fmt.Sprintf("%d of %d hops are slow; %s", t.slow, t.all, t.example)
		}
	}
	return evidence, len(lines) > 0
}
