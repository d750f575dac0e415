package server

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/internal/version"
	"github.com/braid-collectives/braid/wire"
)

// A Status lists maxListed ranks, and beyond that maxCulprits of each verdict.
const maxListed, maxCulprits = 1024, 8

// Status returns how the switch stands. Packets wait meanwhile, so a few calls a second are enough.
func (s *Server) Status() (status Status) {
	var all relay.Stats
	var ended map[string]uint64
	lately := recentBlocks{}
	s.datapath.each(func(now packet.Time, m *relay.Switch) {
		own := m.Stats()
		if v := m.View(); v.Self.Index == 0 {
			status, all = describe(now, v), own
			ended = endedCounts(v)
		} else {
			status.addShard(now, v)
			all.Add(&own)
		}
		lately.add(m.View())
		status.Shards = append(status.Shards, ShardStatus{Partials: own.Partials, Results: own.Results})
		status.count(&all, s.memory)
	})
	status.Counters.Cloned, status.Counters.Handed = s.datapath.cloned(), s.datapath.exchange.Handed()
	status.Address = s.addr.String()
	status.Counters.Ended = ended
	lately.rate(&status)
	return status
}

// describe returns all but the counters of the first shard.
func describe(now packet.Time, v relay.View) Status {
	status := Status{
		ID: idText(v.Self.ID), Name: printable.Text(v.Self.Name, wire.MaxName), Uptime: now, Draining: v.Draining,
		Links: []LinkStatus{}, Unlinked: []string{}, Fabric: fabricStatus(v), Jobs: jobStatus(now, v),
		Version: version.String(), Time: time.Now(), Down: downLinks(now, v), Joining: joiningJobs(now, v),
	}
	status.Ended = endedJobs(now, status.Time, v)
	for _, l := range v.Links.All() {
		status.Links = append(status.Links, LinkStatus{idText(l.ID), hopStatus(now, l.Hop)})
	}
	slices.SortFunc(status.Links, func(a, b LinkStatus) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	for _, addr := range v.Links.Unlinked() {
		status.Unlinked = append(status.Unlinked, addr.String())
	}
	return status
}

func (status *Status) count(all *relay.Stats, memory int64) {
	status.Ranks = all.Ranks
	status.Counters = Counters{
		Partials: all.Partials, PartialBytes: all.PartialBytes, Forwarded: all.Forwarded, Merged: all.Slots.Merged, Declined: all.Slots.Declined,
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
	reading := h.Reading(now)
	return HopStatus{
		Name: h.Name, Address: h.Path.Remote.String(), Sent: h.Bytes.Sent, Received: h.Bytes.Received,
		Resent: reading.Resent + reading.Probes, Waiting: h.Waiting(), Base: h.RoundTrip(), Queue: h.Delay(now),
	}
}

func jobStatus(now packet.Time, v relay.View) []JobStatus {
	jobs := []JobStatus{}
	room := maxListed
	for _, j := range v.Jobs.Sorted() {
		status := JobStatus{
			Diagnosis: v.Reporter.Diagnosis(now, j), Tag: j.Token.Tag(), Attached: j.Attached(), Reachable: j.Roster.Count, Datagram: j.Datagram,
			Level: int(j.Service.Level), Reason: j.Service.Reason, Partials: j.Partials, Forwarded: j.Forwarded, Members: []MemberStatus{}, Gone: []GoneMember{},
			Worth: worthOf(j.Worth()), Broken: v.History.Broken(j),
		}
		blamed := culprits(status.Verdicts)
		for rank, m := range j.Members {
			if room > 0 || blamed[int(rank)] {
				status.Members = append(status.Members, MemberStatus{int(rank), hopStatus(now, m.Hop)})
				room--
			}
		}
		for _, d := range j.Departures() {
			if room > 0 || blamed[int(d.Rank)] {
				status.Gone = append(status.Gone, goneMember(now, d))
				room--
			}
		}
		jobs = append(jobs, status)
	}
	slices.SortStableFunc(jobs, func(a, b JobStatus) int {
		return cmp.Or(b.Size-a.Size, cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Job, b.Job), b.Attached-a.Attached)
	})
	return jobs
}

// culprits returns the first ranks of each verdict.
func culprits(verdicts []faulttol.Verdict) map[int]bool {
	ranks := map[int]bool{}
	for _, v := range verdicts {
		for _, r := range v.Ranks[:min(len(v.Ranks), maxCulprits)] {
			ranks[r] = true
		}
	}
	return ranks
}

func fabricStatus(v relay.View) (fabric []SwitchStatus) {
	graph, reports := v.Fabric.Graph, v.Reporter.Latest()
	names, ranks := map[wire.Nonce]string{}, map[wire.Nonce]int{}
	for id, r := range reports {
		names[id] = r.Name
	}
	for _, l := range v.Links.All() {
		names[l.ID] = l.Name
	}
	names[v.Self.ID] = printable.Text(v.Self.Name, wire.MaxName)
	for _, r := range v.Fabric.Records.Records(wire.TopicRanks) {
		ranks[r.Origin] += r.Ranks.Ranks.Len()
	}
	for node := range route.Node(graph.Len()) {
		id, distance := graph.ID(node), graph.Distance(v.Fabric.Self, node)
		if distance >= route.Far {
			continue
		}
		status := SwitchStatus{ID: idText(id), Name: names[id], Distance: distance, Draining: graph.Draining(node), Ranks: ranks[id], Edges: []Edge{}}
		for _, other := range graph.Neighbours(node) {
			status.Edges = append(status.Edges, edge(graph.ID(other), reports[id]))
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

// addShard counts in a further shard's traffic on each link and of each job.
func (status *Status) addShard(now packet.Time, v relay.View) {
	for _, l := range v.Links.All() {
		if i := slices.IndexFunc(status.Links, func(m LinkStatus) bool { return m.Address == l.Hop.Path.Remote.String() }); i >= 0 {
			status.Links[i].add(hopStatus(now, l.Hop))
		}
	}
	byTag := map[string]*job.Job{}
	for _, j := range v.Jobs.Sorted() {
		byTag[j.Token.Tag()] = j
	}
	for i := range status.Jobs {
		if j := byTag[status.Jobs[i].Tag]; j != nil {
			status.Jobs[i].add(now, j)
		}
	}
}

func (status *JobStatus) add(now packet.Time, j *job.Job) {
	status.Partials, status.Forwarded = status.Partials+j.Partials, status.Forwarded+j.Forwarded
	for i := range status.Members {
		if m := j.Member(wire.Rank(status.Members[i].Rank)); m != nil {
			status.Members[i].add(hopStatus(now, m.Hop))
		}
	}
}

func (h *HopStatus) add(other HopStatus) {
	h.Sent, h.Received, h.Resent = h.Sent+other.Sent, h.Received+other.Received, h.Resent+other.Resent
	h.Waiting, h.Queue = h.Waiting+other.Waiting, max(h.Queue, other.Queue)
}
