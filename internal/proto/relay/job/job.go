// Package job is what a switch knows of jobs: which there are (Table), the ranks that are attached here (Members),
// where the others are (Roster), whom a slot should wait for (Plan), and how each is served (Policy).
package job

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/wire"
)

// MaxJobs bounds the epochs in the whole fabric.
const MaxJobs = 4096

// The most heap that each thing takes, with what a status makes of it.
const (
	jobBytes       = 6 << 10
	rankBytes      = 64 // for each rank of a job, attached or not
	memberBytes    = 4 << 10
	sealBytes      = 2 << 10
	departureBytes = 256
)

// A Job is one epoch of a job, for as long as any switch within reach has a rank of it.
type Job struct {
	Token          wire.Token
	Size, Datagram int
	// Credential and Name are known only where it has had members.
	Credential join.Credential
	Name       string
	Service    wire.Service
	Roster     Roster
	Packets    budget.Holding
	// RoundTrip is the longest of the hops that its partials come by; see Measure.
	RoundTrip time.Duration
	// Carried says that its data has come here since the last round of reports.
	Carried bool
	// Blocks taken in, and sent on.
	Partials, Forwarded uint64
	// Began is when this switch learnt of it.
	Began packet.Time

	longest  int       // packet that it may have, before encryption
	asked    uint8     // the level that it would like
	members  []*Member // by rank, and nil where not attached; nil itself until the first is
	attached int       // of them
	changed  bool      // members have come or gone since it was placed
	crowded  bool      // it is asked to use all shards
	version  wire.Seq  // of the roster
	plans    plans
	claim    budget.Claim

	departures map[wire.Rank]Departure
	marks      [2]blocks // the older first
}

// Member returns a rank that is attached here, or nil.
func (j *Job) Member(r wire.Rank) *Member {
	if int(r) >= len(j.members) {
		return nil
	}
	return j.members[r]
}

// Members yields the ranks that are attached here, in order.
func (j *Job) Members(yield func(wire.Rank, *Member) bool) {
	for r, m := range j.members {
		if m != nil && !yield(wire.Rank(r), m) {
			return
		}
	}
}

// Attached is how many they are.
func (j *Job) Attached() int { return j.attached }

// Measure renews RoundTrip from the hops to its members, and from the links that lead to its other ranks.
func (j *Job) Measure() {
	j.RoundTrip = 0
	for _, m := range j.Members {
		j.RoundTrip = max(j.RoundTrip, m.Hop.Distance())
	}
	for i := range j.Roster.Homes {
		if d := j.Roster.Homes[i].Destination; d != nil {
			j.RoundTrip = max(j.RoundTrip, d.RoundTrip())
		}
	}
}

// Local reports whether the job has ever had a member here.
func (j *Job) Local() bool { return j.members != nil }

// Carries reports whether a packet names only the job's ranks, and its blocks, once wide, still fit the job's datagrams.
func (j *Job) Carries(d *wire.Data) bool {
	block := d.Signature.BlockLen(int(d.Width), false) * d.Signature.BlocksPerDatagram()
	return d.Within(j.Size) && wire.DataHeaderLen(j.Size)+block <= j.longest
}

// PathKey picks a packet's default path. Consecutive stripes have consecutive leaders, and so take turns.
// Each job starts its turn somewhere else, or jobs in step would all want the same link at once.
func (j *Job) PathKey(l *wire.Label) uint64 {
	return uint64(uint32(j.Token)) + uint64(l.Operation) + uint64(l.Leader)
}

// Table is the jobs of one shard.
type Table struct {
	memory  *budget.Allowances
	policy  *Policy
	encrypt bool
	jobs    map[wire.Token]*Job
	markAt  packet.Time
}

// NewTable returns a Table that knows no job.
func NewTable(memory *budget.Allowances, policy *Policy, encrypt bool) *Table {
	return &Table{memory: memory, policy: policy, encrypt: encrypt, jobs: map[wire.Token]*Job{}}
}

// Get returns a job, or nil.
func (t *Table) Get(token wire.Token) *Job { return t.jobs[token] }

// Len is the number of jobs.
func (t *Table) Len() int { return len(t.jobs) }

// Sorted lists the jobs in a fixed order, which keeps simulations repeatable.
func (t *Table) Sorted() []*Job {
	return slices.SortedFunc(maps.Values(t.jobs), func(a, b *Job) int { return cmp.Compare(a.Token, b.Token) })
}

// Holdings lists the packets of each job, in the same order.
func (t *Table) Holdings() (all []*budget.Holding) {
	for _, j := range t.Sorted() {
		all = append(all, &j.Packets)
	}
	return all
}

// Datagram is the longest of any job, and at least 1.
func (t *Table) Datagram() int {
	datagram := 1
	for _, j := range t.jobs {
		datagram = max(datagram, j.Datagram)
	}
	return datagram
}

// Open finds or starts a job. It returns nil if there are too many, or there is no memory for it.
func (t *Table) Open(token wire.Token, size, datagram int) *Job {
	if t.jobs[token] != nil || len(t.jobs) >= MaxJobs {
		return t.jobs[token]
	}
	j := &Job{Token: token, Size: size, Datagram: datagram, longest: datagram, Began: packet.Never}
	j.Packets = budget.Holding{Job: token, Weight: int64(t.policy.rules.Weight(0))}
	j.claim.Of, j.plans.claim.Of = &t.memory.Sessions, &t.memory.Caches
	if t.encrypt { // no neighbour could open a longer one, and its link would stall for all jobs
		j.longest = min(datagram, wire.MaxDatagram-wire.SealLen)
	}
	if t.fit(j, 0) {
		t.jobs[token] = j
	}
	return t.jobs[token]
}

// fit sets memory aside for a job with so many members, if there is enough.
func (t *Table) fit(j *Job, members int) bool {
	each := memberBytes
	if t.encrypt {
		each += sealBytes
	}
	return j.claim.Resize(jobBytes + rankBytes*j.Size + each*members + departureBytes*len(j.departures))
}

// Forget lets go of a job that has gone.
func (t *Table) Forget(j *Job) {
	j.claim.Resize(0)
	j.plans.reset()
	delete(t.jobs, j.Token)
}
