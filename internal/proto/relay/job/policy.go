package job

import (
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/wire"
)

// Policy gives each job its service level, and the claim on memory that goes with that.
type Policy struct {
	// WeighSlots is told each job's claim on the slots.
	WeighSlots func(job wire.Token, weight int)

	rules *qos.Policy // nil serves all alike
}

// Drops reports whether a level has the lane that is not carried.
func (p *Policy) Drops(level uint8) bool {
	return p.rules != nil && p.rules.Lanes[level] == qos.DropLane
}

// Weigh gives a job the claim on slots and packets that its level has.
func (p *Policy) Weigh(j *Job) {
	j.Packets.Weight = int64(p.rules.Weight(j.Service.Level))
	p.WeighSlots(j.Token, int(j.Packets.Weight))
}

// Learn takes the level of a job that has no members here from its packets, which only switches mark.
func (p *Policy) Learn(j *Job, level uint8) {
	if !j.Local() && j.Service.Level != level {
		j.Service.Level = level
		p.Weigh(j)
	}
}

// classify decides the service of a job, as far as this switch is the one to.
func (p *Policy) classify(j *Job) {
	if j.Local() {
		j.Service = p.rules.Decide(j.Credential.Tenant, j.Name, j.Size, j.asked)
	}
	p.Weigh(j)
}
