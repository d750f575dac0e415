package rank

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/internal/proto/session"
	"github.com/braid-collectives/braid/wire"
)

const (
	// A switch is polled when it has acknowledged nothing for a while, and has failed after maxPolls in a
	// row. Counting polls and not time means that a rank which was starved of CPU does not blame it.
	pollBusy  = 100 * time.Millisecond
	pollIdle  = 500 * time.Millisecond
	pollAgain = 50 * time.Millisecond
	maxPolls  = 8

	maxKnockPause = 200 * time.Millisecond
	maxKnocks     = 3 // unanswered, before a switch that is not in use counts as silent
)

// knownSwitch is what a Node remembers of a switch from one epoch to the next.
type knownSwitch struct {
	wire.Rail
	id      wire.Nonce
	damper  session.Damper
	failed  bool         // and has not been used since
	service wire.Service // its latest word
}

// An uplink is a Group's use of one switch. While detached it knocks, leaving no state there; once the
// switch has answered for as long as the damper asks, it attaches.
type uplink struct {
	*knownSwitch
	g     *Group
	sizer pmtu.Search

	askAt      packet.Time // of the next knock, or of the next poll once one is unanswered
	pause      time.Duration
	unanswered int
	attempt    uint32
	attaching  bool
	railOf     *uplink // the twin whose session has this address as a rail

	hop     *hop.Hop // nil while detached
	heard   packet.Time
	roster  wire.RankSet
	served  int // its length
	version wire.Seq
	crawl   switchCrawl

	sharding
}

func newUplink(now packet.Time, g *Group, known *knownSwitch) *uplink {
	u := &uplink{knownSwitch: known, g: g, sizer: pmtu.Search{Top: min(int(known.Datagram), wire.MaxDatagram)}}
	u.askSoon(now)
	return u
}

func (g *Group) uplinkAt(addr netip.AddrPort) *uplink {
	for i := 0; g != nil && i < len(g.uplinks); i++ {
		if g.uplinks[i].Addr == addr {
			return g.uplinks[i]
		}
	}
	return nil
}

func (u *uplink) serves(r wire.Rank) bool { return u.served == u.g.size || u.roster.Has(r) }

func (u *uplink) sized() bool { return u.sizer.Done() }

func (u *uplink) complete() bool { return u.served == u.g.size || u.railOf != nil }

func (u *uplink) askSoon(now packet.Time) { u.askAt, u.pause = now, firstSweep }

func (u *uplink) deadline() packet.Time {
	switch {
	case u.railOf != nil || u.dormant():
		return packet.Never
	case u.hop == nil || u.unanswered > 0:
		return u.askAt
	case u.g.flights.Len() > 0:
		return max(u.heard, min(u.g.progressAt, u.heard+pollIdle-pollBusy)) + pollBusy
	}
	return u.heard + pollIdle
}

func (u *uplink) expire(now packet.Time) {
	switch {
	case u.hop != nil && u.hop.Stalled():
		u.fail(now, "it does not acknowledge data")
	case now < u.deadline():
	case u.hop == nil:
		u.knock(now)
	case u.unanswered >= maxPolls:
		u.fail(now, "it does not answer")
	default:
		u.unanswered++
		u.askAt = now + pollAgain
		u.tell(&wire.Poll{Session: u.hop.First})
	}
}

func (u *uplink) knock(now packet.Time) {
	if u.unanswered++; u.unanswered > maxKnocks {
		u.damper.Silent()
		u.attaching = false
	}
	u.askAt, u.pause = now+u.pause, min(2*u.pause, maxKnockPause)
	switch {
	case u.attaching:
		u.ask(u.attempt, 0)
	case u.g.datagram > 0:
		u.ask(0, 0)
	case !u.sizer.Done():
		for _, length := range u.sizer.Lengths() {
			u.ask(0, length)
		}
	default:
		u.unanswered = 0
	}
}

func (u *uplink) ask(attempt uint32, length int) {
	g := u.g
	g.node.agent.Client.AskShard(u.Addr, u.shard, &wire.Attach{
		Epoch: g.Epoch(), Job: g.node.Job, Node: g.node.Card.Name, Size: g.size, Rank: g.self.Rank,
		Level: g.node.Level, Attempt: attempt, Datagram: uint16(g.datagram), Length: length,
	})
}

