package relay

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Limits are what each tenant may ask of a Switch. Zero fields have the defaults.
type Limits struct {
	Jobs     int // groups with ranks attached here, and names held here
	Ranks    int // the sizes of those groups, added up
	JoinRate int // groups that begin to use the switch, in a second
}

func (l Limits) orDefaults() Limits {
	return Limits{cmp.Or(l.Jobs, 256), cmp.Or(l.Ranks, 2*wire.MaxRanks), cmp.Or(l.JoinRate, 100)}
}

// admit counts a job that is new here against its tenant's limits, or says which one it exceeds.
func (s *Switch) admit(tenant string, size int) *wire.Refusal {
	refuse := func(format string, args ...any) *wire.Refusal {
		s.stats.Refused++
		return &wire.Refusal{Reason: fmt.Sprintf(format, args...)}
	}
	jobs, ranks := 1, size
	for _, j := range s.jobs {
		if j.members != nil && j.Tenant == tenant {
			jobs, ranks = jobs+1, ranks+j.size
		}
	}
	// Each job puts off the time from which a second's worth may come at once again.
	paidUntil := max(s.now, s.joinsPaidUntil[tenant]) + time.Second/time.Duration(s.Limits.JoinRate)
	switch {
	case jobs > s.Limits.Jobs:
		return refuse("it already serves %d jobs of this tenant, which is its limit (--max-jobs)", s.Limits.Jobs)
	case ranks > s.Limits.Ranks:
		return refuse("this tenant's jobs would have %d ranks, and its limit is %d (--max-ranks)", ranks, s.Limits.Ranks)
	case paidUntil > s.now+time.Second:
		return refuse("this tenant starts more than %d jobs a second, which is its limit (--max-join-rate); it will be asked again", s.Limits.JoinRate)
	}
	s.joinsPaidUntil[tenant] = paidUntil
	return nil
}

// SetTenants replaces the keys that are accepted beside the Switch's own. Jobs whose key is gone lose the
// switch, and go on without it.
func (s *Switch) SetTenants(now packet.Time, tenants []join.Credential) {
	s.now = now
	s.gate.Trust(tenants)
	for _, j := range s.sortedJobs() {
		same := func(c join.Credential) bool { return c.Tenant == j.Tenant && bytes.Equal(c.Key, j.Key) }
		if j.Tenant == "" || slices.ContainsFunc(tenants, same) {
			continue
		}
		s.Log.Warn("a job's key is no longer accepted", "tenant", j.Tenant, "job", j.name)
		s.expel(j)
	}
}

// expel ends the sessions of a job, whose ranks then go on without this switch.
func (s *Switch) expel(j *job) {
	for r, m := range j.members {
		if m != nil {
			s.tell(m.hop, &wire.Roster{Unknown: true, Session: m.hop.First})
			s.evict(j, wire.Rank(r))
		}
	}
}
