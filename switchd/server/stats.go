package server

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
)

// Stats counts what a Server has done since it started, and what it holds.
type Stats struct {
	Jobs          int    // in the fabric now
	Ranks         int    // attached here now
	Partials      uint64 // blocks taken in on their way to a leader
	Merged        uint64 // of those, added to others
	Declined      uint64 // of those, passed on for want of a slot or because they overlapped it
	Evicted       uint64 // sums sent on early, because the slots were full and their job was over its share
	Forwarded     uint64 // blocks sent on to a leader
	Results       uint64 // datagrams taken in from a leader or made here, and split
	Resent        uint64 // data packets sent again
	Cloned        uint64 // batches of results that the kernel copied
	Links         int    // to other switches, up now
	LinkFailures  uint64
	Diverted      uint64 // choices of another path than the default, for its load
	Detoured      uint64 // of those, the ones for a longer path
	Refused       uint64 // requests of jobs beyond their tenant's limits, or beyond Memory
	SlotBytes     int64  // taken from the OS now
	PeakSlotBytes int64
	Dropped       map[string]uint64 // datagrams, by cause
}

// Stats returns the counters.
func (s *Server) Stats() Stats {
	var m relay.Stats
	for i, sh := range s.datapath.shards {
		sh.loop.Do(func(packet.Time) {
			own := sh.machine.Stats()
			switch {
			case i > 0:
				m.Add(&own)
			case sh.closed:
				m = own
				m.Jobs, m.Ranks = 0, 0 // the Machine will never hear them leave
			default:
				m = own
			}
		})
	}
	return Stats{
		Jobs: m.Jobs, Ranks: m.Ranks, Partials: m.Partials, Merged: m.Slots.Merged, Declined: m.Slots.Declined, Evicted: m.Slots.Evicted,
		Forwarded: m.Forwarded, Results: m.Results, Resent: m.Hops.Resent, Cloned: s.datapath.cloned(),
		Links: m.Links, LinkFailures: m.LinkFailures, Diverted: m.Diverted, Detoured: m.Detoured, Refused: m.Refused,
		SlotBytes: m.Slots.Bytes, PeakSlotBytes: m.Slots.PeakBytes, Dropped: m.Drops.ByName(),
	}
}
