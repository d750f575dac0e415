package relay

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// split sends a result on to each rank that it is for, by exactly one hop. It keeps nothing about the block.
func (s *Switch) split(j *job, d *wire.Data) {
	s.stats.Results++
	f := s.fragments.Keep(d)
	s.sendDown(j, f)
	f.Release()
}

// sendDown leaves out the ranks that are not in the roster: the leader has the same, and serves them directly.
// All copies for ranks share f, and each copy for a switch names only the ranks that lie beyond it.
func (s *Switch) sendDown(j *job, f *packet.Fragment) {
	for i := range j.homes {
		h := &j.homes[i]
		switch shared := h.ranks.Shared(&f.Ranks); {
		case shared == 0:
		case h.way == nil:
			s.deliver(j, h, f)
		default:
			ranks := h.ranks
			if l := s.choose(h.way, j.keyOf(&f.Label)); l != nil && (shared == h.count || ranks.Keep(&f.Ranks)) {
				s.allot(l, j, f, &ranks)
			}
		}
	}
	for _, l := range s.allotted {
		s.sendShare(l, j, f)
	}
	s.allotted = s.allotted[:0]
}

func (s *Switch) deliver(j *job, here *home, f *packet.Fragment) {
	for r := range here.ranks.All() {
		if m := j.member(r); m != nil && f.Ranks.Has(r) {
			s.queue(m.hop, j, f)
		}
	}
}

// allot adds ranks to the copy that a link is to carry.
func (s *Switch) allot(l *link, j *job, f *packet.Fragment, ranks *wire.RankSet) {
	switch {
	case l.share.Len() == 0:
		l.share, s.allotted = *ranks, append(s.allotted, l)
	case !l.share.Add(ranks):
		s.sendShare(l, j, f)
		l.share = *ranks
	}
}

func (s *Switch) sendShare(l *link, j *job, f *packet.Fragment) {
	part := s.fragments.Clone(f)
	part.Ranks, l.share = l.share, wire.RankSet{}
	s.carry(l, j, part, j.farthest)
	part.Release()
}
