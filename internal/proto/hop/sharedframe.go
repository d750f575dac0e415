package hop

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// The segments of a result are shared as blocks are, but their Numbering goes first: without its number a segment has no
// frame. Only the last datagram of a run may be short, so that Numbering is padded, which is too much in a short run.
const minSharingRun = 32

// SegmentRun is how many of a frame's segments go in one run, if datagrams are of the given size.
func SegmentRun(datagram int) int {
	n := packet.RunLength(datagram)
	if n >= minSharingRun {
		return n - 1
	}
	return n
}

// A segmentOffer is a hop whose windows allow the next run of a result's segments.
type segmentOffer struct {
	hop *Hop
	backlog.Cutting
	grant rail.Grant
}

func (o *segmentOffer) compare(p *segmentOffer) int {
	if o.Fragment != p.Fragment {
		return cmp.Compare(o.Fragment.Order, p.Fragment.Order)
	}
	return o.Next - p.Next
}

// segmentOfferOf grants nothing if the hop has more urgent things to send, or no room for all of the run.
func segmentOfferOf(now packet.Time, h *Hop) segmentOffer {
	b := &h.backlog
	if b.Frames() == 0 && b.Cutting().Fragment == nil || !mayShare(h) || packet.RunLength(h.Datagram) < minSharingRun {
		return segmentOffer{}
	}
	o, q := segmentOffer{hop: h, Cutting: *b.Cutting()}, b.Queue(backlog.Results)
	if o.Fragment == nil && b.Queue(backlog.Signals).Len() == 0 && q.Len() > 0 {
		o.Fragment = *q.At(0)
	}
	if o.Fragment == nil || !segment.IsFrame(o.Fragment) || o.Fragment.Copies < 2 || !o.Fragment.Shareable() {
		return segmentOffer{}
	}
	ready := h.datagramsReady(now, q)
	if ready*h.Datagram < h.port.ShareFrom || ready > h.out.Room() {
		return segmentOffer{}
	}
	h.initRails()
	o.Count, o.grant = h.segmentsOf(o.Fragment), h.out.Allow(now, ready, ready)
	if o.grant.Packets < ready || h.out.Rails.List[o.grant.Rail].MTU.Limit() < h.Datagram {
		return segmentOffer{}
	}
	return o
}

// transmitSegments serves the hops that are furthest behind first, so that they fall into step again. It reports true
// if the outbox filled up.
func (s *sharedSender) transmitSegments(now packet.Time, hops []*Hop) (more bool) {
	all := s.segmentOffers[:0]
	for _, h := range hops {
		if o := segmentOfferOf(now, h); o.hop != nil {
			all = append(all, o)
		}
	}
	s.segmentOffers = all
	for len(all) > 1 && s.out.Roomy() {
		group := gatherBehind(all)
		first := &group[0]
		group = group[:max(1, min(len(group), wire.RecipientsIn(first.hop.segmentLength(first.Fragment))))]
		if len(group) > 1 {
			s.sendSegments(now, group)
		} else {
			first.hop.sendRun(now, first.hop.backlog.Queue(backlog.Results), first.grant.Packets, false)
		}
		for i := range group {
			group[i] = segmentOfferOf(now, group[i].hop)
		}
		all = slices.DeleteFunc(all, func(o segmentOffer) bool { return o.hop == nil })
	}
	return len(all) > 1
}

// gatherBehind moves the offers of the oldest run to the front, and returns them.
func gatherBehind(all []segmentOffer) []segmentOffer {
	n := 1
	for i := 1; i < len(all); i++ {
		switch order := all[i].compare(&all[0]); {
		case order < 0:
			all[0], all[i] = all[i], all[0]
			n = 1
		case order == 0 && all[i].hop.Datagram == all[0].hop.Datagram:
			all[n], all[i] = all[i], all[n]
			n++
		}
	}
	return all[:n]
}

func (s *sharedSender) sendSegments(now packet.Time, group []segmentOffer) {
	first, numbering := &group[0], &s.numbering
	f, n := first.Fragment, first.grant.Packets
	s.begin(first.hop, n, first.hop.segmentLength(f))
	for _, o := range group {
		s.address(now, o.hop, o.grant, f.Level)
	}
	s.out.Cut()
	s.out.Data(s.paths[0], numbering.Append(s.out.Tail()))
	for i := range n {
		header := wire.HopHeader{Seq: numbering.Run + wire.Seq(i), Shared: true}
		s.out.Data(s.paths[0], first.hop.encodeSegment(&header, f, segment.Part{Index: uint16(first.Next + i), Count: uint16(first.Count)}))
	}
	s.out.Repeat(s.paths[1:])
	for i, o := range group {
		s.count(now, i, o.hop, o.hop.backlog.Queue(backlog.Results), (1+n)*numbering.Length)
	}
}
