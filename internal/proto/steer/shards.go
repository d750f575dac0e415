package steer

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Each shard of a switch has a session of its own. Those of further shards exist only while the first shard's does.

// shardAt returns nil if there is no such shard, or no uplink.
func (u *Uplink) shardAt(shard uint8) *Uplink {
	switch {
	case u == nil || shard == 0:
		return u
	case int(shard) > len(u.further):
		return nil
	}
	return u.further[shard-1]
}

func (u *Uplink) learnShards(now packet.Time, further uint8) {
	if u.first != nil {
		return
	}
	u.stated = further
	for len(u.further) < int(further) {
		shard := newUplink(now, u.set, &known{Rail: u.Rail})
		shard.first, shard.shard = u, uint8(len(u.further)+1)
		u.further = append(u.further, shard)
	}
}

// dormant reports whether a further shard is not to be asked for a session now.
func (u *Uplink) dormant() bool {
	first := u.first
	return first != nil && u.Hop == nil && (u.shard > first.stated || first.Hop == nil && first.railOf.shardAt(u.shard) == nil)
}

// withShards appends the further shards of some switches, plane by plane. A plane that does not reach as many ranks
// as the first is left out: some switch on the way has fewer shards.
func withShards(switches []*Uplink) []*Uplink {
	firsts := switches
	for shard, more := uint8(1), true; more && shard < wire.MaxShards; shard++ {
		more = false
		for _, first := range firsts {
			u := first.shardAt(shard)
			more = more || u != nil
			if u != nil && u.served == first.served && u.roster == first.roster {
				switches = append(switches, u)
			}
		}
	}
	return switches
}

// alias returns the uplink under whose address this switch is already in use, if there is one. This uplink then
// starts no session of its own, but becomes a further rail of that one's.
func (u *Uplink) alias() *Uplink {
	if u.first != nil {
		return u.first.railOf.shardAt(u.shard)
	}
	for _, v := range u.set.firsts {
		if v != u && v.ID() == u.ID() && (v.Hop != nil || v.dialer.Asking()) {
			return v
		}
	}
	return nil
}

// joinAlias handles an answer to a ping. Repeating the alias's Attach from here gives the switch the rail, and the
// answer to that gives it to this rank.
func (u *Uplink) joinAlias(now packet.Time, alias *Uplink, m *wire.Attached) {
	switch {
	case alias.Hop == nil:
	case m.Attempt == 0:
		u.ask(alias.dialer.Attempt(), 0)
	case m.Attempt == alias.dialer.Attempt() && m.Session == alias.Hop.First:
		alias.Hop.AddRail(packet.Path{Remote: u.Addr})
		u.railOf, u.failed = alias, false
		u.dialer.Hurry(now) // for when the session ends
	}
}
