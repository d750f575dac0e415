package job

import (
	"cmp"
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Limits are what each tenant may ask of a switch. Zero fields have the defaults.
type Limits struct {
	Jobs     int // groups with ranks attached here, and names held here
	Ranks    int // the sizes of those groups, added up
	JoinRate int // groups that start to use the switch, in a second
}

// A quota holds tenants to the Limits.
type quota struct {
	limits    Limits
	paidUntil map[string]packet.Time // by tenant
}

func newQuota(l Limits) quota {
	return quota{Limits{cmp.Or(l.Jobs, 256), cmp.Or(l.Ranks, 2*wire.MaxRanks), cmp.Or(l.JoinRate, 100)}, map[string]packet.Time{}}
}

// admit counts a job that is new here against its tenant's limits, or says which one it exceeds.
func (q *quota) admit(now packet.Time, others map[wire.Token]*Job, tenant string, size int) *wire.Refusal {
	jobs, ranks := 1, size
	for _, j := range others {
		if j.Local() && j.Credential.Tenant == tenant {
			jobs, ranks = jobs+1, ranks+j.Size
		}
	}
	// Each job puts off the time from which a second's worth may come at once again.
	paidUntil := max(now, q.paidUntil[tenant]) + time.Second/time.Duration(q.limits.JoinRate)
	switch {
	case jobs > q.limits.Jobs:
		return refuse("it already serves %d jobs of this tenant, which is its limit (--max-jobs)", q.limits.Jobs)
	case ranks > q.limits.Ranks:
		return refuse("this tenant's jobs would have %d ranks, and its limit is %d (--max-ranks)", ranks, q.limits.Ranks)
	case paidUntil > now+time.Second:
		return refuse("this tenant starts more than %d jobs a second, which is its limit (--max-join-rate); it will be asked again", q.limits.JoinRate)
	}
	q.paidUntil[tenant] = paidUntil
	return nil
}

func refuse(format string, args ...any) *wire.Refusal {
	return &wire.Refusal{Reason: fmt.Sprintf(format, args...)}
}

// maxVisitors bounds the names of nodes that a switch remembers. Beyond it the oldest is forgotten.
const maxVisitors = 4096

// visitors are the nodes whose ranks have attached to this switch, oldest first. They outlast their jobs, so
// that a survey of an idle fabric still shows which node is where.
type visitors struct {
	names []string
	known map[string]bool
}

func (v *visitors) add(node string) {
	if node == "" || v.known[node] {
		return
	}
	if v.known == nil {
		v.known = map[string]bool{}
	}
	if len(v.names) == maxVisitors {
		delete(v.known, v.names[0])
		v.names = v.names[1:]
	}
	v.names, v.known[node] = append(v.names, node), true
}
