package relay

import (
	"hash/fnv"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// fabric is a Switch's part among other switches. A lone Switch is a fabric of one.
type fabric struct {
	client   *join.Client
	attempts uint32 // at links, over all dials: so no answer fits two, and no two links get one key
	dials    []*dial
	dialled  map[netip.AddrPort]*dial
	links    []*link // that are up
	linkAt   map[netip.AddrPort]*link
	linksAt  packet.Time // when they next need tending

	records      *route.Store
	stated       map[wire.Nonce]*wire.Links // what graph was built from
	relinked     bool                       // links has changed since
	graph        *route.Graph
	node         route.Node     // this switch
	destinations []*destination // by node; only homes have one

	threshold         time.Duration // the difference in load that matters
	flush             congestion.FlushTimer
	loadAt, carriedAt packet.Time
	allotted          []*link
	recalled          []*packet.Fragment
}

func (s *Switch) openFabric() {
	s.fabric = fabric{
		client: join.NewClient(s.Key, s.id, s.out, &s.stats.Drops), dialled: map[netip.AddrPort]*dial{},
		linkAt: map[netip.AddrPort]*link{}, records: route.NewStore(s.id), graph: route.NewGraph(nil),
		threshold: s.port.QueueTarget(), flush: congestion.NewFlushTimer(s.port.QueueTarget()), loadAt: packet.Never, linksAt: packet.Never,
	}
	s.records.Fits = s.fitRecords
	s.dial(s.Peers)
	s.directory.Changed, s.directory.Elsewhere = s.publishName, s.ownerElsewhere
	s.reroute()
}

func (s *Switch) publish(r wire.Record) {
	s.records.Publish(s.now, r)
	s.linksAt = min(s.linksAt, s.now)
}

func (s *Switch) ownLinks() *wire.Links {
	links := &wire.Links{Draining: s.draining}
	for _, l := range s.links {
		links.Neighbours = append(links.Neighbours, l.id)
	}
	slices.Sort(links.Neighbours)
	links.Neighbours = slices.Compact(links.Neighbours)
	return links
}

// publishLinks has the links published by the next placing.
func (s *Switch) publishLinks() {
	s.relinked = true
	s.placeSoon()
}

func (s *Switch) publishRanks(j *job) {
	r := wire.Record{RecordKey: wire.RecordKey{Topic: wire.TopicRanks, ID: uint64(j.token)}}
	for rank, m := range j.members {
		if m == nil {
			continue
		}
		if r.Ranks == nil {
			r.Ranks = &wire.Presence{Size: j.size, Datagram: uint16(j.datagram)}
		}
		only := wire.Only(wire.Rank(rank))
		r.Ranks.Ranks.Add(&only) // one that does not fit is served directly
	}
	s.publish(r)
}

func nameKey(origin wire.Nonce, job string) wire.RecordKey {
	h := fnv.New64a()
	h.Write([]byte(job))
	return wire.RecordKey{Origin: origin, Topic: wire.TopicName, ID: h.Sum64()}
}

func (s *Switch) publishName(_ packet.Time, job string, owner *wire.Card) {
	r := wire.Record{RecordKey: nameKey(s.id, job)}
	if owner != nil {
		r.Name = &wire.Claim{Job: job, Owner: *owner}
	}
	s.publish(r)
}

func (s *Switch) ownerElsewhere(job string) (owner *wire.Card) {
	for node := range route.Node(s.graph.Len()) {
		r := s.records.Get(nameKey(s.graph.ID(node), job))
		if r != nil && r.Name != nil && r.Name.Job == job && node != s.node && s.graph.Distance(node, s.node) < route.Far &&
			(owner == nil || r.Name.Owner.Nonce < owner.Nonce) {
			owner = &r.Name.Owner
		}
	}
	return owner
}

func (s *Switch) flooded(l *link, m *wire.Flood) {
	answer, changed := l.feed.Receive(s.now, m)
	if answer != nil {
		s.tell(l.hop, answer)
	}
	if changed {
		s.placeSoon()
	}
	s.linksAt = min(s.linksAt, s.now+floodDelay)
}

func (s *Switch) distanceTo(id wire.Nonce) int {
	if node, ok := s.graph.Find(id); ok {
		return s.graph.Distance(s.node, node)
	}
	return route.Far
}

// reroute rebuilds the graph if links have changed anywhere. It reports whether they have, and whether any was lost.
func (s *Switch) reroute() (rerouted, broken bool) {
	own := s.ownLinks()
	if s.relinked && len(s.links) > 0 || s.records.Get(wire.RecordKey{Origin: s.id, Topic: wire.TopicLinks}) != nil {
		s.publish(wire.Record{RecordKey: wire.RecordKey{Topic: wire.TopicLinks}, Links: own})
	}
	stated := map[wire.Nonce]*wire.Links{}
	for _, r := range s.records.Records(wire.TopicLinks) {
		stated[r.Origin] = r.Links
	}
	stated[s.id] = own
	if !s.relinked && maps.EqualFunc(stated, s.stated, func(a, b *wire.Links) bool { return reflect.DeepEqual(a, b) }) {
		return false, false
	}
	earlier := s.graph
	s.stated, s.relinked, s.graph = stated, false, route.NewGraph(stated)
	s.node, _ = s.graph.Find(s.id)
	s.destinations = make([]*destination, s.graph.Len())
	for _, l := range s.links {
		s.locate(l)
	}
	return true, s.graph.Lacks(earlier)
}

// locate finds a link's place in the graph. It has none until the neighbour has stated the link too.
func (s *Switch) locate(l *link) {
	l.onward, l.onwardUntil, l.node = make([]time.Duration, s.graph.Len()), 0, -1
	if node, ok := s.graph.Find(l.id); ok {
		l.node = node
	}
}

// sizeLinks gives each link the longest datagram of any job. A hop measures its runs by that, so it is never
// less than what the link still holds of jobs that have gone.
func (s *Switch) sizeLinks() {
	datagram := 1
	for _, j := range s.jobs {
		datagram = max(datagram, j.datagram)
	}
	for _, l := range s.links {
		if datagram < l.hop.Datagram {
			l.hop.Datagram = max(datagram, l.hop.Longest())
		} else {
			l.hop.Datagram = datagram
		}
	}
}

// fitLinks tells each link what the jobs' places mean for it.
func (s *Switch) fitLinks() {
	s.sizeLinks()
	for _, l := range s.links {
		l.leads, l.rivals = false, false
	}
	for _, d := range s.destinations {
		for i := 0; d != nil && i < len(d.egresses) && d.egresses[i].hops == d.distance; i++ {
			l := d.egresses[i].link
			l.leads = l.leads || d.distance > 1
			l.rivals = l.rivals || len(d.egresses) > 1 && d.egresses[1].hops == d.distance
		}
	}
}
