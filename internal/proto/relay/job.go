package relay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

const (
	maxJobs = 4096 // epochs, strictly, in the whole fabric
	// placeDelay lets the changes that come together share one round of work and announcements.
	placeDelay = 2 * time.Millisecond
)

// A job is one epoch of a job, for as long as any switch within reach has a rank of it.
type job struct {
	join.Credential        // known only where it has had members
	name            string // likewise
	asked           uint8  // the level that it would like
	service         wire.Service
	token           wire.Token
	size            int
	datagram        int
	longest         int       // packet that it may have, before encryption
	members         []*member // by rank, and nil where not attached; nil itself until the first is
	attached        int       // of them
	changed         bool      // members have come or gone since it was placed
	crowded         bool      // it is asked to use all shards
	partials        uint64    // blocks taken in
	forwarded       uint64    // and sent on

	// The roster is the ranks that this switch can reach, or in a very large job as many as a set can hold.
	roster   wire.RankSet
	served   int // its length
	version  wire.Seq
	homes    []home  // they share the roster out; this switch is the first, if it is one
	homeOf   []int16 // by rank, an index of homes plus one; 0 outside the roster
	farthest int     // the distance of the last
	plans    *[cachedPlans]plan
	lastPlan plan // stands in for them while memory is short

	weight                               int64 // of its claim on memory that is short
	packets                              holding
	sessionClaim, planClaim, reportClaim int64

	chart
}

// A home is a switch that some of a job's ranks are attached to.
type home struct {
	id    wire.Nonce
	node  route.Node // holds only for the current graph
	ranks wire.RankSet
	count int
	way   *destination // nil for this switch
}

func (j *job) member(r wire.Rank) *member {
	if int(r) >= len(j.members) {
		return nil
	}
	return j.members[r]
}

func (j *job) home(r wire.Rank) *home {
	if int(r) >= len(j.homeOf) || j.homeOf[r] == 0 {
		return nil
	}
	return &j.homes[j.homeOf[r]-1]
}

// carries reports whether the packet's blocks, once wide, still fit the job's datagrams.
func (j *job) carries(d *wire.Data) bool {
	block := int(d.Width) * d.Signature.Type.Size() * d.Signature.BlocksPerDatagram()
	return wire.DataHeaderLen(j.size)+block <= j.longest
}

// jobFor finds or begins a job. It returns nil if there are too many, or there is no memory for it.
func (s *Switch) jobFor(token wire.Token, size, datagram int) *job {
	if s.jobs[token] == nil && len(s.jobs) < maxJobs {
		j := &job{token: token, size: size, datagram: datagram, longest: datagram, weight: int64(s.policy.Weight(0))}
		if s.Encrypt { // no neighbour could open a longer one, and its link would stall for all jobs
			j.longest = min(datagram, wire.MaxDatagram-wire.SealLen)
		}
		if s.fitJob(j, 0) {
			s.jobs[token] = j
		}
	}
	return s.jobs[token]
}

// sortedJobs lists the jobs in a fixed order, which keeps simulations repeatable.
func (s *Switch) sortedJobs() []*job {
	return slices.SortedFunc(maps.Values(s.jobs), func(a, b *job) int { return cmp.Compare(a.token, b.token) })
}

// placeSoon follows every change of members, links or records.
func (s *Switch) placeSoon() { s.placeAt, s.source = min(s.placeAt, s.now+placeDelay), source{} }

// place brings routes and rosters up to date with this switch's members and links, and the fabric's records.
func (s *Switch) place() {
	s.placeAt, s.source = packet.Never, source{}
	for _, j := range s.sortedJobs() {
		if j.changed {
			s.publishRanks(j)
		}
	}
	rerouted, broken := s.reroute()
	present := map[*job][]*wire.Record{}
	for _, r := range s.records.Records(wire.TopicRanks) {
		if p := r.Ranks; s.distanceTo(r.Origin) < route.Far {
			if j := s.jobFor(wire.Token(r.ID), p.Size, int(p.Datagram)); j != nil && j.size == p.Size {
				present[j] = append(present[j], r)
			}
		}
	}
	for _, j := range s.sortedJobs() {
		s.placeJob(j, present[j], rerouted, broken)
	}
	s.fitLinks()
}

func (s *Switch) placeJob(j *job, present []*wire.Record, rerouted, broken bool) {
	before := j.homes
	s.findHomes(j, present)
	moved := !slices.EqualFunc(before, j.homes, func(a, b home) bool { return a.id == b.id && a.ranks == b.ranks })
	if moved || rerouted || j.changed {
		j.plans, j.lastPlan = nil, plan{}
		s.caches.resize(&j.planClaim, 0)
	}
	// New routes bring the same ranks. To forget who has passed would make the rest wait for them.
	if moved || j.changed {
		s.slots.Flush(j.token) // they were waiting for ranks that may no longer come this way
		if len(present) > 0 {
			s.weigh(j)
		}
	}
	// After a link has broken, a new version makes the ranks ask soon for what it may have lost.
	if moved || broken || j.changed {
		j.version++
		for _, m := range j.members {
			if m != nil {
				s.sendRoster(j, m)
			}
		}
	}
	if j.changed = false; len(present) == 0 {
		s.slots.Flush(j.token)
		s.forget(j)
		s.busy = true // so that it tidies once more, even if this was the last job
		if j.members != nil {
			s.Log.Info("job gone", "job", j.name)
		}
	}
}

// findHomes gives each rank to the nearest switch that has it.
func (s *Switch) findHomes(j *job, present []*wire.Record) {
	slices.SortStableFunc(present, func(a, b *wire.Record) int { return s.distanceTo(a.Origin) - s.distanceTo(b.Origin) })
	j.homes, j.farthest = nil, 0
	j.homeOf = slices.Grow(j.homeOf[:0], j.size)[:j.size]
	clear(j.homeOf)
	for _, r := range present {
		if ranks := j.homeless(r.Ranks.Ranks); ranks.Len() > 0 {
			node, _ := s.graph.Find(r.Origin)
			j.homes = append(j.homes, home{id: r.Origin, node: node, ranks: ranks, count: ranks.Len(), way: s.destination(node)})
			j.index(len(j.homes) - 1)
		}
	}
	j.enrol()
	clear(j.homeOf)
	for i, h := range j.homes {
		j.index(i)
		j.farthest = s.distanceTo(h.id)
	}
}

func (j *job) index(home int) {
	for rank := range j.homes[home].ranks.All() {
		j.homeOf[rank] = int16(home + 1)
	}
}

// homeless returns those of some ranks that have no home yet, or none if they make no set.
func (j *job) homeless(ranks wire.RankSet) wire.RankSet {
	left := ranks
	for rank := range ranks.All() {
		if h := j.home(rank); h != nil && left.Has(rank) && !left.Remove(&h.ranks) {
			return wire.RankSet{}
		}
	}
	return left
}

// enrol makes the roster, and drops the homes that do not fit in it. It takes them in the order of their ranks:
// then neighbours join up into few runs, and all switches drop the same.
func (j *job) enrol() {
	j.roster = wire.RankSet{}
	tried := make([]bool, len(j.homes))
	for _, i := range j.homeOf {
		if i > 0 && !tried[i-1] {
			if tried[i-1] = true; !j.roster.Add(&j.homes[i-1].ranks) {
				j.homes[i-1].count = 0
			}
		}
	}
	j.homes = slices.DeleteFunc(j.homes, func(h home) bool { return h.count == 0 })
	j.served = j.roster.Len()
}
