package launch

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// recount lets a loop get on with its forking, and a process that is on its way out go.
const recount = 100 * time.Millisecond

// A sibling is a child of the starter that is, or may yet become, a rank of a launch with no name.
type sibling struct {
	task
	claim // its size is 0 if it cannot be seen
}

func (all tasks) siblings(d descent, own claim) []sibling {
	found, program, inherited := []sibling{{d.head, own}}, programOf(all[os.Getpid()]), claimOf(d.starter)
	if d.starter.pid != d.head.pid && inherited.size > 0 && programOf(d.starter) == program {
		found = append(found, sibling{d.starter, inherited})
	}
	for _, c := range all.commands(d.starter) {
		if c.pid == d.head.pid || c.dead {
			continue
		}
		chain := all.chain(c)
		last := chain[len(chain)-1]
		s := sibling{task: c}
		may := slices.ContainsFunc(chain, func(t task) bool { return programOf(t) == program }) ||
			(c.forked || c.isOneOf(shells) || c.isOneOf(wrappers)) && len(all.commands(last)) == 0
		for _, t := range chain {
			if next := claimOf(t); next != inherited && s.size == 0 && !s.apart {
				s.claim = next
			}
		}
		if !s.apart && (may || s.size > 0) {
			found = append(found, s)
		}
	}
	return found
}

// crowded reports whether the siblings may be of two launches: a rank is there twice, or there are enough for two.
func crowded(siblings []sibling, size int) bool {
	taken := map[int]bool{}
	for _, s := range siblings {
		if s.size == 0 {
			continue
		}
		if taken[s.rank] {
			return true
		}
		taken[s.rank] = true
	}
	return len(siblings) >= 2*size
}

// checkSiblings refuses a rank whose starter has started two launches. It leaves a note for each of the others,
// since the slowest would otherwise find only each other, look like one launch, and join.
func checkSiblings(all tasks, d descent, own claim) error {
	siblings := all.siblings(d, own)
	if len(siblings) > own.size || crowded(siblings, own.size) {
		time.Sleep(recount)
		siblings = listTasks().siblings(d, own)
	}
	if !crowded(siblings, own.size) && !slices.ContainsFunc(siblings, func(s sibling) bool { return s.size > 0 && noted(d.starter, s.task) }) {
		return nil
	}
	for _, s := range siblings {
		note(d.starter, s.task)
	}
	sweepNotes()
	return errCrowded(d)
}

func errCrowded(d descent) error {
	return fmt.Errorf("%v has started more than one job's worth of processes", d.starter)
}
