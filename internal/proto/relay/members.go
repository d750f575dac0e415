package relay

import (
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

const memberLease = 2 * time.Second

// A member is a rank that is attached to this switch.
type member struct {
	hop        *hop.Hop
	attempt    uint32
	heard      packet.Time
	acceptedAt packet.Time // of its latest new data
}

// member returns the attached rank that sent a packet, renewing its lease, or counts a stranger.
func (s *Switch) member(from wire.Sender) (*job, *member) {
	j := s.jobs[from.Token]
	if j == nil || from.Switch || j.member(from.Rank) == nil {
		s.stats.Drops[packet.Stranger]++
		return nil, nil
	}
	m := j.members[from.Rank]
	m.heard = s.now
	return j, m
}

func (s *Switch) attach(r join.Request, a *wire.Attach) wire.Message {
	answer := &wire.Attached{Epoch: a.Epoch, Switch: s.id, Draining: s.draining, Further: s.further, Name: s.Name, Length: a.Length}
	if a.Attempt == 0 || s.draining {
		return answer
	}
	token := r.Key.Token(a.Epoch)
	if service := s.policy.Decide(r.Tenant, a.Job, a.Size, a.Level); s.drops(service.Level) {
		return &wire.Refusal{Reason: fmt.Sprintf("its policy does not carry level %d, and this job has that: %s", service.Level, service.Reason)}
	}
	if j := s.jobs[token]; j == nil || j.members == nil {
		if refusal := s.admit(r.Tenant, a.Size); refusal != nil {
			return refusal
		}
	}
	j := s.jobFor(token, a.Size, int(a.Datagram))
	switch {
	case j == nil && len(s.jobs) < maxJobs:
		return s.outOfMemory()
	case j == nil:
		return &wire.Refusal{Reason: fmt.Sprintf("it already serves %d jobs, which is its limit", maxJobs)}
	case j.size != a.Size || j.datagram != int(a.Datagram):
		return &wire.Refusal{Reason: "it knows this epoch with another size or datagram"}
	case j.member(a.Rank) == nil && !s.fitJob(j, j.attached+1):
		s.placeSoon() // which forgets the job, if this would have been its only rank
		return s.outOfMemory()
	case j.members == nil:
		j.Credential, j.name, j.members = r.Credential, a.Job, make([]*member, a.Size)
		j.asked = a.Level
		s.classify(j)
		s.Log.Info("job attached", "tenant", r.Tenant, "job", a.Job, "epoch", a.Epoch, "ranks", a.Size, "level", j.service.Level, "datagram", a.Datagram)
	}
	m := j.members[a.Rank]
	if m == nil || m.attempt < a.Attempt {
		m = s.seat(j, r.From, a)
	} else if m.attempt == a.Attempt {
		m.hop.AddRail(r.From)
	}
	answer.Attempt, answer.Session = m.attempt, m.hop.First
	return answer
}

// seat starts a session. Its numbers start at random, so the packets of earlier ones fall outside it.
func (s *Switch) seat(j *job, path packet.Path, a *wire.Attach) *member {
	if j.members[a.Rank] != nil {
		s.evict(j, a.Rank)
	}
	m := &member{attempt: a.Attempt, heard: s.now, hop: s.port.Open(hop.Config{
		Self: wire.Sender{Token: j.token, Switch: true, Shard: s.shard}, Size: a.Size, First: wire.Seq(s.Random.Uint32()),
		Name: a.Node, Path: path, Datagram: max(1, j.datagram), Senior: true, ToRank: true, Rank: a.Rank,
	})}
	if s.Encrypt {
		m.hop.Seal = seal.New(j.Key, seal.Uplink, false, uint64(a.Epoch), uint64(a.Rank), uint64(a.Attempt), uint64(s.id), uint64(m.hop.First))
	}
	j.members[a.Rank], j.changed = m, true
	j.attached++
	s.fitJob(j, j.attached) // attach has seen to the room
	s.stats.Ranks++
	s.visitors.add(a.Node)
	s.placeSoon()
	return m
}

func (s *Switch) evict(j *job, r wire.Rank) {
	j.members[r].hop.Close()
	j.members[r], j.changed = nil, true
	j.attached--
	s.fitJob(j, j.attached)
	s.stats.Ranks--
	s.placeSoon()
}

func (s *Switch) evictSilent() {
	for _, j := range s.sortedJobs() {
		for r, m := range j.members {
			if m != nil && (s.now-m.heard > memberLease || m.hop.Stalled()) {
				s.Log.Info("rank went silent", "job", j.name, "rank", r)
				s.evict(j, wire.Rank(r))
			}
		}
	}
}

func (s *Switch) sendRoster(j *job, m *member) {
	s.tell(m.hop, &wire.Roster{
		Draining: s.draining, Crowded: s.further > 0 && (j.crowded || s.Spread), Session: m.hop.First, Version: j.version, Ranks: j.roster, Service: j.service,
	})
}

func (s *Switch) polled(from packet.Path, sender wire.Sender, poll *wire.Poll) {
	switch j, m := s.member(sender); {
	case m != nil && m.hop.First == poll.Session && poll.Leave:
		s.evict(j, sender.Rank)
	case m != nil && m.hop.First == poll.Session:
		s.sendRoster(j, m)
	case !poll.Leave && !s.Encrypt: // with no session there is no key to say it with
		unknown := &wire.Roster{Unknown: true, Session: poll.Session}
		s.out.Control(from, wire.AppendControl(s.out.Tail(), wire.Sender{Token: sender.Token, Switch: true, Shard: s.shard}, unknown))
	}
}

// drainQuiet is how long a draining switch must have carried nothing for its neighbours to have routed round it.
const drainQuiet = 100 * time.Millisecond

// Drain tells all ranks to move off and all neighbours to route round, and takes no new ranks.
func (s *Switch) Drain(now packet.Time) {
	if s.now = now; s.draining {
		return
	}
	s.draining, s.carriedAt = true, now
	for _, j := range s.jobs {
		j.changed = true
	}
	s.publishLinks()
}

// Drained reports whether the Switch can stop without costing any job time.
func (s *Switch) Drained(now packet.Time) bool {
	return s.stats.Ranks == 0 && (len(s.links) == 0 || now-s.carriedAt >= drainQuiet && s.fragments.Held() == 0)
}
