package relay

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/internal/proto/session"
	"github.com/braid-collectives/braid/wire"
)

const (
	// A link that has acknowledged nothing for a while is pulsed, and is down after maxPulses in a row.
	pulseIdle  = 500 * time.Millisecond
	pulseAgain = 25 * time.Millisecond // also the first wait, for busyFor after any link has carried data
	maxPulses  = 8
	busyFor    = 250 * time.Millisecond

	floodDelay = 200 * time.Microsecond // gathers records into fewer packets

	firstDial = 10 * time.Millisecond // the pause between requests doubles from here
	lastDial  = 200 * time.Millisecond
	maxDials  = 3 // unanswered, before a neighbour counts as silent
)

// A link is a session with a neighbouring switch. It carries all jobs.
type link struct {
	id      wire.Nonce
	name    string
	epoch   wire.Epoch
	attempt uint32
	ours    bool // this switch asked for it
	hop     *hop.Hop
	feed    *route.Feed

	heard, pulseAt packet.Time
	unanswered     int
	echo           congestion.Echo
	standing       time.Duration // a queue that was there before the link, and so passes for distance
	transitAt      packet.Time   // when data from it last went on to another switch

	node        route.Node
	leads       bool            // it is on a shortest path to a home beyond the neighbour
	rivals      bool            // and another link is on one to the same home
	onward      []time.Duration // the neighbour's report of load, by node
	onwardUntil packet.Time
	reported    bool         // the last report to it was not empty
	share       wire.RankSet // of the result in hand
}

// A dial is a neighbour that this switch was told of, and keeps asking for a link while there is none.
type dial struct {
	addr       netip.AddrPort
	id         wire.Nonce
	damper     session.Damper
	askAt      packet.Time
	pause      time.Duration
	unanswered int
	attempt    uint32
	asking     bool // for a link, and not just for a sign of life
	warned     bool
}

func (l *link) alive(now packet.Time) { l.heard, l.unanswered = now, 0 }

func (s *Switch) pulseDue(l *link) packet.Time {
	switch {
	case l.unanswered > 0:
		return l.pulseAt
	case s.carriedAt > 0 && l.heard < s.carriedAt+busyFor:
		return l.heard + pulseAgain
	}
	return l.heard + pulseIdle
}

// tendLinks dials, pulses and floods where that is due.
func (s *Switch) tendLinks() {
	for i := len(s.links) - 1; i >= 0; i-- {
		switch l := s.links[i]; {
		case l.hop.Stalled():
			s.fail(l, "it does not acknowledge data")
		case s.now < s.pulseDue(l):
		case l.unanswered >= maxPulses:
			s.fail(l, "it does not answer")
		default:
			l.unanswered++
			l.pulseAt = s.now + pulseAgain
			s.tell(l.hop, &wire.Pulse{Ask: true, Stamp: uint64(s.now)})
		}
	}
	s.linksAt = packet.Never
	for _, l := range s.links {
		if m := l.feed.Next(s.now); m != nil {
			s.tell(l.hop, m)
		}
		s.linksAt = min(s.linksAt, s.pulseDue(l), l.feed.Deadline())
	}
	for _, d := range s.dials {
		if s.linkAt[d.addr] == nil && d.id != s.id && !s.draining {
			s.knock(d)
			s.linksAt = min(s.linksAt, d.askAt)
		}
	}
}

func (s *Switch) pulsed(l *link, m *wire.Pulse) {
	switch {
	case m.Leave:
		s.part(l)
	case m.Ask:
		s.tell(l.hop, &wire.Pulse{Reply: true, Stamp: m.Stamp})
		s.remind(l)
	case m.Reply:
		l.alive(s.now)
		l.echo.Observe(s.now, s.now-packet.Time(min(m.Stamp, uint64(s.now))), pulseIdle+pulseAgain)
		s.compareBases()
	default:
		s.learnLoads(l, m.Loads)
	}
}

func (s *Switch) knock(d *dial) {
	if s.now < d.askAt {
		return
	}
	if d.unanswered++; d.unanswered > maxDials {
		d.damper.Silent()
		d.asking = false
	}
	d.askAt, d.pause = s.now+d.pause, min(2*d.pause, lastDial)
	m := &wire.Peer{Name: s.Name}
	if d.asking {
		m.Attempt = d.attempt
	}
	s.client.AskShard(d.addr, s.shard, m)
}

