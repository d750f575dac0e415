// Package forward moves a job's data through a switch: a Merger adds partials up, and a Sender takes them towards
// their leader, and results towards their ranks.
package forward

import (
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/wire"
)

// MaxWaiting bounds the packets that a job has queued for one hop. Ranks' windows keep far below it unless little is
// merged in a large job; what is dropped beyond it, the ranks repair directly.
const MaxWaiting = 1 << 15

// A Sender queues packets on the hops that they leave by. Of a block it keeps only that its result has passed.
type Sender struct {
	Jobs    *job.Table
	Policy  *job.Policy
	Links   func() []*link.Link // that are up
	Chooser *nexthop.Chooser
	Monitor *nexthop.Monitor
	Buffer  *budget.Buffer
	Pool    *packet.Pool
	Drops   *packet.Drops

	copies  copies
	repeats repeats
}

// copies gathers the ranks that each link is to carry a result to. It is empty between results.
type copies struct {
	links []*link.Link
	ranks [maxlen.Neighbours]wire.RankSet // by Link.Index
}

// Send sends a partial up or a result down, and releases it. No hop may have it waiting.
func (s *Sender) Send(now packet.Time, j *job.Job, f *packet.Fragment, trip nexthop.Trip) {
	if f.Kind == wire.KindResult {
		s.down(now, j, f, trip)
	} else {
		s.up(now, j, f, trip)
	}
	f.Release()
}

// Resend chooses anew for what was recalled from links, and releases it. With shortest, nothing takes a detour.
func (s *Sender) Resend(now packet.Time, recalled []*packet.Fragment, shortest bool) {
	for _, f := range recalled {
		s.Forward(now, f, nexthop.Trip{Limit: int(f.HopLimit), Shortest: shortest})
	}
}

// Forward is Send for a fragment that has been on a link, and so names its job, which may have gone.
func (s *Sender) Forward(now packet.Time, f *packet.Fragment, trip nexthop.Trip) {
	if j := s.Jobs.Get(f.Token); j != nil {
		s.Send(now, j, f, trip)
	} else {
		f.Release()
	}
}

func (s *Sender) up(now packet.Time, j *job.Job, f *packet.Fragment, trip nexthop.Trip) {
	switch to, m := j.Roster.Home(f.Leader), j.Member(f.Leader); {
	case m != nil:
		s.queue(now, m.Hop, j, f)
	case to == nil || to.Destination == nil || f.Ranks.Has(f.Leader): // a link may deliver twice, and a leader's values must exist once
		s.Drops[packet.Unreachable]++
	default:
		if l := s.choose(now, j, f, to, trip); l != nil {
			s.carry(now, l, j, f, to.Destination.Distance, trip)
		}
	}
}

// down sends a result to each rank that it is for, by exactly one hop. It leaves out the ranks that are not in the
// roster: the leader has the same, and serves them directly. All copies for ranks share f, and each copy for a switch
// names only the ranks that lie beyond it.
func (s *Sender) down(now packet.Time, j *job.Job, f *packet.Fragment, trip nexthop.Trip) {
	for i := range j.Roster.Homes {
		h := &j.Roster.Homes[i]
		switch shared := h.Ranks.Shared(&f.Ranks); {
		case shared == 0:
		case h.Destination == nil && shared == h.Count && trip.From != nil && s.repeated(j, f):
		case h.Destination == nil:
			s.deliver(now, j, h, f)
		default:
			ranks := h.Ranks
			trip.Taken = s.copies.links
			if l := s.choose(now, j, f, h, trip); l != nil && (shared == h.Count || ranks.Keep(&f.Ranks)) {
				s.allot(now, l, j, f, &ranks, trip)
			}
		}
	}
	for _, l := range s.copies.links {
		s.sendCopy(now, l, j, f, trip)
	}
	s.copies.links = s.copies.links[:0]
}

// repeated is for a result that a link has brought for all ranks here. It reports whether they have been sent it already.
func (s *Sender) repeated(j *job.Job, f *packet.Fragment) bool {
	return s.Monitor.Hedges() && s.repeats.note(resultID{j.Token, f.Operation, f.Block, f.Leader})
}

func (s *Sender) deliver(now packet.Time, j *job.Job, here *job.Home, f *packet.Fragment) {
	for r := range here.Ranks.All() {
		if m := j.Member(r); m != nil && f.Ranks.Has(r) {
			s.queue(now, m.Hop, j, f)
		}
	}
}

// allot adds ranks to the copy that a link is to carry. If they make no set with those before, that copy goes first.
func (s *Sender) allot(now packet.Time, l *link.Link, j *job.Job, f *packet.Fragment, ranks *wire.RankSet, trip nexthop.Trip) {
	switch allotted := &s.copies.ranks[l.Index]; {
	case allotted.Len() == 0:
		*allotted = *ranks
		s.copies.links = append(s.copies.links, l)
	case !allotted.Add(ranks):
		s.sendCopy(now, l, j, f, trip)
		*allotted = *ranks
	}
}

func (s *Sender) sendCopy(now packet.Time, l *link.Link, j *job.Job, f *packet.Fragment, trip nexthop.Trip) {
	part := s.Pool.Clone(f)
	part.Ranks, s.copies.ranks[l.Index] = s.copies.ranks[l.Index], wire.RankSet{}
	s.carry(now, l, j, part, j.Roster.Farthest, trip)
	part.Release()
}

// choose picks the link towards a home, or counts the packet as dropped.
func (s *Sender) choose(now packet.Time, j *job.Job, f *packet.Fragment, to *job.Home, trip nexthop.Trip) *link.Link {
	l := s.Chooser.Choose(now, to.Destination, j.PathKey(&f.Label), trip)
	if l == nil {
		s.Drops[packet.Unreachable]++
	}
	return l
}

// carry sends a fragment over a link, towards switches up to the given distance away.
func (s *Sender) carry(now packet.Time, l *link.Link, j *job.Job, f *packet.Fragment, distance int, trip nexthop.Trip) {
	f.Token, f.Size = j.Token, j.Size
	f.HopLimit = trip.HopLimit(distance)
	s.queue(now, l.Hop, j, f)
	s.Monitor.Carried(now, trip)
}

// queue gives a hop a fragment, unless too many of its job wait there or memory is short.
func (s *Sender) queue(now packet.Time, h *hop.Hop, j *job.Job, f *packet.Fragment) {
	f.Level = j.Service.Level
	if h.Ahead(f) >= MaxWaiting || s.Policy.Drops(f.Level) || !s.Buffer.Book(now, &j.Packets, f) {
		s.Drops[packet.Overflow]++
		return
	}
	h.Send(f)
}

// Shed drops what a job has waiting.
func (s *Sender) Shed(token wire.Token) {
	j, before := s.Jobs.Get(token), s.Pool.Held()
	for _, l := range s.Links() {
		l.Hop.Forget(token)
	}
	for _, m := range j.Members {
		m.Hop.Recall(false, func(*packet.Fragment) {})
	}
	if len(j.Roster.Homes) > 0 {
		s.Drops[packet.Overflow] += uint64(before - s.Pool.Held())
	}
}
