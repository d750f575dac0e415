package server

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/proto/relay/history"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/worth"
	"github.com/braid-collectives/braid/wire"
)

// endedJobs is given the time by the switch's own clock, and by the calendar.
func endedJobs(now packet.Time, date time.Time, v relay.View) []EndedJob {
	jobs := []EndedJob{}
	for _, e := range v.History.Entries() {
		j := EndedJob{
			Job: e.Job, Tenant: e.Tenant, Size: e.Size, At: date.Add(e.Ended - now).Round(time.Millisecond), Ago: now - e.Ended, Ran: e.Ended - e.Began,
			Why: string(e.Why), Failed: e.Why.Failed(), Resumed: e.Resumed, Culprit: e.Blame.Culprit, Evidence: e.Blame.Evidence,
			Ranks: append([]int{}, e.Blame.Ranks...), Nodes: append([]string{}, e.Blame.Nodes...), Worth: worthOf(e.Worth, e.Reporters),
		}
		if e.Token != 0 {
			j.Tag = e.Token.Tag()
		}
		jobs = append(jobs, j)
	}
	return jobs
}

func endedCounts(v relay.View) map[string]uint64 {
	counts := map[string]uint64{}
	for _, why := range history.Whys {
		counts[string(why)] = v.History.Counts[why]
	}
	return counts
}

func joiningJobs(now packet.Time, v relay.View) []JoiningJob {
	jobs := []JoiningJob{}
	for _, j := range v.Lobby.Joining() {
		jobs = append(jobs, JoiningJob{
			Job: j.Job, Tenant: j.Tenant, Size: j.Size, Node: j.Node, Waited: now - j.Began,
			Missing: append([]int{}, j.Blame.Ranks...), Lacks: j.Blame.Culprit, Evidence: j.Blame.Evidence,
		})
	}
	return jobs
}

func downLinks(now packet.Time, v relay.View) []DownLink {
	links := []DownLink{}
	for _, d := range slices.Backward(v.Links.Down(now)) {
		links = append(links, DownLink{ID: idText(d.ID), Name: d.Name, Address: d.Addr.String(), Why: d.Why.Error(), Ago: now - d.At})
	}
	return links
}

func goneMember(now packet.Time, d job.Departure) GoneMember {
	m := GoneMember{Rank: int(d.Rank), Name: d.Name, Why: "left", Ago: now - d.HeardAt}
	if d.Silent {
		m.Why = "silent"
	}
	return m
}

func worthOf(w wire.Worth, ranks int) Worth {
	return Worth{Ranks: ranks, Rate: float64(w.Rate), Moved: w.Moved, Ring: w.Ring, Saving: worth.Saving(w)}
}
