package paper

import (
	"fmt"
	"time"

	"github.com/braid-collectives/braid/bench/internal/option"
)

// The paper's set-up.
const (
	PaperRadix = 32
	paperBytes = 4 << 20
)

// A Setup is what all trials of a report share.
type Setup struct {
	Fabric
	Bytes      int // in the tensor, where an experiment does not vary it
	Algorithms []Algorithm
	Seed       uint64
	Runs       int // each with the next seed; figures are their means
}

// An Experiment is a table: a Trial in each row, and an Algorithm in each column.
type Experiment struct {
	Name  string // for flags and files
	Title string
	Axis  string // what the rows vary
	Rows  []Row
	Unit  Unit
	Only  []Algorithm // if it does not apply to all
}

// A Row is a Trial that is run with each Algorithm.
type Row struct {
	Label string
	Trial Trial
	Unit  Unit     // if it is not the Experiment's
	Paper []string // the paper's figures for ring, one tree, four trees and Canary
}

// A Unit picks the figure to report out of an Outcome.
type Unit struct {
	Name string
	of   func(Outcome) float64
}

var (
	goodput = Unit{"Gbit/s", func(o Outcome) float64 { return o.Goodput }}
	micros  = Unit{"µs", func(o Outcome) float64 { return float64(o.Time) / float64(time.Microsecond) }}
	memory  = Unit{"KiB", func(o Outcome) float64 { return float64(o.Memory) / 1024 }}
)

// Experiments lists the paper's table, and then the sweeps. The two that move the most bytes run on a network
// with a quarter of the hosts.
func (s Setup) Experiments() []Experiment {
	quarter := s
	quarter.Radix = max(2, s.Radix/2)
	return []Experiment{s.table(), s.sizes(), quarter.memory(), quarter.jobs()}
}

// trial is one job on a share of the hosts.
func (s Setup) trial(percent, bytes int, congested bool) Trial {
	return Trial{Fabric: s.Fabric, Jobs: 1, Ranks: max(2, (s.Hosts()*percent+50)/100), Bytes: bytes, Congested: congested}
}

// shared is jobs that share all hosts.
func (s Setup) shared(jobs int) Trial {
	return Trial{Fabric: s.Fabric, Jobs: jobs, Ranks: s.Hosts() / jobs, Bytes: s.Bytes}
}

func (s Setup) table() Experiment {
	half := fmt.Sprint(s.Hosts()/2, " hosts")
	late := s.trial(50, s.Bytes, true)
	late.Late = 0.1
	return Experiment{Name: "table", Title: "The paper's table", Unit: goodput, Rows: []Row{
		{Label: half + ", quiet", Trial: s.trial(50, s.Bytes, false), Paper: []string{"32", "87", "93", "88"}},
		{Label: half + ", congested", Trial: s.trial(50, s.Bytes, true), Paper: []string{"27", "39", "66", "87"}},
		{Label: "5% of hosts, congested", Trial: s.trial(5, s.Bytes, true), Paper: []string{"33", "33", "53", "78"}},
		{Label: fmt.Sprint(s.Radix, " jobs sharing all hosts"), Trial: s.shared(s.Radix), Paper: []string{"31", "60", "49", "81"}},
		{Label: half + ", congested, 10% of packets 1 µs late", Trial: late, Paper: []string{"", "", "40", "35 to 55"}},
		{Label: "20% of hosts, 1 KiB, quiet, in µs", Trial: s.trial(20, 1<<10, false), Unit: micros, Paper: []string{"155", "4.7", "4.7", "9"}},
	}}
}

func (s Setup) sizes() Experiment {
	e := Experiment{Name: "sizes", Title: "Time by size, 20% of hosts, congested", Axis: "tensor", Unit: micros}
	for bytes := 1 << 10; bytes <= max(s.Bytes, 1<<10); bytes *= 4 {
		e.Rows = append(e.Rows, Row{Label: option.Size(bytes).String(), Trial: s.trial(20, bytes, true)})
	}
	return e
}

func (s Setup) jobs() Experiment {
	e := Experiment{Name: "jobs", Title: "Goodput of jobs that share all hosts", Axis: "jobs", Unit: goodput}
	for jobs := 1; jobs <= s.Radix; jobs *= 4 {
		e.Rows = append(e.Rows, Row{Label: fmt.Sprint(jobs), Trial: s.shared(jobs)})
	}
	return e
}

func (s Setup) memory() Experiment {
	e := Experiment{
		Name: "memory", Title: "Peak memory of a switch, 5% of hosts, congested", Axis: "tensor", Unit: memory,
		Only: []Algorithm{Braid, StaticBraid},
	}
	for _, bytes := range []int{s.Bytes, 2 * s.Bytes, 4 * s.Bytes, 8 * s.Bytes} {
		e.Rows = append(e.Rows, Row{Label: option.Size(bytes).String(), Trial: s.trial(5, bytes, true)})
	}
	return e
}
