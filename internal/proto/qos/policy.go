// Package qos holds an operator's policy: which service level a job gets, and what a level means on a link.
package qos

import (
	"fmt"

	"github.com/braid-collectives/braid/wire"
)

// DropLane is the lane of levels that are not carried.
const DropLane = 15

// Policy is a checked policy. Nobody changes one once it is made.
type Policy struct {
	Rules    []Rule
	LargeJob int // ranks from which a job that no rule names gets level 1
	Lanes    [wire.Levels]uint8
	DSCP     [wire.Levels]uint8
	Tables   Tables
	MaxLanes int
	// Rates are those of links in bits a second, by the far end's name or IP address; under "" for all others.
	Rates map[string]int64
	// Detours has, by level, the lanes that Dragonfly+ detours move to on a lossless fabric.
	Detours map[uint8]Detour

	farEnds int // that the rate lines have named, with repeats
}

// Decide returns a job's service. What the job asked for changes only the explanation. A nil Policy gives all level 0.
func (p *Policy) Decide(tenant, job string, ranks int, asked uint8) wire.Service {
	if p == nil {
		return wire.Service{}
	}
	level, reason := p.level(tenant, job, ranks)
	if asked != 0 && asked != level {
		reason += fmt.Sprintf(", though it asked for level %d", asked)
	}
	return wire.Service{Governed: true, Level: level, DSCP: p.DSCP[level], Reason: reason}
}

func (p *Policy) level(tenant, job string, ranks int) (uint8, string) {
	for _, r := range p.Rules {
		if r.matches(tenant, job) {
			return r.Level, fmt.Sprintf("it matches the rule on line %d of the policy", r.Line)
		}
	}
	if ranks >= p.LargeJob {
		return 1, fmt.Sprintf("it has %d ranks, and jobs of %d or more get level 1", ranks, p.LargeJob)
	}
	return 0, fmt.Sprintf("it has %d ranks, and jobs of under %d get level 0", ranks, p.LargeJob)
}

// Levels lists the levels that jobs can get, ascending.
func (p *Policy) Levels() (levels []uint8) {
	used := uint16(0b11)
	for _, r := range p.Rules {
		used |= 1 << r.Level
	}
	for level := range uint8(wire.Levels) {
		if used&(1<<level) != 0 {
			levels = append(levels, level)
		}
	}
	return levels
}

// LevelsIn returns the levels that map to a lane, as a mask.
func (p *Policy) LevelsIn(lane int) (mask uint16) {
	for level, its := range p.Lanes {
		if int(its) == lane {
			mask |= 1 << level
		}
	}
	return mask
}

// Weight is a level's claim on slot memory when that is short: its lane's weight.
func (p *Policy) Weight(level uint8) int {
	if p == nil {
		return 1
	}
	return max(1, p.Tables.Weight(int(p.Lanes[level])))
}

// Rate returns the rate of the link to a neighbour with any of the given names, or 0 if it is to be measured.
func (p *Policy) Rate(names ...string) int64 {
	for _, name := range names {
		if rate, ok := p.Rates[name]; ok && name != "" {
			return rate
		}
	}
	return p.Rates[""]
}

func (p *Policy) check() error {
	for _, level := range p.Levels() {
		switch lane := int(p.Lanes[level]); {
		case lane == DropLane:
		case lane >= p.MaxLanes:
			return fmt.Errorf("level %d maps to lane %d, and qos_max_vls is %d", level, lane, p.MaxLanes)
		case p.Tables.Weight(lane) == 0:
			return fmt.Errorf("level %d maps to lane %d, which has no weight in either table and would never be served", level, lane)
		}
	}
	if len(p.Detours) > 0 {
		_, err := p.Dragonfly()
		return err
	}
	return nil
}
