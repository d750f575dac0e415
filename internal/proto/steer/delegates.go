package steer

import "github.com/braid-collectives/braid/wire"

// Delegates says who those of one stripe are. Its leader is that of its own host and leaf.
type Delegates struct {
	*Tiers
	leader wire.Rank
	turn   uint64
	// handOn spares a leader that leads every stripe: it serves one host and one leaf, and they the others.
	handOn bool
}

// ForStripe returns the delegates of an operation's i-th stripe, of so many.
func (t *Tiers) ForStripe(number wire.Operation, c wire.Collective, i, stripes uint64, leader wire.Rank) Delegates {
	d := Delegates{Tiers: t, leader: leader, turn: uint64(number) + i}
	if c == wire.Broadcast {
		d.handOn = stripes > 2
	} else {
		d.turn = d.turn/uint64(len(t.order)) + uint64(t.place[leader])
	}
	return d
}

// Merges returns how many ranks' partials a rank merges before it sends them on, its own included.
func (d *Delegates) Merges(r wire.Rank, direct bool) int {
	switch {
	case d.ofHost(d.hostOf[r]) != r:
		return 1
	case direct && d.ofLeaf(d.leaf(r)) == r:
		return d.leafSize(r)
	}
	return len(d.Mates(r))
}

// EachHost calls serve for the delegate of every host.
func (d *Delegates) EachHost(serve func(wire.Rank)) {
	for host := range d.hosts {
		serve(d.ofHost(host))
	}
}

func (d *Delegates) ofHost(host int) wire.Rank {
	if host == d.hostOf[d.leader] {
		return d.leader
	}
	h := d.hosts[host]
	return d.order[h.first+int(d.turn%uint64(h.n))]
}

func (d *Delegates) ofLeaf(leaf int) wire.Rank {
	if leaf == d.leaf(d.leader) {
		return d.leader
	}
	l := d.leaves[leaf]
	return d.ofHost(l.first + int(d.turn/uint64(d.hosts[l.first].n)%uint64(l.n)))
}

// Parent returns whom a rank other than the leader sends its partials to, where no switch is used.
func (d *Delegates) Parent(r wire.Rank) wire.Rank {
	if host := d.ofHost(d.hostOf[r]); host != r {
		return host
	}
	if leaf := d.ofLeaf(d.leaf(r)); leaf != r {
		return leaf
	}
	return d.leader
}

// Children calls serve for each rank that r passes a result on to: the farthest first. A result that a
// switch has spread to the hosts is only passed on inside them.
func (d *Delegates) Children(r wire.Rank, direct bool, serve func(wire.Rank)) {
	host, leaf := d.hostOf[r], d.leaf(r)
	if d.ofHost(host) != r {
		return
	}
	if direct {
		home, heads := d.leaf(d.leader), d.ofLeaf(leaf) == r
		if heads {
			d.among(span{0, len(d.leaves)}, home, leaf, d.handOn, func(leaf int) { serve(d.ofLeaf(leaf)) })
		}
		if heads || leaf == home {
			d.among(d.leaves[leaf], d.hostOf[d.ofLeaf(leaf)], host, d.handOn && leaf == home, func(host int) { serve(d.ofHost(host)) })
		}
	}
	for _, mate := range d.Mates(r) {
		if mate != r {
			serve(mate)
		}
	}
}

// among calls serve for the units that the one numbered self must serve, when source has the result first.
func (d *Delegates) among(units span, source, self int, handOn bool, serve func(int)) {
	server := source
	if handOn && units.n > 2 {
		server = units.first + (source-units.first+1+int(d.turn%uint64(units.n-1)))%units.n
	}
	switch self {
	case server:
		for i := 1; i < units.n; i++ {
			if unit := units.first + (self-units.first+i)%units.n; unit != source {
				serve(unit)
			}
		}
	case source:
		serve(server)
	}
}

// OfOtherHosts returns the delegates of the hosts but the leader's, or false if no set can hold them.
func (d *Delegates) OfOtherHosts() (set wire.RankSet, ok bool) {
	for host := range d.hosts {
		if only := wire.Only(d.ofHost(host)); host != d.hostOf[d.leader] && !set.Add(&only) {
			return set, false
		}
	}
	return set, true
}

// far takes in turn the other leaves, whose uplinks the direct path would load, or else the other hosts, and returns
// the delegate of one.
func (d *Delegates) far(self wire.Rank, turn uint64) wire.Rank {
	other := func(self, n int) int { return (self + 1 + int(turn%uint64(n-1))) % n }
	if len(d.leaves) > 1 {
		return d.ofLeaf(other(d.leaf(self), len(d.leaves)))
	}
	return d.ofHost(other(d.hostOf[self], len(d.hosts)))
}
