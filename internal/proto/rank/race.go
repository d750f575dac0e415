package rank

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	raceLimit = 16 // queue targets that a race may last
	// Races are half a window apart. While every stripe goes to a switch, each win doubles that, so many times.
	maxRaceRest = 4
)

// A race finds out whether the switches are the bottleneck, as a server with one NIC is for many ranks.
//
// A Poll to a switch and a Probe to a peer leave together. Both cross this rank's link twice, so the
// difference of their round trips is the queueing at the switch less that on the way to the peer. A switch
// that is in the network lies on that way, and never loses.
type race struct {
	at       packet.Time
	entrant  *uplink // nil once it is over
	peer     wire.Rank
	peerTook time.Duration // 0 until it has answered
	margin   time.Duration // by which the switch may be behind: the time of a stripe, at the job's pace
	serial   uint64        // of the flight that began it
	count    uint64
	wins     int  // in a row
	lost     bool // the switch lost the latest that is over
}

// startRace is called for each long stripe that this rank leads.
func (g *Group) startRace(now packet.Time, f *flight) {
	r, target := &g.race, g.node.port.QueueTarget()
	if r.entrant != nil && now >= r.at+raceLimit*target {
		r.end(r.peerTook > 0)
	}
	switches := g.switchesFor(f.op.number, f.leader, true)
	if len(switches) == 0 || len(g.tiers.hosts) < 2 || g.node.SwitchOnly {
		r.lost = false
		return
	}
	if g.shares.Spilling() {
		r.wins = 0
	}
	since := g.landed + uint64(g.flights.Len()) - r.serial
	if r.entrant != nil || r.count > 0 && since < uint64(g.agreed.window/g.agreed.stripe/2)<<r.wins {
		return
	}
	r.count, r.serial, r.margin = r.count+1, r.serial+since, min(target/8, (now-r.at)/time.Duration(since))
	r.at, r.entrant, r.peer, r.peerTook = now, switches[g.shares.Pick(len(switches))], g.farPeer(&f.duty, r.count), 0
	r.entrant.tell(&wire.Poll{Session: r.entrant.hop.First})
	p := &g.peers[r.peer]
	g.sendProbe(p, g.newProbe(now, r.peer), p.railNear(r.entrant.Addr.Addr()), p.source)
}

// railNear returns the rail in use whose address is most like a switch's, and so most likely on its network.
func (p *peer) railNear(addr netip.Addr) (nearest int) {
	most, want := -1, addr.As16()
	for i, rail := range p.rails {
		have, same := rail.Addr.Addr().As16(), 0
		for same < 8*len(have) && (have[same/8]^want[same/8])>>(7-same%8) == 0 {
			same++
		}
		if p.proved&(1<<i) != 0 && same > most {
			nearest, most = i, same
		}
	}
	return nearest
}

// farPeer takes in turn the other leaves, whose uplinks the direct path would load, or else the other hosts.
func (g *Group) farPeer(d *duty, turn uint64) wire.Rank {
	other := func(self, n int) int { return (self + 1 + int(turn%uint64(n-1))) % n }
	if len(d.leaves) > 1 {
		return d.ofLeaf(other(d.leaf(g.self.Rank), len(d.leaves)))
	}
	return d.ofHost(other(d.hostOf[g.self.Rank], len(d.hosts)))
}

func (r *race) peerAnswered(now packet.Time, peer wire.Rank) {
	if r.entrant != nil && peer == r.peer && r.peerTook == 0 {
		r.peerTook = max(1, now-r.at)
	}
}

// switchAnswered forgives the switch its distance.
func (r *race) switchAnswered(now packet.Time, u *uplink) {
	if u == r.entrant {
		r.end(r.peerTook > 0 && now-r.at-u.hop.Base() > r.peerTook+r.margin)
	}
}

func (r *race) end(lost bool) {
	r.entrant, r.lost, r.wins = nil, lost, min(r.wins+1, maxRaceRest)
	if lost {
		r.wins = 0
	}
}