// answered handles the answer to a knock.
func (s *Switch) answered(d *dial, message wire.Message) {
	if refusal, ok := message.(*wire.Refusal); ok && !d.warned {
		d.warned = true
		s.Log.Warn("a peer refuses a link", "peer", d.addr, "why", refusal.Reason)
	}
	m, ok := message.(*wire.Peered)
	if !ok {
		return
	}
	if d.unanswered = 0; d.id != m.Switch {
		d.id = m.Switch
		d.damper.Silent()
	}
	switch old := s.linkAt[d.addr]; {
	case d.id == s.id: // one list of peers may be given to every switch
	case d.asking && m.Attempt == d.attempt:
		if d.asking, d.warned = false, false; (old == nil || s.id < d.id) && len(s.links) < wire.MaxNeighbours {
			s.connect(packet.Path{Remote: d.addr}, &link{id: d.id, name: m.Name, epoch: m.Epoch, attempt: m.Attempt, ours: true})
		}
	case !d.asking && old == nil && d.damper.Answered(s.now):
		s.attempts++
		d.attempt = s.attempts
		d.asking, d.askAt, d.pause, s.linksAt = true, s.now, firstDial, s.now
	}
}

// accept answers a neighbour's knock. When two ask each other at once, the link of the lower id stands.
func (s *Switch) accept(r join.Request, m *wire.Peer) wire.Message {
	answer := &wire.Peered{Switch: s.id, Name: s.Name}
	l := s.linkAt[r.From.Remote]
	switch same := l != nil && l.id == r.Nonce; {
	case m.Attempt == 0 || r.Nonce == s.id || s.draining || same && l.ours && s.id < r.Nonce:
		return answer
	case l == nil && len(s.links) >= wire.MaxNeighbours:
		return &wire.Refusal{Reason: fmt.Sprintf("it already has %d links, which is its limit", wire.MaxNeighbours)}
	case !same || l.ours || l.attempt < m.Attempt:
		l = &link{id: r.Nonce, name: m.Name, epoch: wire.Epoch(s.Random.Uint64()), attempt: m.Attempt}
		s.connect(r.From, l)
	}
	answer.Attempt, answer.Epoch = l.attempt, l.epoch
	return answer
}

func (s *Switch) connect(path packet.Path, l *link) {
	if old := s.linkAt[path.Remote]; old != nil {
		s.disconnect(old)
	}
	l.hop = s.port.Open(hop.Config{
		Self: wire.Sender{Token: s.Key.Token(l.epoch), Switch: true, Shard: s.shard}, First: wire.Seq(l.epoch), Name: l.name, Path: path, Datagram: wire.MinDatagram,
	})
	if s.Encrypt {
		l.hop.Seal = seal.New(s.Key, seal.Link, l.ours, uint64(l.epoch), uint64(l.attempt), uint64(min(s.id, l.id)), uint64(max(s.id, l.id)))
	}
	l.feed, l.heard = s.records.Feed(), s.now
	s.locate(l)
	s.links, s.linkAt[path.Remote] = append(s.links, l), l
	s.linksAt = min(s.linksAt, s.now+placeDelay)
	s.publishLinks()
	s.Log.Info("link up", "peer", path.Remote, "name", l.name)
}

func (s *Switch) fail(l *link, why string) {
	s.stats.LinkFailures++
	s.Log.Warn("link down", "peer", l.hop.Path.Remote, "name", l.name, "why", why)
	if d := s.dialled[l.hop.Path.Remote]; d != nil {
		d.damper.Failed(s.now)
		d.askAt, d.pause = s.now, lastDial
	}
	s.disconnect(l)
}

// disconnect ends a link, and sends what it had not delivered by the routes that are left.
func (s *Switch) disconnect(l *link) {
	s.recall(l, true)
	l.hop.Close()
	l.feed.Close()
	delete(s.linkAt, l.hop.Path.Remote)
	s.links = slices.DeleteFunc(s.links, func(m *link) bool { return m == l })
	s.publishLinks()
	s.place()
	s.resend(false)
}
