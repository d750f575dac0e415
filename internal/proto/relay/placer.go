package relay

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/forward"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/internal/proto/relay/report"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// placeDelay lets the changes that come together share one round of work and announcements.
const placeDelay = 2 * time.Millisecond

// A placer brings routes and rosters up to date with this switch's members and links, and the fabric's records.
type placer struct {
	fabric    *route.Fabric
	links     *link.Set
	routes    *nexthop.Routes
	monitor   *nexthop.Monitor
	jobs      *job.Table
	members   *job.Members
	policy    *job.Policy
	merger    *forward.Merger
	sender    *forward.Sender
	reporter  *report.Reporter
	upkeep    *upkeep
	chronicle *chronicle

	dueAt    packet.Time
	changes  uint64 // rises whenever a job or hop may have ended
	relinked bool   // what the switch says of its links has changed since it last placed
}

// soon follows every change of members, links or records.
func (p *placer) soon(now packet.Time) {
	p.dueAt = min(p.dueAt, now+placeDelay)
	p.changes++
}

func (p *placer) relink(now packet.Time) {
	p.relinked = true
	p.soon(now)
}

// LinkUp implements link.Watcher.
func (p *placer) LinkUp(now packet.Time, l *link.Link) {
	p.monitor.LinkUp(l)
	p.relink(now)
}

// LinkDown implements link.Watcher. What the link had not delivered goes by the routes that are left.
func (p *placer) LinkDown(now packet.Time, undelivered []*packet.Fragment) {
	p.relinked = true
	p.place(now)
	p.sender.Resend(now, undelivered, false)
}

func (p *placer) place(now packet.Time) {
	p.dueAt = packet.Never
	p.changes++
	for _, j := range p.jobs.Sorted() {
		j.Publish(now, p.fabric)
	}
	rerouted, broken := p.fabric.Reroute(now, p.links.Statement(), p.relinked)
	p.relinked = false
	if rerouted {
		p.routes.Reset()
	}
	present := p.present()
	for _, j := range p.jobs.Sorted() {
		j.Began = min(j.Began, now)
		// New routes alone flush nothing: they bring the same ranks, and to forget who has passed would make the rest wait.
		moved := j.Place(present[j], p.routes, rerouted)
		if moved || len(present[j]) == 0 {
			p.merger.Flush(now, j) // its sums were waiting for ranks that may no longer come here
		}
		if moved || broken { // after a link has broken, a new version makes the ranks ask soon for what it may have lost
			p.members.Announce(j)
		}
		if len(present[j]) == 0 {
			p.forget(now, j)
		} else if moved {
			p.policy.Weigh(j)
		}
	}
	p.links.Resize(p.jobs.Datagram())
	p.monitor.Placed()
}

// present opens every job that has ranks within reach, and returns the records that say where they are.
func (p *placer) present() map[*job.Job][]*wire.Record {
	present := map[*job.Job][]*wire.Record{}
	for _, r := range p.fabric.Records.Records(wire.TopicRanks) {
		if p.fabric.DistanceTo(r.Origin) >= route.Far {
			continue
		}
		if j := p.jobs.Open(wire.Token(r.ID), r.Ranks.Size, int(r.Ranks.Datagram)); j != nil && j.Size == r.Ranks.Size {
			present[j] = append(present[j], r)
		}
	}
	return present
}

func (p *placer) forget(now packet.Time, j *job.Job) {
	p.chronicle.gone(now, j)
	p.sender.Shed(j.Token)
	p.reporter.Forget(j)
	p.jobs.Forget(j)
	p.upkeep.busy = true // so that it runs once more, even if this was the last job
}
