package job

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

const (
	// MemberLease is how long a member may be silent.
	MemberLease = 2 * time.Second
	// A member that runs is heard at least every heardEvery. One that has stopped is silent for longer before its hop stalls.
	heardEvery = 600 * time.Millisecond
)

// A Member is a rank that is attached to this switch.
type Member struct {
	Hop        *hop.Hop
	AcceptedAt packet.Time // of its latest new data

	attempt uint32
	heard   packet.Time
	worth   wire.Worth
}

// Members keeps the sessions of the ranks that are attached here, and tells them how they are served.
type Members struct {
	Ranks   int                     // in all jobs
	Refused uint64                  // requests, for a limit
	NIC     func(netip.Addr) uint32 // for wire.Attached; may be nil
	Arrived func(*Job)              // if set, it is told of each job's first member

	self             *shard.Self
	table            *Table
	changed          func(now packet.Time)
	quota            quota
	visitors         visitors
	spread, draining bool
}

// NewMembers returns the Members of a Table's jobs. It calls changed when the jobs need placing. With spread
// they are asked to use all shards from the start.
func NewMembers(self *shard.Self, table *Table, limits Limits, spread bool, changed func(now packet.Time)) *Members {
	return &Members{self: self, table: table, changed: changed, quota: newQuota(limits), spread: spread}
}

// Limits are those in force.
func (s *Members) Limits() Limits { return s.quota.limits }

// Nodes lists the nodes whose ranks have attached, oldest first.
func (s *Members) Nodes() []string { return s.visitors.names }

// Heard returns the member that sent a packet and renews its lease, or counts a stranger.
func (s *Members) Heard(now packet.Time, from wire.Sender) (*Job, *Member) {
	j := s.table.Get(from.Token)
	if j == nil || from.Switch || j.Member(from.Rank) == nil {
		s.self.Drops[packet.Unknown]++
		return nil, nil
	}
	m := j.members[from.Rank]
	m.heard = now
	return j, m
}

// Attach answers a rank's ping or request for a session.
func (s *Members) Attach(now packet.Time, r join.Request, a *wire.Attach) wire.Message {
	answer := &wire.Attached{Epoch: a.Epoch, Switch: s.self.ID, Draining: s.draining, Further: s.self.Further, Name: s.self.Name, Length: a.Length}
	if a.Datagram == 0 && s.NIC != nil { // the epoch has yet to agree on its terms
		answer.NIC = s.NIC(r.From.Remote.Addr())
	}
	if a.Attempt == 0 || s.draining {
		return answer
	}
	j, refusal := s.admit(now, r, a)
	if refusal != nil {
		return refusal
	}
	if !j.Local() {
		j.Credential, j.Name, j.asked = r.Credential, a.Job, a.Level
		j.members, j.departures = make([]*Member, a.Size), map[wire.Rank]Departure{}
		if s.Arrived != nil {
			s.Arrived(j)
		}
		s.table.policy.classify(j)
		s.self.Log.Info("job attached", "tenant", r.Tenant, "job", a.Job, "epoch", a.Epoch, "ranks", a.Size, "level", j.Service.Level, "datagram", a.Datagram)
	}
	m := j.members[a.Rank]
	if m == nil || m.attempt < a.Attempt {
		m = s.start(now, j, r.From, a)
	} else if m.attempt == a.Attempt {
		m.Hop.AddRail(r.From)
	}
	answer.Attempt, answer.Session = m.attempt, m.Hop.First
	return answer
}

// admit returns a rank's job, with memory set aside for the rank, or why it cannot attach.
func (s *Members) admit(now packet.Time, r join.Request, a *wire.Attach) (*Job, *wire.Refusal) {
	t, token := s.table, r.Key.Token(a.Epoch)
	if service := t.policy.rules.Decide(r.Tenant, a.Job, a.Size, a.Level); t.policy.Drops(service.Level) {
		return nil, refuse("its policy does not carry level %d, and this job has that: %s", service.Level, service.Reason)
	}
	if j := t.Get(token); j == nil || !j.Local() {
		if refusal := s.quota.admit(now, t.jobs, r.Tenant, a.Size); refusal != nil {
			s.Refused++
			return nil, refusal
		}
	}
	switch j := t.Open(token, a.Size, int(a.Datagram)); {
	case j == nil && t.Len() >= MaxJobs:
		return nil, refuse("it already serves %d jobs, which is its limit", MaxJobs)
	case j == nil:
	case j.Size != a.Size || j.Datagram != int(a.Datagram):
		return nil, refuse("it knows this epoch with another size or datagram")
	case j.Member(a.Rank) != nil || t.fit(j, j.attached+1):
		return j, nil
	default:
		s.changed(now) // placing forgets the job, if this would have been its only rank
	}
	s.Refused++
	return nil, refuse("it has no memory for another rank (--memory); it will be asked again")
}

// start starts a session. Its numbers start at random, so the packets of earlier ones fall outside it.
func (s *Members) start(now packet.Time, j *Job, path packet.Path, a *wire.Attach) *Member {
	if j.members[a.Rank] != nil {
		s.evict(now, j, a.Rank)
	}
	m := &Member{attempt: a.Attempt, heard: now, Hop: s.self.Port.Open(hop.Config{
		Self: s.self.Sender(j.Token), Size: a.Size, First: wire.Seq(s.self.Random.Uint32()),
		Name: a.Node, Path: path, Datagram: max(1, j.Datagram), Downlink: true, ToRank: true, Rank: a.Rank,
	})}
	if s.self.Encrypt {
		m.Hop.Seal = seal.New(j.Credential.Key, seal.Uplink, false, uint64(a.Epoch), uint64(a.Rank), uint64(a.Attempt), uint64(s.self.ID), uint64(m.Hop.First))
	}
	m.worth = j.departures[a.Rank].worth
	delete(j.departures, a.Rank)
	j.members[a.Rank] = m
	s.visitors.add(a.Node)
	s.count(now, j, 1)
	return m
}

