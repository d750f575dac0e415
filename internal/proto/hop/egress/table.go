package egress

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/qos"
)

// A Table has one shard's Egresses, by the address of their machine.
type Table struct {
	policy *qos.Policy
	all    map[netip.Addr]*Egress
	common *Common
	shard  uint8
}

// NewTable returns one with no policy, for a shard among those that have c in common.
func NewTable(c *Common, shard uint8) Table { return Table{common: c, shard: shard} }

// Governed reports whether there is a policy.
func (t *Table) Governed() bool { return t.policy != nil }

// Govern sets the policy, or with nil removes it. Each hop gets a new Egress when it is next attached.
func (t *Table) Govern(policy *qos.Policy) {
	t.policy = policy
	for addr := range t.all {
		t.common.release(addr)
	}
	t.all = map[netip.Addr]*Egress{}
}

// Attach returns the Egress to an address, and moves a hop there from its old one, which may be nil. The policy may know the
// link by the neighbour's name.
func (t *Table) Attach(old *Egress, addr netip.Addr, name string) *Egress {
	e := t.all[addr]
	if e == nil {
		e = &Egress{policy: t.policy, addr: addr, link: t.common.hold(addr), shard: t.shard}
		t.all[addr] = e
	}
	if e != old {
		t.Detach(old)
		e.users++
		e.rate = paceFraction * float64(t.policy.Rate(name, addr.String())) / 8
	}
	return e
}

// Detach ends a hop's use of an Egress, which may be nil, or left over from an earlier policy.
func (t *Table) Detach(e *Egress) {
	if e == nil || t.all[e.addr] != e {
		return
	}
	e.users--
	if e.users == 0 {
		delete(t.all, e.addr)
		t.common.release(e.addr)
	}
}
