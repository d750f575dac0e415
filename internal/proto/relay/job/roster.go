package job

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// A Roster is the ranks of a job that this switch can reach, or in a very large job as many as a set can hold.
type Roster struct {
	Ranks    wire.RankSet
	Count    int
	Homes    []Home // they share the ranks out, nearest first
	Farthest int    // the distance of the last

	homeOf []int16 // by rank, an index of Homes plus one; 0 outside the roster
}

// A Home is a switch that some of a job's ranks are attached to.
type Home struct {
	ID          wire.Nonce
	Node        route.Node // holds only for the current graph
	Ranks       wire.RankSet
	Count       int
	Destination *nexthop.Destination // nil for this switch
}

// Home returns that of a rank, or nil.
func (r *Roster) Home(rank wire.Rank) *Home {
	if int(rank) >= len(r.homeOf) || r.homeOf[rank] == 0 {
		return nil
	}
	return &r.Homes[r.homeOf[rank]-1]
}

// Publish tells the fabric which of the job's ranks are attached here, if that has changed since it was placed.
func (j *Job) Publish(now packet.Time, fabric *route.Fabric) {
	if !j.changed {
		return
	}
	r := wire.Record{RecordKey: wire.RecordKey{Topic: wire.TopicRanks, ID: uint64(j.Token)}}
	for rank := range j.Members {
		if r.Ranks == nil {
			r.Ranks = &wire.Presence{Size: j.Size, Datagram: uint16(j.Datagram)}
		}
		only := wire.Only(rank)
		r.Ranks.Ranks.Add(&only) // one that does not fit is served directly
	}
	fabric.Publish(now, r)
}

// Place makes the roster from the records of the switches that have ranks of the job. It reports whether any
// rank has come, gone or moved. Rerouted says that the graph is new.
func (j *Job) Place(present []*wire.Record, routes *nexthop.Routes, rerouted bool) (moved bool) {
	before := j.Roster.Homes
	j.Roster.find(j.Size, present, routes)
	moved = j.changed || !slices.EqualFunc(before, j.Roster.Homes, func(a, b Home) bool { return a.ID == b.ID && a.Ranks == b.Ranks })
	j.changed = false
	if moved || rerouted {
		j.plans.reset()
	}
	return moved
}

// find gives each rank to the nearest switch that has it.
func (r *Roster) find(size int, present []*wire.Record, routes *nexthop.Routes) {
	fabric := routes.Fabric
	slices.SortStableFunc(present, func(a, b *wire.Record) int { return fabric.DistanceTo(a.Origin) - fabric.DistanceTo(b.Origin) })
	*r = Roster{homeOf: slices.Grow(r.homeOf[:0], size)[:size]}
	clear(r.homeOf)
	for _, record := range present {
		if ranks := r.homeless(record.Ranks.Ranks); ranks.Len() > 0 {
			node, _ := fabric.Graph.Find(record.Origin)
			r.Homes = append(r.Homes, Home{ID: record.Origin, Node: node, Ranks: ranks, Count: ranks.Len(), Destination: routes.To(node)})
			r.index(len(r.Homes) - 1)
		}
	}
	r.enrol()
	clear(r.homeOf)
	for i, h := range r.Homes {
		r.index(i)
		r.Farthest = fabric.DistanceTo(h.ID)
	}
}

func (r *Roster) index(home int) {
	for rank := range r.Homes[home].Ranks.All() {
		r.homeOf[rank] = int16(home + 1)
	}
}

// homeless returns those of some ranks that have no home yet, or none if they make no set.
func (r *Roster) homeless(ranks wire.RankSet) wire.RankSet {
	left := ranks
	for rank := range ranks.All() {
		if h := r.Home(rank); h != nil && left.Has(rank) && !left.Remove(&h.Ranks) {
			return wire.RankSet{}
		}
	}
	return left
}

// enrol makes the roster, and drops the homes that do not fit in it. It takes them in the order of their ranks:
// then neighbours join up into few runs, and all switches drop the same.
func (r *Roster) enrol() {
	tried := make([]bool, len(r.Homes))
	for _, i := range r.homeOf {
		if i > 0 && !tried[i-1] {
			tried[i-1] = true
			if !r.Ranks.Add(&r.Homes[i-1].Ranks) {
				r.Homes[i-1].Count = 0
			}
		}
	}
	r.Homes = slices.DeleteFunc(r.Homes, func(h Home) bool { return h.Count == 0 })
	r.Count = r.Ranks.Len()
}
