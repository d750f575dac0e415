package relay

import (
	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/history"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/report"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
)

// Stats counts what a Switch has done, and what it holds.
type Stats struct {
	Slots aggregator.Stats
	Hops  hop.Counters
	Drops packet.Drops
	// Blocks of partials taken in and sent on, and results taken in.
	Partials, Forwarded, Results uint64
	PartialBytes                 uint64 // of their values
	// Packets sent to a switch off their default path, and those of them that went on a longer one.
	Diverted, Detoured            uint64
	Finished                      uint64 // results that it made itself, which are among Results
	LinkFailures                  uint64
	Refused                       uint64 // requests, for a limit
	Jobs, Ranks, Names, Fragments int
	Links                         int
}

// Stats returns the counters.
func (s *Switch) Stats() Stats {
	c := s.merger.Counters
	return Stats{
		Slots: s.merger.Slots(), Hops: s.self.Port.Counters, Drops: *s.self.Drops,
		Partials: c.Partials, Forwarded: c.Forwarded, Results: c.Results, Finished: c.Finished, PartialBytes: c.PartialBytes,
		Diverted: s.chooser.Diverted, Detoured: s.chooser.Detoured, LinkFailures: s.links.Failures, Refused: s.members.Refused,
		Jobs: s.jobs.Len(), Ranks: s.members.Ranks, Names: s.reception.directory.Len(), Fragments: s.pool.Held(),
		Links: len(s.links.All()),
	}
}

// Sent returns how many data packets it has sent, and how many again.
func (s *Switch) Sent() (first, again uint64) { return s.self.Port.Sent, s.self.Port.Resent }

// Add counts in the traffic of a further shard. Jobs, ranks, links and refusals are the first's alone.
func (s *Stats) Add(t *Stats) {
	s.Partials, s.Forwarded, s.Results = s.Partials+t.Partials, s.Forwarded+t.Forwarded, s.Results+t.Results
	s.Diverted, s.Detoured, s.Fragments = s.Diverted+t.Diverted, s.Detoured+t.Detoured, s.Fragments+t.Fragments
	s.Finished += t.Finished
	s.PartialBytes += t.PartialBytes
	a, b := &s.Slots, &t.Slots
	a.Merged, a.Declined = a.Merged+b.Merged, a.Declined+b.Declined
	a.Expired, a.Evicted, a.Entries = a.Expired+b.Expired, a.Evicted+b.Evicted, a.Entries+b.Entries
	a.Bytes, a.PeakBytes = a.Bytes+b.Bytes, max(a.PeakBytes, b.PeakBytes)
	s.Hops.Add(&t.Hops)
	for cause, n := range t.Drops {
		s.Drops[cause] += n
	}
}

// A View is the parts of a Switch that a status is made from. They are only to be read, and only on its goroutine.
type View struct {
	Self     *shard.Self
	Draining bool
	Fabric   *route.Fabric
	Links    *link.Set
	Jobs     *job.Table
	Reporter *report.Reporter
	History  *history.History
	Lobby    *history.Lobby
}

// View returns those parts.
func (s *Switch) View() View {
	return View{s.self, s.draining, s.fabric, s.links, s.jobs, s.reporter, s.chronicle.history, s.reception.lobby}
}
