package agent

import (
	"slices"
	"time"
)

// findWithin is how long a scheduler is given to make a job's cgroup.
const findWithin = 5 * time.Second

// A search knows which jobs have never had a cgroup. One that had a cgroup and lost it is between steps, or ending.
type search struct{ jobs map[string]sought }

type sought struct {
	cgroups Patterns
	since   time.Time
	over    bool // it has been found, or reported
}

// overdue returns the ids of the jobs that are to be reported now. Each is returned once, unless its patterns change.
func (s *search) overdue(now time.Time, jobs map[string]Job, found func(id string) bool) (ids []string) {
	next := make(map[string]sought, len(jobs))
	for id, j := range jobs {
		state := s.jobs[id]
		if !slices.Equal(state.cgroups, j.Cgroups) {
			state = sought{cgroups: j.Cgroups, since: now}
		}
		if found(id) {
			state.over = true
		}
		if !state.over && now.Sub(state.since) >= findWithin {
			state.over = true
			ids = append(ids, id)
		}
		next[id] = state
	}
	s.jobs = next
	slices.Sort(ids)
	return ids
}
