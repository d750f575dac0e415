// Package cores divides this machine's processors among ranks and switches.
package cores

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Set holds the kernel's numbers of some processors. An empty one leaves a process where its parent may run.
type Set []int

func (s Set) String() string {
	words := make([]string, len(s))
	for i, cpu := range slices.Sorted(slices.Values(s)) {
		words[i] = strconv.Itoa(cpu)
	}
	return strings.Join(words, ",")
}

// Argv is the command line that runs a program on the set. The program replaces taskset, and so has its process id.
func (s Set) Argv(program string, args ...string) []string {
	argv := append([]string{program}, args...)
	if len(s) == 0 {
		return argv
	}
	return append([]string{"taskset", "--cpu-list", s.String()}, argv...)
}

// A Demand is of some processes for so many cores each. With Each zero, they take what the others leave.
type Demand struct{ Processes, Each int }

func (d Demand) total() int { return d.Processes * d.Each }

// A Plan says where each process runs. The zero value confines none.
type Plan struct {
	ranks, switches []Set
	Shared          bool // some core was given to two processes that each asked for cores
	RanksApart      bool // no core is open to two ranks
}

// Rank is the set of a rank.
func (p Plan) Rank(rank int) Set { return at(p.ranks, rank) }

// Switch is the set of one of the switches.
func (p Plan) Switch(index int) Set { return at(p.switches, index) }

func at(sets []Set, index int) Set {
	if sets == nil {
		return nil
	}
	return sets[index]
}

// Divide deals out the machine's cores in order, to the ranks first. If they run out it starts over where share
// allows, and otherwise fails. Those who take what is left have all of the machine when nothing is.
func Divide(machine Set, ranks, switches Demand, share bool) (Plan, error) {
	wanted := ranks.total() + switches.total()
	if most := max(ranks.Each, switches.Each); most > len(machine) {
		return Plan{}, fmt.Errorf("no process can have %d cores: this machine has %d to give", most, len(machine))
	}
	if wanted > len(machine) && !share {
		return Plan{}, fmt.Errorf("that takes %d cores, %d for ranks and %d for switchd, and this machine has %d to give; "+
			"ask for fewer, or pass --share-cores", wanted, ranks.total(), switches.total(), len(machine))
	}
	rest := machine
	if wanted < len(machine) {
		rest = machine[wanted:]
	}
	next := 0
	deal := func(d Demand) []Set {
		sets := make([]Set, d.Processes)
		for i := range sets {
			if d.Each == 0 {
				sets[i] = rest
			}
			for range d.Each {
				sets[i] = append(sets[i], machine[next%len(machine)])
				next++
			}
		}
		return sets
	}
	plan := Plan{Shared: wanted > len(machine), RanksApart: ranks.Each > 0 && ranks.total() <= len(machine)}
	plan.ranks = deal(ranks)
	plan.switches = deal(switches)
	return plan, nil
}

// String lists the cores of each process, and is empty if none is confined.
func (p Plan) String() string {
	var parts []string
	add := func(who string, sets []Set) {
		var words []string
		for _, s := range sets {
			words = append(words, "["+s.String()+"]")
		}
		if words != nil {
			parts = append(parts, who+" on "+strings.Join(words, " "))
		}
	}
	add("ranks", p.ranks)
	add("switchd", p.switches)
	return strings.Join(parts, "; ")
}