func (s *Members) evict(now packet.Time, j *Job, r wire.Rank) {
	m := j.members[r]
	j.departures[r] = Departure{Rank: r, Name: m.Hop.Name, HeardAt: m.heard, worth: wire.Worth{Moved: m.worth.Moved, Ring: m.worth.Ring}}
	m.Hop.Close()
	j.members[r] = nil
	s.count(now, j, -1)
}

// count follows a member's coming or going.
func (s *Members) count(now packet.Time, j *Job, more int) {
	j.attached += more
	s.Ranks += more
	s.table.fit(j, j.attached) // admit has seen to the room
	j.changed = true
	s.changed(now)
}

// EvictSilent ends the sessions of the members that have stopped sending, or acknowledging.
func (s *Members) EvictSilent(now packet.Time) {
	for _, j := range s.table.Sorted() {
		for r, m := range j.Members {
			if now-m.heard > MemberLease || m.Hop.Stalled() {
				s.dismiss(now, j, r)
				s.evict(now, j, r)
				d := j.departures[r]
				d.Silent = true
				j.departures[r] = d
			}
		}
	}
}

// dismiss says why a session ends: to the log, and to a rank that still polls, which would otherwise come back the same way.
func (s *Members) dismiss(now packet.Time, j *Job, r wire.Rank) {
	m := j.members[r]
	if now-m.heard > heardEvery {
		s.self.Log.Info("rank went silent", "job", j.Name, "rank", int(r))
		return
	}
	s.self.Log.Info("no data gets through to a rank", "job", j.Name, "rank", int(r))
	s.self.Tell(m.Hop, &wire.Roster{Unknown: true, Blocked: true, Session: m.Hop.First})
}

// expel ends the sessions of a job, whose ranks then go on without this switch.
func (s *Members) expel(now packet.Time, j *Job) {
	for r, m := range j.Members {
		s.self.Tell(m.Hop, &wire.Roster{Unknown: true, Session: m.Hop.First})
		s.evict(now, j, r)
	}
}

// Polled answers a Poll.
func (s *Members) Polled(now packet.Time, from packet.Path, sender wire.Sender, poll *wire.Poll) {
	switch j, m := s.Heard(now, sender); {
	case m != nil && m.Hop.First == poll.Session && poll.Leave:
		s.evict(now, j, sender.Rank)
	case m != nil && m.Hop.First == poll.Session:
		s.tell(j, m)
		if poll.Again {
			m.Hop.Doubt(now)
		}
	case !poll.Leave && !poll.Aside && !s.self.Encrypt: // with no session there is no key to say it with
		unknown := &wire.Roster{Unknown: true, Session: poll.Session}
		s.self.Out.Control(from, wire.AppendControl(s.self.Out.Tail(), s.self.Sender(sender.Token), unknown))
	}
}

// Announce gives a job's roster a new version, and sends it to the members.
func (s *Members) Announce(j *Job) {
	j.version++
	s.tellAll(j)
}

func (s *Members) tellAll(j *Job) {
	for _, m := range j.Members {
		s.tell(j, m)
	}
}

func (s *Members) tell(j *Job, m *Member) {
	s.self.Tell(m.Hop, &wire.Roster{
		Draining: s.draining, Crowded: s.self.Further > 0 && (j.crowded || s.spread),
		Session: m.Hop.First, Version: j.version, Ranks: j.Roster.Ranks, Service: j.Service,
	})
}

// Drain takes no new ranks. The others are told to move off when their jobs are next placed.
func (s *Members) Drain() {
	s.draining = true
	for _, j := range s.table.jobs {
		j.changed = true
	}
}

// Crowd asks the jobs that are sending to use all shards from now on.
func (s *Members) Crowd() {
	for _, j := range s.table.Sorted() {
		if !j.crowded && j.Carried && j.Local() && !s.spread {
			j.crowded = true
			s.self.Log.Info("job asked to use all shards", "job", j.Name, "shards", s.self.Further+1)
			s.tellAll(j)
		}
	}
}

// SetPolicy replaces the policy. Jobs go on unless it drops their level, and are told if their service changes.
func (s *Members) SetPolicy(now packet.Time, rules *qos.Policy) {
	policy := s.table.policy
	policy.rules = rules
	for _, j := range s.table.Sorted() {
		before := j.Service
		policy.classify(j)
		if policy.Drops(j.Service.Level) {
			s.expel(now, j)
		} else if j.Service != before {
			s.tellAll(j)
		}
	}
}

// SetTenants expels the jobs of tenants whose key is not among these.
func (s *Members) SetTenants(now packet.Time, tenants []join.Credential) {
	for _, j := range s.table.Sorted() {
		own := j.Credential
		same := func(c join.Credential) bool { return c.Tenant == own.Tenant && bytes.Equal(c.Key, own.Key) }
		if own.Tenant != "" && !slices.ContainsFunc(tenants, same) {
			s.self.Log.Warn("a job's key is no longer accepted", "tenant", own.Tenant, "job", j.Name)
			s.expel(now, j)
		}
	}
}
