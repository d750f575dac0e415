package history

import (
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// A shelf holds so many entries, oldest first. Room is made at the cost of the tenant that has the most, and of its
// job that has the most. So neither a busy tenant nor a job that fails again and again displaces the others.
type shelf struct {
	room    int
	entries []*Entry
}

func (s *shelf) add(e *Entry) {
	s.entries = append(s.entries, e)
	if len(s.entries) <= s.room {
		return
	}
	type name struct{ tenant, job string }
	tenants, jobs := map[string]int{}, map[name]int{}
	for _, e := range s.entries {
		tenants[e.Tenant]++
		jobs[name{e.Tenant, e.Job}]++
	}
	victim, most := 0, 0
	for i, e := range s.entries {
		if weight := tenants[e.Tenant]*len(s.entries) + jobs[name{e.Tenant, e.Job}]; weight > most {
			victim, most = i, weight
		}
	}
	s.entries = slices.Delete(s.entries, victim, victim+1)
}

func (s *shelf) remove(token wire.Token) {
	s.entries = slices.DeleteFunc(s.entries, func(e *Entry) bool { return e.Token == token })
}
