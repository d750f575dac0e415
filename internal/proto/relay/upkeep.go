package relay

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
)

const tidyEvery = 250 * time.Millisecond

// upkeep times a switch's slow chores, and gives back the memory that it has stopped needing.
type upkeep struct {
	memory  *budget.Allowances
	pool    *packet.Pool
	links   *link.Set
	jobs    *job.Table
	collect func(done func()) // Config.Collect

	dueAt packet.Time
	busy  bool // the switch has had data, or lost a job, since the last trim
}

func (u *upkeep) deadline() packet.Time {
	if u.jobs.Len() > 0 || u.busy {
		return min(u.dueAt, u.memory.Deadline())
	}
	return u.memory.Deadline()
}

// trim ends a round of chores. It measures jobs, shrinks the hops' queues once their empty places add up, and
// drops an idle switch's spare packets.
func (u *upkeep) trim(now packet.Time) {
	u.dueAt = now + tidyEvery
	var hops []*hop.Hop
	for _, l := range u.links.All() {
		hops = append(hops, l.Hop)
	}
	for _, j := range u.jobs.Sorted() {
		j.Measure()
		for _, m := range j.Members {
			hops = append(hops, m.Hop)
		}
	}
	spare := 0
	for _, h := range hops {
		spare += h.Spare()
	}
	if int64(spare) > u.memory.Packets.Size()/16 {
		for _, h := range hops {
			h.Trim()
		}
	}
	if !u.busy || u.jobs.Len() == 0 {
		u.pool.Trim()
	}
	u.busy = false
}

// settle gives the budget back what has not been needed for a while.
func (u *upkeep) settle(now packet.Time) {
	repay := u.memory.Settle(now, u.pool.Booked())
	if repay == nil {
		return
	}
	u.pool.Trim()
	if u.collect == nil {
		repay()
	} else {
		u.collect(repay)
	}
}
