// Package link keeps a switch's sessions with its neighbours: it dials and accepts them, keeps them alive, and floods
// the fabric's records over them. What data goes on which is for package nexthop.
package link

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/internal/proto/session"
	"github.com/braid-collectives/braid/wire"
)

const (
	// A link that has acknowledged nothing for PulseIdle is pulsed, and then every PulseAgain until it answers.
	PulseIdle  = 500 * time.Millisecond
	PulseAgain = 25 * time.Millisecond
	// BusyFor is how long after any link has carried data the first pulse too comes after PulseAgain.
	BusyFor = 250 * time.Millisecond

	// unknownDistance stands for the round trip of a link until that is measured.
	unknownDistance = 200 * time.Millisecond

	floodDelay = 200 * time.Microsecond // gathers records into fewer packets
	firstFlood = 2 * time.Millisecond   // gives the switch time to publish a new link
)

// A Link is a session with a neighbouring switch. It carries all jobs.
type Link struct {
	ID   wire.Nonce
	Name string
	Hop  *hop.Hop
	// Index is below maxlen.Neighbours and unique among the links that are up, so that other parts can keep
	// their state of each link in an array.
	Index int

	epoch     wire.Epoch
	attempt   uint32
	ours      bool // this switch asked for it
	feed      *route.Feed
	keepalive session.Keepalive
	asked     bool // by a Pulse, and not heard since
}

// Heard notes a sign of life.
func (l *Link) Heard(now packet.Time) {
	l.keepalive.Heard(now)
	l.asked = false
}

// Recall takes back what waits on the link, and with unacknowledged what is in flight too. The caller must release it.
func (l *Link) Recall(unacknowledged bool) (recalled []*packet.Fragment) {
	l.Hop.Recall(unacknowledged, func(f *packet.Fragment) { recalled = append(recalled, f.Hold()) })
	return recalled
}

// A Watcher is told when a link has come or gone. It must release what was undelivered.
type Watcher interface {
	LinkUp(now packet.Time, l *Link)
	LinkDown(now packet.Time, undelivered []*packet.Fragment)
}

// Set is the links of one shard.
type Set struct {
	Failures uint64

	self     *shard.Self
	key      wire.Key
	records  *route.Store
	watcher  Watcher
	draining bool

	client   *join.Client
	attempts uint32 // over all dials: so no answer fits two, and no two links get one key
	dials    []*dial
	down     []Down

	links            []*Link // oldest first
	byAddr           map[netip.AddrPort]*Link
	byTag            map[tagged]*Link
	lastTag          tagged // the latest that was looked up, which spares the rest of a run the map
	lastTagged       *Link
	dueAt, carriedAt packet.Time
}

// NewSet returns a Set that has no peers.
func NewSet(self *shard.Self, key wire.Key, records *route.Store, watcher Watcher) *Set {
	client := join.NewClient(key, self.ID, self.Out, self.Drops)
	client.Encrypts = self.Encrypt
	return &Set{self: self, key: key, records: records, watcher: watcher, client: client, byAddr: map[netip.AddrPort]*Link{}, dueAt: packet.Never}
}

// All lists the links that are up, until one comes or goes.
func (s *Set) All() []*Link { return s.links }

// At returns the link to an address, or nil.
func (s *Set) At(addr netip.AddrPort) *Link { return s.byAddr[addr] }

// Origin returns the address of the link that a packet from any port of a switch belongs to, by the switch's tag.
// If no link fits, or several do, that is the address that it came from.
func (s *Set) Origin(from netip.AddrPort, tag wire.Rank) netip.AddrPort {
	if key := (tagged{from.Addr(), tag}); key != s.lastTag {
		s.lastTag, s.lastTagged = key, s.byTag[key]
	}
	if s.lastTagged == nil {
		return from
	}
	return s.lastTagged.Hop.Path.Remote
}

type tagged struct {
	addr netip.Addr
	tag  wire.Rank
}

// index follows a change of the links. A tag that several have at one IP address leads to none.
func (s *Set) index() {
	s.byTag, s.lastTag, s.lastTagged = map[tagged]*Link{}, tagged{}, nil
	for _, l := range s.links {
		key := tagged{l.Hop.Path.Remote.Addr(), l.ID.Tag()}
		if _, taken := s.byTag[key]; taken {
			l = nil
		}
		s.byTag[key] = l
	}
}

// Statement is what the switch tells the fabric of its links.
func (s *Set) Statement() *wire.Links {
	links := &wire.Links{Draining: s.draining}
	for _, l := range s.links {
		links.Neighbours = append(links.Neighbours, l.ID)
	}
	slices.Sort(links.Neighbours)
	links.Neighbours = slices.Compact(links.Neighbours)
	return links
}

// Drain makes no more links.
func (s *Set) Drain(now packet.Time) {
	s.draining = true
	s.carriedAt = now // neighbours get time to hear of it
}

// Carried notes that data has been given to a link.
func (s *Set) Carried(now packet.Time) {
	if now-s.carriedAt >= BusyFor {
		s.Wake(now + PulseAgain)
	}
	s.carriedAt = now
}

// Target is the longest queue target of the links that know theirs.
func (s *Set) Target() (longest time.Duration) {
	for _, l := range s.links {
		if target, known := l.Hop.Target(); known {
			longest = max(longest, target)
		}
	}
	return cmp.Or(longest, congestion.MaxTarget)
}

// Idle is how long no link has been given data.
func (s *Set) Idle(now packet.Time) time.Duration { return now - s.carriedAt }

