package rank

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/lb"
	"github.com/braid-collectives/braid/wire"
)

// spreadAdvice takes the place of a complaint, and says that long stripes are to use all shards from then on.
const spreadAdvice lb.Advice = lb.MaxShares

// sharding ties together the uplinks to the shards of one switch. Each has a session of its own. The first stands
// for the switch in the setup, the diagnosis and the log, and the others are in use only while it is.
type sharding struct {
	shard   uint8
	first   *uplink   // nil in the first
	further []*uplink // in the first: all that the switch has ever had
	stated  uint8     // how many of them it has now
	crowded bool      // it asks for them to be used
}

// shardAt returns nil if there is no such shard, or no uplink.
func (u *uplink) shardAt(shard uint8) *uplink {
	switch {
	case u == nil || shard == 0:
		return u
	case int(shard) > len(u.further):
		return nil
	}
	return u.further[shard-1]
}

func (u *uplink) learnShards(now packet.Time, further uint8) {
	if u.first != nil {
		return
	}
	for u.stated = further; len(u.further) < int(further); {
		shard := newUplink(now, u.g, &knownSwitch{Rail: u.Rail})
		shard.first, shard.shard = u, uint8(len(u.further)+1)
		u.further = append(u.further, shard)
	}
}

// dormant reports whether a further shard is not to be asked for a session now.
func (u *uplink) dormant() bool {
	first := u.first
	return first != nil && u.hop == nil && (u.shard > first.stated || first.hop == nil && first.railOf.shardAt(u.shard) == nil)
}

// carries reports whether stripes may have gone this way.
func (u *uplink) carries() bool { return u.first == nil || u.g.spread }

// withShards appends the further shards of some switches, plane by plane. A plane that does not reach as many ranks
// as the first is left out: some switch on the way has fewer shards.
func (g *Group) withShards(switches []*uplink) []*uplink {
	firsts := switches
	for shard, more := uint8(1), true; more && shard < wire.MaxShards; shard++ {
		more = false
		for _, first := range firsts {
			u := first.shardAt(shard)
			if more = more || u != nil; u != nil && u.served == first.served && u.roster == first.roster {
				switches = append(switches, u)
			}
		}
	}
	return switches
}

// wantsSpread reports whether a switch has asked for what the ranks have not yet agreed on.
func (g *Group) wantsSpread() bool {
	for _, u := range g.uplinks {
		if u.crowded && !g.spread && u.hop != nil {
			return true
		}
	}
	return false
}
