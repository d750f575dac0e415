package relay

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
)

// SetPolicy replaces the policy, which may be nil. Jobs go on, and are told if their service changes.
func (s *Switch) SetPolicy(now packet.Time, policy *qos.Policy) {
	s.now, s.policy = now, policy
	s.port.Govern(policy)
	for _, j := range s.sortedJobs() {
		s.weigh(j)
		if before := j.service; j.members != nil {
			s.classify(j)
			if s.drops(j.service.Level) {
				s.expel(j)
			}
			for _, m := range j.members {
				if m != nil && j.service != before {
					s.sendRoster(j, m)
				}
			}
		}
	}
}

// classify decides the service of a job that has members here.
func (s *Switch) classify(j *job) {
	j.service = s.policy.Decide(j.Tenant, j.name, j.size, j.asked)
	s.weigh(j)
}

// weigh gives a job the claim on slots and packets that its level has.
func (s *Switch) weigh(j *job) {
	j.weight = int64(s.policy.Weight(j.service.Level))
	s.slots.SetWeight(j.token, int(j.weight))
}

// learnLevel takes the level of a job that has no members here from its packets, which only switches mark.
func (s *Switch) learnLevel(j *job, level uint8) {
	if j.members == nil && j.service.Level != level {
		j.service.Level = level
		s.weigh(j)
	}
}

// drops reports whether the policy maps a level to the lane that is not carried.
func (s *Switch) drops(level uint8) bool {
	return s.policy != nil && s.policy.Lanes[level] == qos.DropLane
}
