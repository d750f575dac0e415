package route

import (
	"hash/fnv"
	"reflect"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Fabric is one switch's view of all others. A lone switch is a fabric of one.
type Fabric struct {
	Records *Store
	// Graph follows from the records as they stood at the last Reroute, and Self is this switch in it.
	Graph *Graph
	Self  Node

	id        wire.Nonce
	published func(now packet.Time)
	stated    map[wire.Nonce]*wire.Links // what Graph was built from
}

// NewFabric returns the view of a switch that has no links. It calls published when there may be records to flood.
func NewFabric(id wire.Nonce, published func(now packet.Time)) *Fabric {
	stated := map[wire.Nonce]*wire.Links{id: {}}
	return &Fabric{Records: NewStore(id), Graph: NewGraph(stated), id: id, published: published, stated: stated}
}

// Publish states a fact of this switch, or withdraws it.
func (f *Fabric) Publish(now packet.Time, r wire.Record) {
	f.Records.Publish(now, r)
	f.published(now)
}

// Reroute publishes this switch's links, and rebuilds the Graph if links have changed anywhere. It reports whether
// they have, and whether any was lost. Relinked says that one of its own has come or gone, even if it has the same neighbours.
func (f *Fabric) Reroute(now packet.Time, own *wire.Links, relinked bool) (rerouted, broken bool) {
	key := wire.RecordKey{Origin: f.id, Topic: wire.TopicLinks}
	if relinked && len(own.Neighbours) > 0 || f.Records.Get(key) != nil {
		f.Publish(now, wire.Record{RecordKey: key, Links: own})
	}
	stated := map[wire.Nonce]*wire.Links{}
	for _, r := range f.Records.Records(wire.TopicLinks) {
		stated[r.Origin] = r.Links
	}
	stated[f.id] = own
	if !relinked && reflect.DeepEqual(stated, f.stated) {
		return false, false
	}
	earlier := f.Graph
	f.stated, f.Graph = stated, NewGraph(stated)
	f.Self, _ = f.Graph.Find(f.id)
	return true, f.Graph.Lacks(earlier)
}

// DistanceTo is the number of links to a switch, or Far.
func (f *Fabric) DistanceTo(id wire.Nonce) int {
	if node, ok := f.Graph.Find(id); ok {
		return f.Graph.Distance(f.Self, node)
	}
	return Far
}

func nameKey(origin wire.Nonce, job string) wire.RecordKey {
	h := fnv.New64a()
	h.Write([]byte(job))
	return wire.RecordKey{Origin: origin, Topic: wire.TopicName, ID: h.Sum64()}
}

// PublishName tells the fabric who holds a job's name here, or with nil that nobody does.
func (f *Fabric) PublishName(now packet.Time, job string, owner *wire.Card) {
	r := wire.Record{RecordKey: nameKey(f.id, job)}
	if owner != nil {
		r.Name = &wire.Claim{Job: job, Owner: *owner}
	}
	f.Publish(now, r)
}

// OwnerElsewhere returns who holds a job's name at another switch within reach. Of several, the lowest nonce does.
func (f *Fabric) OwnerElsewhere(job string) (owner *wire.Card) {
	for node := range Node(f.Graph.Len()) {
		r := f.Records.Get(nameKey(f.Graph.ID(node), job))
		if r != nil && r.Name != nil && r.Name.Job == job && node != f.Self && f.Graph.Distance(node, f.Self) < Far &&
			(owner == nil || r.Name.Owner.Nonce < owner.Nonce) {
			owner = &r.Name.Owner
		}
	}
	return owner
}
