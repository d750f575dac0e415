package job

import (
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

const (
	cachedPlans = 256 // as many as there are stripes in a window
	plansBytes  = 64 << 10
)

// A Plan says whom to wait for, on the way to a leader that is attached elsewhere.
type Plan struct {
	Crossing Expected // the ranks whose default path crosses this switch
	Possible Expected // those for which any shortest path does
	Remote   bool     // some of Crossing come by way of other switches, which may divert them

	made      bool
	leader    wire.Rank
	operation wire.Operation
}

// Expected is ranks that a slot may wait for.
type Expected struct {
	ranks wire.RankSet
	Count int
}

func (e *Expected) add(h *Home) {
	if e.ranks.Add(&h.Ranks) {
		e.Count += h.Count
	}
}

// Covers reports whether all the given ranks are expected.
func (e *Expected) Covers(ranks *wire.RankSet) bool { return e.ranks.Shared(ranks) == ranks.Len() }

type plans struct {
	cache *[cachedPlans]Plan
	last  Plan // stands in for it while memory is short
	claim budget.Claim
}

func (p *plans) reset() {
	p.cache, p.last = nil, Plan{}
	p.claim.Resize(0)
}

// Plan returns that of a partial whose leader has the given home. It holds until the next call.
func (j *Job) Plan(fabric *route.Fabric, l *wire.Label, to *Home) *Plan {
	if j.plans.cache == nil && j.plans.claim.Resize(plansBytes) {
		j.plans.cache = new([cachedPlans]Plan)
	}
	p := &j.plans.last
	if j.plans.cache != nil {
		p = &j.plans.cache[j.PathKey(l)%cachedPlans]
	}
	if p.made && p.operation == l.Operation && p.leader == l.Leader {
		return p
	}
	*p = Plan{operation: l.Operation, leader: l.Leader, made: true}
	for i := range j.Roster.Homes {
		h := &j.Roster.Homes[i]
		if !fabric.Graph.Between(h.Node, fabric.Self, to.Node) {
			continue
		}
		p.Possible.add(h)
		if fabric.Graph.Crosses(h.Node, fabric.Self, to.Node, j.PathKey(l)) {
			p.Crossing.add(h)
			p.Remote = p.Remote || h.Destination != nil
		}
	}
	return p
}
