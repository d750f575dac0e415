package steer

import "github.com/braid-collectives/braid/wire"

// Delegates says who those of one stripe are. Its leader is that of every unit which it is in.
type Delegates struct {
	*Tiers
	leader wire.Rank
	turn   uint64
	// handOn spares a leader that leads every stripe: it serves one host, one leaf and one site, and they the others.
	handOn bool
}

// ForStripe returns the delegates of an operation's i-th stripe, of so many.
func (t *Tiers) ForStripe(number wire.Operation, c wire.Collective, i, stripes uint64, leader wire.Rank) Delegates {
	d := Delegates{Tiers: t, leader: leader, turn: uint64(number) + i}
	switch {
	case c == wire.Broadcast:
		d.handOn = stripes > 2
	case t.SpansSites():
		// A leader keeps its delegates. A long link then has a hop for each rank and not for each pair, and so few
		// windows to open, and few that can lag behind.
		d.turn = uint64(t.ranks[leader].first)
	default:
		d.turn = d.turn/uint64(len(t.order)) + uint64(t.ranks[leader].first)
	}
	return d
}

// of returns a unit's delegate, who is also that of one of its children.
func (d *Delegates) of(u *unit) wire.Rank {
	if u.holds(d.ranks[d.leader]) {
		return d.leader
	}
	for len(u.children) > 0 {
		u = u.children[d.turnOf(u)]
	}
	return d.order[u.first]
}

func (d *Delegates) turnOf(u *unit) int {
	return int(d.turn / u.children[0].period % uint64(len(u.children)))
}

// top is the largest unit of r's whose partials and results go from rank to rank.
func (d *Delegates) top(r wire.Rank, direct bool) *unit {
	if direct {
		return d.root
	}
	return d.hostOf[r]
}

// headedBy returns the largest unit, up to top, of which r is the delegate.
func (d *Delegates) headedBy(r wire.Rank, top *unit) *unit {
	u := d.ranks[r]
	for u != top && d.of(u.parent) == r {
		u = u.parent
	}
	return u
}

// Merges returns how many ranks' partials a rank other than the leader merges before it sends them on, its own included.
func (d *Delegates) Merges(r wire.Rank, direct bool) int { return d.headedBy(r, d.top(r, direct)).n }

// EachHost calls serve for the delegate of every host.
func (d *Delegates) EachHost(serve func(wire.Rank)) {
	for _, host := range d.hosts {
		serve(d.of(host))
	}
}

// Parent returns whom a rank other than the leader sends its partials to, where no switch is used.
func (d *Delegates) Parent(r wire.Rank) wire.Rank {
	if above := d.headedBy(r, d.root).parent; above != nil {
		return d.of(above)
	}
	return d.leader
}

// Children calls serve for each rank that r passes a result on to: the farthest first. A result that a
// switch has spread to the hosts is only passed on inside them.
func (d *Delegates) Children(r wire.Rank, direct bool, serve func(wire.Rank)) {
	top := d.top(r, direct)
	u := d.headedBy(r, top)
	if u != top {
		d.among(u, direct, serve)
	}
	for len(u.children) > 0 {
		u = d.childWith(u, r)
		d.among(u, direct, serve)
	}
}

// among calls serve for the delegates of those of a unit's siblings that its own delegate must serve.
func (d *Delegates) among(self *unit, direct bool, serve func(wire.Rank)) {
	parent := self.parent
	units, source := parent.children, d.childWith(parent, d.of(parent))
	server := source
	if d.handOn && direct && len(units) > 2 && !parent.oneHost && parent.holds(d.ranks[d.leader]) {
		server = units[(source.index+1+int(d.turn%uint64(len(units)-1)))%len(units)]
	}
	switch self {
	case server:
		for i := 1; i < len(units); i++ {
			if u := units[(self.index+i)%len(units)]; u != source {
				serve(d.of(u))
			}
		}
	case source:
		serve(d.of(server))
	}
}

// OfOtherHosts returns the delegates of the hosts but the leader's, or false if no set can hold them.
func (d *Delegates) OfOtherHosts() (set wire.RankSet, ok bool) {
	for _, host := range d.hosts {
		if only := wire.Only(d.of(host)); host != d.hostOf[d.leader] && !set.Add(&only) {
			return set, false
		}
	}
	return set, true
}

// far takes in turn the largest units but self's, whose links the direct path would load, and returns the delegate of one.
func (d *Delegates) far(self wire.Rank, turn uint64) wire.Rank {
	units := d.root.children
	return d.of(units[(d.childWith(d.root, self).index+1+int(turn%uint64(len(units)-1)))%len(units)])
}
