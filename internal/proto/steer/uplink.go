package steer

import (
	"errors"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/internal/proto/session"
	"github.com/braid-collectives/braid/wire"
)

// A switch is polled when it has acknowledged nothing for pollIdle, or for pollBusy while stripes make no progress.
const (
	pollBusy  = 100 * time.Millisecond
	pollIdle  = 500 * time.Millisecond
	pollAgain = 50 * time.Millisecond
)

// News is what an Uplink has learnt, that others must act on.
type News uint8

// The kinds of news, of which there may be several at once.
const (
	Polled      News = 1 << iota // the switch has answered a Poll
	Changed                      // it is measured, or has a new roster
	PathChanged                  // what it holds for some ranks will never arrive
	LinkLost                     // a link of its fabric has failed, and may have taken packets with it
)

// An Uplink is a rank's use of one shard of a switch, at one address.
type Uplink struct {
	*known
	Hop *hop.Hop // nil while there is no session

	set       *Uplinks
	dialer    session.Dialer
	keepalive session.Keepalive
	asked     bool // by a Poll that the keepalive wanted, and not heard since
	sizer     pmtu.Search
	nic       uint32 // the switch's, that leads to this rank
	crawl     sessionCrawl
	seekUntil packet.Time // a tunnel, after a crawl
	railOf    *Uplink     // the alias whose session has this address as a rail

	distance time.Duration

	roster  wire.RankSet
	served  int // its length
	version wire.Seq
	crowded bool // the switch asks for its shards to be used

	shard   uint8
	first   *Uplink   // nil in the first shard's
	further []*Uplink // in the first shard's: all that the switch has ever had
	stated  uint8     // how many of them it has now
}

func newUplink(now packet.Time, set *Uplinks, k *known) *Uplink {
	return &Uplink{
		known: k, set: set, dialer: session.NewDialer(now, &k.remote), keepalive: session.Keepalive{Retry: pollAgain},
		sizer: pmtu.Search{Top: min(int(k.Datagram), wire.MaxDatagram)},
	}
}

// ID is the switch's, or 0 until it has answered.
func (u *Uplink) ID() wire.Nonce { return u.remote.ID }

// Failed reports whether the switch has failed, and not been used since.
func (u *Uplink) Failed() bool { return u.failed }

// Search is what the search for the longest datagram has found.
func (u *Uplink) Search() pmtu.Search { return u.sizer }

// ServesAll reports whether the switch reaches every rank.
func (u *Uplink) ServesAll() bool { return u.served == u.set.cfg.Request.Size }

// Serves reports whether it reaches one.
func (u *Uplink) Serves(r wire.Rank) bool { return u.ServesAll() || u.roster.Has(r) }

// Heard notes a sign of life, such as an acknowledgement.
func (u *Uplink) Heard(now packet.Time) {
	u.keepalive.Heard(now)
	u.asked = false
}

// quiet is how long the switch may be silent before it is polled.
func (u *Uplink) quiet(waitingSince packet.Time) time.Duration {
	return pollBusy + max(0, min(waitingSince-u.keepalive.HeardAt(), pollIdle-pollBusy))
}

// Deadline is when Expire is next wanted, if stripes have been waiting since the given time, which may be Never.
func (u *Uplink) Deadline(waitingSince packet.Time) packet.Time {
	switch {
	case u.railOf != nil || u.dormant():
		return packet.Never
	case u.Hop == nil:
		return u.dialer.Deadline()
	}
	return u.keepalive.Deadline(u.quiet(waitingSince))
}

// Expire pings the switch, polls it, or gives it up.
func (u *Uplink) Expire(now, waitingSince packet.Time) News {
	if u.Hop == nil {
		if now >= u.Deadline(waitingSince) {
			u.dial(now)
		}
		return 0
	}
	u.keepalive.Distance = u.Hop.Distance()
	poll, err := u.keepalive.Expire(now, u.quiet(waitingSince), u.Hop.Stalled())
	switch {
	case errors.Is(err, session.ErrStalled) && now-u.keepalive.HeardAt() <= pollIdle: // it answers polls
		return u.crawled(now)
	case err != nil:
		return u.fail(now, err.Error())
	case !poll:
		return 0
	}
	u.tell(&wire.Poll{Session: u.Hop.First, Again: u.asked})
	if u.asked {
		u.Hop.Doubt(now)
	}
	u.asked = true
	return 0
}

func (u *Uplink) poll() { u.tell(&wire.Poll{Session: u.Hop.First}) }

// tell sends a control packet to the switch, on every rail.
func (u *Uplink) tell(m wire.Message) {
	for path := range u.Hop.Paths() {
		if poll, ok := m.(*wire.Poll); ok {
			poll.Aside = path.Source != 0
		}
		u.set.switches.port.Control(u.Hop.Seal, path, wire.AppendControl(u.set.cfg.Out.Tail(), u.Hop.Self, m))
	}
}

// dial asks for a session or a sign of life. Until the epoch has its datagram, the pings search for that.
func (u *Uplink) dial(now packet.Time) {
	attempt := u.dialer.Ask(now)
	switch {
	case u.set.datagram > 0:
		u.ask(attempt, 0)
	case u.sizer.Done():
		u.dialer.Skip()
	default:
		for _, length := range u.sizer.Lengths() {
			u.ask(0, length)
		}
	}
}

