package relay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// maxListed bounds the attached ranks in one Status.
const maxListed = 1024

// Status is a switch and what it knows of its fabric, at one moment. Counters run from the start of the
// switch, job or hop that they are of. Names are users' text.
type Status struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	Uptime   time.Duration `json:"uptime_ns"`
	Draining bool          `json:"draining"`
	Ranks    int           `json:"ranks"` // attached here
	Counters Counters      `json:"counters"`
	Slots    SlotStatus    `json:"slots"`
	Shards   []ShardStatus `json:"shards"`
	// Links lead to neighbours, and Unlinked has the addresses of the peers that it is still asking for one.
	Links    []LinkStatus   `json:"links"`
	Unlinked []string       `json:"unlinked"`
	Fabric   []SwitchStatus `json:"fabric"` // nearest first, and so this switch
	Jobs     []JobStatus    `json:"jobs"`   // largest first
}

// Counters are those of the whole switch.
type Counters struct {
	Partials     uint64            `json:"partials"`  // blocks taken in
	Forwarded    uint64            `json:"forwarded"` // blocks sent on
	Merged       uint64            `json:"merged"`
	Declined     uint64            `json:"declined"`
	Expired      uint64            `json:"expired"`
	Evicted      uint64            `json:"evicted"`
	Results      uint64            `json:"results"`
	Sent         uint64            `json:"sent"`
	Resent       uint64            `json:"resent"`
	Shared       uint64            `json:"shared"` // of those sent, the ones whose bytes went to several ranks
	Cloned       uint64            `json:"cloned"` // runs of them that the kernel copied
	Handed       uint64            `json:"handed"` // datagrams that came to the wrong shard
	Diverted     uint64            `json:"diverted"`
	Detoured     uint64            `json:"detoured"`
	LinkFailures uint64            `json:"link_failures"`
	Refused      uint64            `json:"refused"`
	Dropped      map[string]uint64 `json:"dropped"` // by cause, every cause
}

// ShardStatus is one shard's part of the Counters.
type ShardStatus struct {
	Partials uint64 `json:"partials"`
	Results  uint64 `json:"results"`
}

// SlotStatus is the use of the memory for slots.
type SlotStatus struct {
	Blocks int   `json:"blocks"` // being merged now
	Bytes  int64 `json:"bytes"`
	Peak   int64 `json:"peak_bytes"`
	Limit  int64 `json:"limit_bytes"`
}

// HopStatus is this switch's end of a hop. Bytes are those of data packets, as UDP payload.
type HopStatus struct {
	Name     string        `json:"name"`
	Address  string        `json:"address"`
	Sent     uint64        `json:"sent_bytes"`
	Received uint64        `json:"received_bytes"`
	Resent   uint64        `json:"resent"`
	Waiting  int           `json:"waiting"`
	Base     time.Duration `json:"base_ns"`  // the shortest recent round trip
	Queue    time.Duration `json:"queue_ns"` // the load, as the choice of path sees it
}

// LinkStatus is a hop to a switch.
type LinkStatus struct {
	ID string `json:"id"`
	HopStatus
}

// MemberStatus is a hop to a rank.
type MemberStatus struct {
	Rank int `json:"rank"`
	HopStatus
}

// SwitchStatus is one switch of the fabric. Only neighbours and those whose reports pass here have a Name.
type SwitchStatus struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Distance int    `json:"distance"`
	Draining bool   `json:"draining"`
	Ranks    int    `json:"ranks"`
	Edges    []Edge `json:"edges"`
}

// An Edge is one direction of a link anywhere in the fabric, with its load if that has been reported here.
type Edge struct {
	To       string        `json:"to"`
	Reported bool          `json:"reported"`
	Rate     float64       `json:"packets_per_second"`
	Delay    time.Duration `json:"delay_ns"`
}

// JobStatus is one epoch of a job. A switch that only passes its data on knows no name, tenant or reason.
type JobStatus struct {
	faulttol.Diagnosis
	Tag       string         `json:"tag"`
	Attached  int            `json:"attached"`
	Reachable int            `json:"reachable"`
	Datagram  int            `json:"datagram"`
	Level     int            `json:"level"`
	Reason    string         `json:"level_reason"`
	Partials  uint64         `json:"partials"`
	Forwarded uint64         `json:"forwarded"`
	Members   []MemberStatus `json:"members"` // the attached ranks, up to 1,024 in all jobs
}

