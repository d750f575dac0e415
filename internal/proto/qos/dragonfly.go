package qos

import (
	"fmt"
	"slices"
	"strings"
)

// Detour has the lanes that a level's packets move to where a detour turns: at the other group's spine for
// one that is a hop longer, and at that group's leaf for one that is three longer.
type Detour struct{ Plus1, Plus3 uint8 }

// The kinds of link on a path between groups.
const (
	up = iota
	across
	down
)

// A channel stands for one lane on all links of a kind. So a channel that waits for itself is a loop too.
type channel struct{ kind, lane uint8 }

func (c channel) String() string {
	return fmt.Sprintf("lane %d %s", c.lane, [...]string{"up", "between groups", "down"}[c.kind])
}

// paths returns the channels of the minimal path, and of the two detours.
func paths(lane uint8, d Detour) [][]channel {
	return [][]channel{
		{{up, lane}, {across, lane}, {down, lane}},
		{{up, lane}, {across, lane}, {across, d.Plus1}, {down, d.Plus1}},
		{{up, lane}, {across, lane}, {down, lane}, {up, d.Plus3}, {across, d.Plus3}, {down, d.Plus3}},
	}
}

// Fit says how many classes, each with lanes of its own, a lossless Dragonfly+ has room for.
type Fit struct {
	Classes  int // that the policy has: levels with the same lanes are one
	PerClass int // lanes of the most costly
	Room     int // classes of that cost that fit
}

// Dragonfly checks the lanes against the detours of a lossless Dragonfly+. A packet there holds one channel's
// buffer while it waits for the next, so channels that can wait for each other in a ring can lock for good.
// A level with no detours line stays on its lane.
func (p *Policy) Dragonfly() (Fit, error) {
	fit, waits, classes := Fit{PerClass: 2}, map[channel][]channel{}, map[[3]uint8]bool{}
	var starts []channel
	for _, level := range p.Levels() {
		lane := p.Lanes[level]
		if lane == DropLane {
			continue
		}
		d, ok := p.Detours[level]
		if !ok {
			d = Detour{lane, lane}
		}
		if most := int(max(d.Plus1, d.Plus3)); most >= p.MaxLanes {
			return fit, fmt.Errorf("level %d detours on lane %d, and qos_max_vls is %d", level, most, p.MaxLanes)
		}
		lanes := [3]uint8{lane, d.Plus1, d.Plus3}
		classes[lanes], starts = true, append(starts, channel{up, lane})
		fit.PerClass = max(fit.PerClass, len(slices.Compact(slices.Sorted(slices.Values(lanes[:])))))
		for _, path := range paths(lane, d) {
			for i, c := range path[:len(path)-1] {
				waits[c] = append(waits[c], path[i+1])
			}
		}
	}
	fit.Classes, fit.Room = len(classes), p.MaxLanes/fit.PerClass
	cleared := map[channel]bool{}
	for _, c := range starts {
		if ring := findRing(waits, cleared, []channel{c}); ring != nil {
			var words []string
			for _, c := range ring {
				words = append(words, c.String())
			}
			return fit, fmt.Errorf("on Dragonfly+ these can wait for each other in a ring: %s. Give each level's detours lanes of their own; "+
				"%d classes fit in %d lanes", strings.Join(words, " > "), fit.Room, p.MaxLanes)
		}
	}
	return fit, nil
}

// findRing searches on from the end of a trail.
func findRing(waits map[channel][]channel, cleared map[channel]bool, trail []channel) []channel {
	last := trail[len(trail)-1]
	if i := slices.Index(trail, last); i < len(trail)-1 {
		return trail[i:]
	}
	for i := 0; !cleared[last] && i < len(waits[last]); i++ {
		if ring := findRing(waits, cleared, append(trail, waits[last][i])); ring != nil {
			return ring
		}
	}
	cleared[last] = true
	return nil
}