func (u *Uplink) ask(attempt uint32, length int) {
	request := u.set.cfg.Request
	request.Attempt, request.Datagram, request.Length = attempt, uint16(u.set.datagram), length
	u.set.cfg.Client.AskShard(u.Addr, u.shard, &request)
}

// Answered handles the switch's side of the handshake.
func (u *Uplink) Answered(now packet.Time, message wire.Message) News {
	if refusal, ok := message.(*wire.Refusal); ok && u.Hop == nil {
		u.warn("it refused: " + refusal.Reason)
	}
	m, ok := message.(*wire.Attached)
	if !ok || m.Epoch != u.set.cfg.Request.Epoch || u.Hop != nil || u.railOf != nil || u.dormant() {
		return 0
	}
	u.learnShards(now, m.Further)
	granted := u.dialer.Answered(m.Switch, m.Attempt)
	switch {
	case m.Draining:
		u.dialer.Distrust()
	case granted:
		u.attach(now, m)
	case u.set.datagram == 0:
		u.sizer.Answered(m.Length)
		u.nic = m.NIC
		return Changed
	case !u.dialer.Trusts(now):
	case u.alias() != nil:
		u.joinAlias(now, u.alias(), m)
	default:
		u.set.attempts++
		u.dialer.Request(now, u.set.attempts)
	}
	return 0
}

func (u *Uplink) attach(now packet.Time, m *wire.Attached) {
	cfg, self := &u.set.cfg, u.set.cfg.Self
	self.Shard = u.shard
	u.Hop = u.set.switches.port.Open(hop.Config{
		Self: self, Size: cfg.Request.Size, First: m.Session, Path: packet.Path{Remote: u.Addr}, Datagram: u.set.datagram,
	})
	u.Hop.SetMTU(u.sizer.Best)
	u.distance = now - u.dialer.RequestedAt()
	u.Hop.Expect(u.distance)
	if cfg.Encrypt {
		u.Hop.Seal = seal.New(cfg.Key, seal.Uplink, true, uint64(m.Epoch), uint64(self.Rank), uint64(m.Attempt), uint64(m.Switch), uint64(m.Session))
	}
	u.version = 0
	u.keepalive = session.Keepalive{Retry: pollAgain}
	u.keepalive.Polled(now) // the roster is due
	u.asked = true
	if u.failed {
		u.failed = false
		u.set.switches.log.Warn("switch is back in use", "switch", u.Addr, "name", m.Name)
	}
}

// Receive handles a Roster of the session.
func (u *Uplink) Receive(now packet.Time, m *wire.Roster) (News, error) {
	switch {
	case !m.Ranks.Below(u.set.cfg.Request.Size):
		return 0, wire.ErrMalformed
	case m.Session != u.Hop.First:
		return 0, nil
	case m.Blocked:
		return u.crawled(now), nil
	case m.Unknown:
		return u.fail(now, "it has restarted, or lost this rank"), nil
	case m.Draining:
		return u.moveOff(now, "it is stopping"), nil
	}
	u.Heard(now)
	u.crowded = m.Crowded
	if u.first == nil {
		u.set.switches.adopt(u.known, m.Service)
	}
	if m.Version.Since(u.version) <= 0 && u.version != 0 {
		return Polled, nil
	}
	return Polled | u.adopt(m), nil
}

func (u *Uplink) adopt(m *wire.Roster) News {
	news := Changed
	if kept := m.Ranks.Shared(&u.roster); kept < u.served {
		news |= PathChanged
	} else if u.served > 0 && kept == m.Ranks.Len() && m.Version != u.version { // a new version with no new rank
		news |= LinkLost
	}
	u.roster, u.served, u.version = m.Ranks, m.Ranks.Len(), m.Version
	return news
}

func (u *Uplink) fail(now packet.Time, why string) News {
	u.dialer.Failed(now)
	if u.first == nil {
		u.set.switches.Failures++
	}
	return u.moveOff(now, why)
}

func (u *Uplink) moveOff(now packet.Time, why string) News {
	u.warn(why)
	u.detach()
	u.dialer.Distrust()
	u.dialer.Rest(now + pollAgain)
	return PathChanged
}

func (u *Uplink) warn(why string) {
	log := u.set.switches.log
	if u.first != nil {
		log.Debug("going on without a shard", "switch", u.Addr, "shard", u.shard, "why", why)
	} else if !u.failed {
		u.failed = true
		log.Warn("going on without a switch", "switch", u.Addr, "why", why)
	}
}

// detach ends the session, and those of the further shards.
func (u *Uplink) detach() {
	if u.Hop != nil {
		u.tell(&wire.Poll{Session: u.Hop.First, Leave: true})
		u.Hop.Close()
	}
	for v := range u.set.All() {
		if v.railOf == u {
			v.railOf = nil
		}
	}
	for _, shard := range u.further {
		shard.detach()
		shard.dialer = session.NewDialer(shard.dialer.Deadline(), &shard.remote)
	}
	u.Hop, u.roster, u.served = nil, wire.RankSet{}, 0
}