// Status describes the Switch. It changes nothing.
func (s *Switch) Status(now packet.Time) Status {
	all := s.Stats()
	status := Status{
		ID: idText(s.id), Name: wire.Printable(s.Name, wire.MaxName), Uptime: now, Draining: s.draining, Ranks: all.Ranks,
		Shards: []ShardStatus{{Partials: all.Partials, Results: all.Results}},
		Links:  []LinkStatus{}, Unlinked: []string{}, Fabric: s.fabricStatus(), Jobs: s.jobStatus(now),
	}
	status.count(&all, s.Memory)
	for _, l := range s.links {
		status.Links = append(status.Links, LinkStatus{idText(l.id), hopStatus(now, l.hop)})
	}
	slices.SortFunc(status.Links, func(a, b LinkStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	for _, addr := range s.Unlinked() {
		status.Unlinked = append(status.Unlinked, addr.String())
	}
	return status
}

func (status *Status) count(all *Stats, memory int64) {
	status.Counters = Counters{
		Partials: all.Partials, Forwarded: all.Forwarded, Merged: all.Slots.Merged, Declined: all.Slots.Declined,
		Expired: all.Slots.Expired, Evicted: all.Slots.Evicted, Results: all.Results, Sent: all.Hops.Sent, Resent: all.Hops.Resent, Shared: all.Hops.Shared,
		Diverted: all.Diverted, Detoured: all.Detoured, LinkFailures: all.LinkFailures, Refused: all.Refused, Dropped: everyCause(all.Drops),
	}
	status.Slots = SlotStatus{Blocks: all.Slots.Entries, Bytes: all.Slots.Bytes, Peak: all.Slots.PeakBytes, Limit: memory}
}

func idText(id wire.Nonce) string { return fmt.Sprintf("%016x", uint64(id)) }

func everyCause(drops packet.Drops) map[string]uint64 {
	for cause := range drops {
		drops[cause]++ // so that ByName leaves none out
	}
	counts := drops.ByName()
	for name := range counts {
		counts[name]--
	}
	return counts
}

func hopStatus(now packet.Time, h *hop.Hop) HopStatus {
	return HopStatus{
		Name: h.Name, Address: h.Path.Remote.String(), Sent: h.Bytes.Sent, Received: h.Bytes.Received,
		Resent: h.Reading(now).Resent, Waiting: h.Waiting(), Base: h.Base(), Queue: h.Delay(now),
	}
}

func (s *Switch) jobStatus(now packet.Time) []JobStatus {
	jobs, diagnoses, room := []JobStatus{}, s.Diagnoses(now), maxListed
	for i, j := range s.sortedJobs() {
		status := JobStatus{
			Diagnosis: diagnoses[i], Tag: j.token.Tag(), Reachable: j.served, Datagram: j.datagram, Level: int(j.service.Level),
			Reason: j.service.Reason, Partials: j.partials, Forwarded: j.forwarded, Members: []MemberStatus{},
		}
		for rank, m := range j.members {
			if m == nil {
				continue
			}
			if status.Attached++; room > 0 {
				status.Members, room = append(status.Members, MemberStatus{rank, hopStatus(now, m.hop)}), room-1
			}
		}
		jobs = append(jobs, status)
	}
	slices.SortStableFunc(jobs, func(a, b JobStatus) int {
		return cmp.Or(b.Size-a.Size, cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Job, b.Job), b.Attached-a.Attached)
	})
	return jobs
}

func (s *Switch) fabricStatus() []SwitchStatus {
	names, ranks, reports := map[wire.Nonce]string{}, map[wire.Nonce]int{}, map[wire.Nonce]heardReport{}
	for _, j := range s.jobs {
		for from, r := range j.heard {
			if from.Switch != 0 && r.at >= reports[from.Switch].at {
				names[from.Switch], reports[from.Switch] = r.Name, r
			}
		}
	}
	for _, r := range s.records.Records(wire.TopicRanks) {
		ranks[r.Origin] += r.Ranks.Ranks.Len()
	}
	for _, l := range s.links {
		names[l.id] = l.name
	}
	names[s.id] = wire.Printable(s.Name, wire.MaxName)
	var fabric []SwitchStatus
	for _, id := range slices.Sorted(maps.Keys(s.stated)) {
		node, found := s.graph.Find(id)
		if !found || s.distanceTo(id) >= route.Far {
			continue
		}
		status := SwitchStatus{ID: idText(id), Name: names[id], Distance: s.distanceTo(id), Draining: s.stated[id].Draining, Ranks: ranks[id], Edges: []Edge{}}
		for _, other := range s.graph.Neighbours(node) {
			status.Edges = append(status.Edges, edge(s.graph.ID(other), reports[id].Report))
		}
		fabric = append(fabric, status)
	}
	slices.SortStableFunc(fabric, func(a, b SwitchStatus) int { return cmp.Or(a.Distance-b.Distance, cmp.Compare(a.Name, b.Name)) })
	return fabric
}

func edge(to wire.Nonce, r *wire.Report) Edge {
	for i := 0; r != nil && r.Span > 0 && i < len(r.Hops); i++ {
		if h := r.Hops[i]; h.To.Switch == to {
			return Edge{To: idText(to), Reported: true, Rate: float64(h.Packets) / r.Span.Seconds(), Delay: h.Delay}
		}
	}
	return Edge{To: idText(to)}
}