// Resize gives each link the longest datagram of any job. A hop measures its runs by that, so it is never
// less than what the link still holds of jobs that have gone.
func (s *Set) Resize(datagram int) {
	for _, l := range s.links {
		if datagram < l.Hop.Datagram {
			l.Hop.Datagram = max(datagram, l.Hop.Longest())
		} else {
			l.Hop.Datagram = datagram
		}
	}
}

// Wake brings the Deadline forward.
func (s *Set) Wake(at packet.Time) { s.dueAt = min(s.dueAt, at) }

// Deadline is when Expire is next wanted.
func (s *Set) Deadline() packet.Time { return s.dueAt }

// Expire pulses, floods and dials where that is due, and ends the links that have failed.
func (s *Set) Expire(now packet.Time) {
	if now < s.dueAt {
		return
	}
	for _, l := range slices.Backward(s.links) {
		l.keepalive.Distance = cmp.Or(l.Hop.Distance(), unknownDistance)
		if pulse, err := l.keepalive.Expire(now, s.patience(l), l.Hop.Stalled()); err != nil {
			s.fail(now, l, err)
		} else if pulse {
			s.pulse(now, l)
		}
	}
	s.dueAt = packet.Never
	for _, l := range s.links {
		if m := l.feed.Next(now); m != nil {
			s.self.Tell(l.Hop, m)
		}
		s.Wake(min(l.keepalive.Deadline(s.patience(l)), l.feed.Deadline()))
	}
	s.redial(now)
}

func (s *Set) pulse(now packet.Time, l *Link) {
	s.self.Tell(l.Hop, &wire.Pulse{Ask: true, Again: l.asked, Stamp: uint64(now)})
	if l.asked {
		l.Hop.Doubt(now)
	}
	l.asked = true
}

// patience is how long a link may be quiet before it is pulsed.
func (s *Set) patience(l *Link) time.Duration {
	if s.carriedAt > 0 && l.keepalive.HeardAt() < s.carriedAt+BusyFor {
		return PulseAgain
	}
	return PulseIdle
}

// Pulsed takes in what a Pulse says of the link's life.
func (s *Set) Pulsed(now packet.Time, l *Link, m *wire.Pulse) {
	switch {
	case m.Leave:
		s.close(now, l)
	case m.Ask:
		s.self.Tell(l.Hop, &wire.Pulse{Reply: true, Stamp: m.Stamp})
		l.Hop.TellPunctuality(now)
		if m.Again {
			l.Hop.Doubt(now)
		}
	case m.Reply:
		l.Hop.Expect(now - packet.Time(min(m.Stamp, uint64(now))))
		l.Heard(now)
	}
}

// Flooded takes in a neighbour's records, and reports whether any fact has changed.
func (s *Set) Flooded(now packet.Time, l *Link, m *wire.Flood) (changed bool) {
	answer, changed := l.feed.Receive(now, m)
	if answer != nil {
		s.self.Tell(l.Hop, answer)
	}
	s.Wake(now + floodDelay)
	return changed
}

func (s *Set) connect(now packet.Time, path packet.Path, l *Link) {
	if old := s.byAddr[path.Remote]; old != nil {
		s.disconnect(now, old)
	}
	l.Hop = s.self.Port.Open(hop.Config{
		Self: s.self.Sender(s.key.Token(l.epoch)), First: wire.Seq(l.epoch), Name: l.Name, Path: path, Datagram: wire.MinDatagram,
	})
	id := s.self.ID
	if s.self.Encrypt {
		l.Hop.Seal = seal.New(s.key, seal.Link, l.ours, uint64(l.epoch), uint64(l.attempt), uint64(min(id, l.ID)), uint64(max(id, l.ID)))
	}
	for slices.ContainsFunc(s.links, func(other *Link) bool { return other.Index == l.Index }) {
		l.Index++
	}
	l.feed = s.records.Feed()
	l.keepalive.Retry = PulseAgain
	l.Heard(now + firstFlood - PulseIdle) // the first pulse goes with the records, and measures the link
	s.links, s.byAddr[path.Remote] = append(s.links, l), l
	s.index()
	s.welcome(l)
	s.Wake(now + firstFlood)
	s.self.Log.Info("link up", "peer", path.Remote, "name", l.Name)
	s.watcher.LinkUp(now, l)
}

func (s *Set) fail(now packet.Time, l *Link, why error) {
	s.Failures++
	s.miss(now, l, why)
	s.self.Log.Warn("link down", "peer", l.Hop.Path.Remote, "name", l.Name, "why", why)
	if d := s.dialTo(l.Hop.Path.Remote); d != nil {
		d.dialer.Failed(now)
		d.dialer.Rest(now)
	}
	s.disconnect(now, l)
}

// close ends a link that has not failed. If this end still wants it, it asks anew.
func (s *Set) close(now packet.Time, l *Link) {
	s.self.Log.Info("link closed", "peer", l.Hop.Path.Remote, "name", l.Name)
	s.Wake(now)
	s.disconnect(now, l)
}

func (s *Set) disconnect(now packet.Time, l *Link) {
	undelivered := l.Recall(true)
	l.Hop.Close()
	l.feed.Close()
	delete(s.byAddr, l.Hop.Path.Remote)
	s.links = slices.DeleteFunc(s.links, func(other *Link) bool { return other == l })
	s.index()
	s.watcher.LinkDown(now, undelivered)
}