// answered handles the switch's side of the handshake.
func (u *uplink) answered(now packet.Time, message wire.Message) {
	if refusal, ok := message.(*wire.Refusal); ok && u.hop == nil {
		u.warn("it refused: " + refusal.Reason)
	}
	m, ok := message.(*wire.Attached)
	if !ok || m.Epoch != u.g.Epoch() || u.hop != nil || u.railOf != nil || u.dormant() {
		return
	}
	u.learnShards(now, m.Further)
	if u.unanswered = 0; m.Switch != u.id || m.Draining {
		u.id = m.Switch
		u.damper.Silent()
	}
	switch {
	case m.Draining:
		u.attaching = false
	case u.attaching && m.Attempt == u.attempt:
		u.attach(now, m)
	case u.g.datagram == 0:
		u.sizer.Answered(m.Length)
		u.g.expireSetup(now)
	case u.attaching || !u.damper.Answered(now):
	case u.twin() != nil:
		u.joinTwin(now, u.twin(), m)
	default:
		u.g.attempts++
		u.attempt, u.attaching = u.g.attempts, true
		u.askSoon(now)
	}
}

func (u *uplink) attach(now packet.Time, m *wire.Attached) {
	g := u.g
	self := g.self
	self.Shard = u.shard
	u.hop = g.node.port.Open(hop.Config{
		Self: self, Size: g.size, First: m.Session, Path: packet.Path{Remote: u.Addr}, Datagram: g.datagram,
	})
	u.hop.SetMTU(u.sizer.Best)
	if n := g.node; n.Encrypt {
		u.hop.Seal = seal.New(n.Key, seal.Uplink, true, uint64(m.Epoch), uint64(g.self.Rank), uint64(m.Attempt), uint64(m.Switch), uint64(m.Session))
	}
	u.attaching, u.version = false, 0
	u.unanswered, u.askAt = 1, now+pollAgain // the roster is due
	if u.failed {
		u.failed = false
		g.node.Log.Warn("switch is back in use", "switch", u.Addr, "name", m.Name)
	}
}

func (u *uplink) alive(now packet.Time) { u.heard, u.unanswered = now, 0 }

func (u *uplink) receive(now packet.Time, message wire.Message) error {
	m, ok := message.(*wire.Roster)
	switch {
	case !ok || !m.Ranks.Below(u.g.size):
		return wire.ErrMalformed
	case m.Session != u.hop.First:
	case m.Unknown:
		u.fail(now, "it has restarted, or lost this rank")
	case m.Draining:
		u.moveOff(now, "it is stopping")
	default:
		u.alive(now)
		u.g.race.switchAnswered(now, u)
		if u.crowded = m.Crowded; u.first == nil {
			u.adoptService(m.Service)
		}
		if m.Version.Since(u.version) > 0 || u.version == 0 {
			u.adopt(now, m)
		}
	}
	return nil
}

func (u *uplink) adopt(now packet.Time, m *wire.Roster) {
	// A new version with no new rank means that the way to some has broken.
	kept := m.Ranks.Shared(&u.roster)
	shrunk, broken := kept < u.served, u.served > 0 && kept == m.Ranks.Len() && m.Version != u.version
	u.roster, u.served, u.version = m.Ranks, m.Ranks.Len(), m.Version
	if shrunk && u.carries() {
		u.g.pathChanged(now)
	} else if broken && u.carries() {
		u.g.linkLost(now)
	}
	u.g.expireSetup(now)
}

func (u *uplink) fail(now packet.Time, why string) {
	if u.damper.Failed(now); u.first == nil {
		u.g.node.stats.SwitchFailures++
	}
	u.moveOff(now, why)
}

func (u *uplink) moveOff(now packet.Time, why string) {
	u.warn(why)
	u.detach()
	u.damper.Silent()
	u.askAt, u.pause, u.unanswered = now+pollAgain, maxKnockPause, 0
	if u.carries() {
		u.g.pathChanged(now)
	}
}

func (u *uplink) warn(why string) {
	if u.first != nil {
		u.g.node.Log.Debug("going on without a shard", "switch", u.Addr, "shard", u.shard, "why", why)
	} else if !u.failed {
		u.failed = true
		u.g.node.Log.Warn("going on without a switch", "switch", u.Addr, "why", why)
	}
}

func (u *uplink) detach() {
	if u.hop != nil {
		u.tell(&wire.Poll{Session: u.hop.First, Leave: true})
		u.hop.Close()
	}
	for _, v := range u.g.uplinks {
		if rail := v.shardAt(u.shard); rail != nil && rail.railOf == u {
			rail.railOf = nil
		}
	}
	for _, shard := range u.further {
		shard.detach()
		shard.attaching, shard.unanswered, shard.pause = false, 0, firstSweep
	}
	u.hop, u.roster, u.served = nil, wire.RankSet{}, 0
}
