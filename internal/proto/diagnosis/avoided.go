package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// A leaf spreads its traffic evenly over its uplinks, unless one queues. That one then gets only a trial burst now and
// then, so it is neither full nor busier than the rest, and only the time that those bursts take gives it away.
const (
	avoidedCost = 2    // times that of the leaf's usual uplink
	carryOver   = 0.6  // of the sums, to the next round: one round has too few bursts to go by, and one stall must soon fade
	nearWorst   = 0.75 // of the highest cost among the avoided links of a spine
)

// An avoidance sums both directions of an uplink, over the rounds for which its leaf has avoided it.
type avoidance struct {
	up, usual             sample // in the latest round: the hop from the leaf, and the leaf's usual one
	rounds, packets, busy float64
	took                  float64 // nanoseconds
}

func (s *avoidance) add(h sample) {
	s.packets += float64(h.packets)
	s.busy += h.busy
	s.took += float64(h.cost) * float64(h.packets)
}

func (s *avoidance) cost() time.Duration { return time.Duration(s.took / s.packets) }

func (s *avoidance) slow() bool {
	const directions = 2
	n := directions * s.rounds
	return s.packets >= minPackets*n && s.busy >= minShunned*n && s.cost() >= avoidedCost*s.usual.cost
}

// avoidances has the uplinks that were avoided in the latest round.
type avoidances map[link]*avoidance

// next returns the avoidances that go on or begin in a round with these hops.
func (last avoidances) next(classes [][]sample) avoidances {
	if classes == nil {
		return nil
	}
	now, between := avoidances{}, classes[fromSwitch|toSwitch]
	for _, hops := range uplinksByLeaf(classes) {
		slices.SortStableFunc(hops, func(a, b sample) int { return cmp.Compare(a.packets, b.packets) })
		usual := hops[len(hops)/2]
		for _, h := range hops {
			if h.packets > usual.packets/shunFactor {
				break
			}
			l, s := linkOf(h.from, h.to), &avoidance{up: h, usual: usual, rounds: 1}
			if old := last[l]; old != nil {
				s.rounds += carryOver * old.rounds
				s.packets, s.busy, s.took = carryOver*old.packets, carryOver*old.busy, carryOver*old.took
			}
			now[l] = s
		}
	}
	for _, h := range between {
		if s := now[linkOf(h.from, h.to)]; s != nil {
			s.add(h)
		}
	}
	return now
}

// uplinksByLeaf returns the hops from switches that have ranks to switches that have none. Other hops between switches
// may well carry unequal loads.
func uplinksByLeaf(classes [][]sample) map[wire.Party][]sample {
	leaves, uplinks := map[wire.Party]bool{}, map[wire.Party][]sample{}
	for _, h := range classes[fromSwitch] {
		leaves[h.from] = true
	}
	for _, h := range classes[fromSwitch|toSwitch] {
		if leaves[h.from] && !leaves[h.to] {
			uplinks[h.from] = append(uplinks[h.from], h)
		}
	}
	return uplinks
}

// culprits returns the avoidances of slow links. Leaves also avoid sound links to a spine whose link onward is slow, so of
// one spine's links only the costliest count.
func (ss avoidances) culprits() (slow []*avoidance) {
	worst := map[wire.Party]time.Duration{}
	for _, s := range ss {
		if s.slow() {
			slow = append(slow, s)
			worst[s.up.to] = max(worst[s.up.to], s.cost())
		}
	}
	return slices.DeleteFunc(slow, func(s *avoidance) bool { return float64(s.cost()) < nearWorst*float64(worst[s.up.to]) })
}
