package hop

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/ack"
	"github.com/braid-collectives/braid/internal/proto/hop/backlog"
	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/recovery"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// shareFrom keeps a Numbering a small part of its run.
const shareFrom = 16 << 10

// A sharedSender sends results that are next on several hops as one shared run: written once, and the same bytes for
// all, which the kernel can clone. It is a shortcut in sending only. Each hop grants, numbers and resends as ever.
type sharedSender struct {
	out       *packet.Outbox
	ordered   uint64         // the latest Fragment.Order
	numbering wire.Numbering // of the latest run
	offers    []offer        // a buffer
	paths     []packet.Path  // likewise

	segmentOffers []segmentOffer // likewise
}

// An offer is a hop that may send results now, and how many.
type offer struct {
	hop   *Hop
	queue *backlog.Queue
	grant rail.Grant
}

func (o *offer) head() *packet.Fragment { return *o.queue.At(0) }

// order stamps a result when the first hop queues it, and counts the hops.
func (s *sharedSender) order(f *packet.Fragment) {
	f.Copies++
	if f.Order == 0 {
		s.ordered++
		f.Order = s.ordered
	}
}

// mayShare reports whether a hop can be sent the same bytes as others, and has nothing more urgent.
func mayShare(h *Hop) bool {
	return h.ToRank && h.Seal == nil && h.out.Lost() == 0 && !h.out.Timer.Due() && h.hasPath()
}

// offerOf returns how a hop could take part in a shared run. It grants nothing if the hop has more urgent things to send.
func offerOf(now packet.Time, h *Hop) offer {
	if h.backlog.Len()*h.Datagram < h.port.ShareFrom || !mayShare(h) || h.backlog.Frames() > 0 || h.backlog.Cutting().Fragment != nil {
		return offer{}
	}
	q := h.backlog.Queue(backlog.Results) // a rank's hop has one job
	ready := min(q.Len(), h.out.Room())
	if ready == 0 || h.backlog.Queue(backlog.Signals).Len() > 0 {
		return offer{}
	}
	h.initRails()
	g := h.out.Allow(now, ready, packet.RunLength(h.Datagram))
	if h.out.Rails.List[g.Rail].MTU.Limit() < h.Datagram {
		return offer{}
	}
	return offer{h, q, g}
}

// transmit serves the oldest results first, so that hops which lack some, as their leader does, fall into step again.
// It reports true if the outbox filled up.
func (s *sharedSender) transmit(now packet.Time, hops []*Hop) (more bool) {
	all := s.offers[:0]
	for _, h := range hops {
		if o := offerOf(now, h); o.grant.Packets > 0 {
			all = append(all, o)
		}
	}
	s.offers = all
	for len(all) > 1 && s.out.Roomy() {
		all = s.serveOldest(now, all)
	}
	return len(all) > 1
}

// serveOldest sends one run, shared if it can be, and returns the offers that are left.
func (s *sharedSender) serveOldest(now packet.Time, all []offer) []offer {
	group := gatherOldest(all)
	n, recipients := plan(group)
	group = group[:max(1, recipients)]
	if recipients > 1 {
		s.send(now, group, n)
	} else {
		group[0].hop.sendRun(now, group[0].queue, n, false)
	}
	for i := range group {
		group[i] = offerOf(now, group[i].hop)
	}
	return slices.DeleteFunc(all, func(o offer) bool { return o.grant.Packets == 0 })
}

// gatherOldest moves the hops whose next result is the oldest to the front, and returns them.
func gatherOldest(all []offer) []offer {
	n := 1
	for i := 1; i < len(all); i++ {
		switch order, oldest := all[i].head().Order, all[0].head().Order; {
		case order < oldest:
			all[0], all[i] = all[i], all[0]
			n = 1
		case order == oldest:
			all[n], all[i] = all[i], all[n]
			n++
		}
	}
	return all[:n]
}

// plan moves the hops that can send a run together to the front. It returns the run's length, and how many they are.
func plan(group []offer) (n, recipients int) {
	most := 0
	for i := range group {
		if group[i].grant.Packets > group[most].grant.Packets {
			most = i
		}
	}
	group[0], group[most] = group[most], group[0]
	first := group[0]
	least := first.hop.port.ShareFrom
	n, size := first.alike(0, min(first.grant.Packets, wire.MaxSharedRun))
	if n*size < least {
		if after, size := first.alike(n, wire.MaxSharedRun); after*size >= least {
			return n, 1 // a longer run would cut into what can be shared
		}
		return first.grant.Packets, 1
	}
	room := wire.RecipientsIn(packet.RunRoom(size, n))
	for i := 0; i < len(group) && recipients < room; i++ {
		if group[i].grant.Packets >= n && group[i].has(first.queue, n) {
			group[recipients], group[i] = group[i], group[recipients]
			recipients++
		}
	}
	return n, recipients
}

// alike counts the results from an index on, up to most, that could make a shared run. It also returns their datagrams'
// size, or 0 if they may not be shared. The results of one leader are for the same ranks.
func (o *offer) alike(from, most int) (n, size int) {
	if from == o.queue.Len() {
		return 0, 0
	}
	head := *o.queue.At(from)
	size = o.hop.packetLength(head)
	for n = 1; n < most && from+n < o.queue.Len(); n++ {
		if f := *o.queue.At(from + n); f.Leader != head.Leader || o.hop.packetLength(f) != size || f.Shareable() != head.Shareable() {
			break
		}
	}
	if !head.Shareable() {
		return n, 0
	}
	return n, size
}

// has reports whether the hop's next n results are those of another queue.
func (o *offer) has(other *backlog.Queue, n int) bool {
	for i := range n {
		if *o.queue.At(i) != *other.At(i) {
			return false
		}
	}
	return true
}

// send writes the next n results of a group once, then their Numbering, and counts them as sent on each hop.
func (s *sharedSender) send(now packet.Time, group []offer, n int) {
	first, numbering := &group[0], &s.numbering
	s.begin(first.hop, n, 0)
	for _, o := range group {
		s.address(now, o.hop, o.grant, first.head().Level)
	}
	s.out.Cut()
	bytes := 0
	for i := range n {
		f := *first.queue.At(i)
		header := wire.HopHeader{Sender: numbering.Sender, Seq: numbering.Run + wire.Seq(i), Level: f.Level, HopLimit: f.HopLimit, Shared: true}
		datagram := first.hop.encode(&header, f)
		s.out.Data(s.paths[0], datagram)
		bytes += len(datagram)
	}
	s.out.Data(s.paths[0], numbering.Append(s.out.Tail()))
	s.out.Repeat(s.paths[1:])
	for i, o := range group {
		s.count(now, i, o.hop, o.queue, bytes)
	}
}

// begin starts the Numbering of a run.
func (s *sharedSender) begin(h *Hop, packets, length int) {
	n := &s.numbering
	n.Sender, n.Packets, n.Length, n.Count = h.Self, packets, length, 0
	n.Run += ack.RunStep
	s.paths = s.paths[:0]
}

// address adds a hop to its recipients.
func (s *sharedSender) address(now packet.Time, h *Hop, g rail.Grant, level uint8) {
	via, n := h.out.Rails.List[g.Rail].NextQP(now, h.port.StaticQPs), &s.numbering
	n.Recipients[n.Count] = wire.Recipient{Rank: h.Rank, First: h.out.Next(), QP: uint8(via), AckNow: g.AckNow}
	n.Count++
	s.paths = append(s.paths, h.pathFrom(h.out.Rails.Addr(via)))
	h.level = level
}

// count takes the run from a queue of its i-th recipient's hop, and counts it as sent there.
func (s *sharedSender) count(now packet.Time, i int, h *Hop, q *backlog.Queue, bytes int) {
	via, n := rail.QP(s.numbering.Recipients[i].QP), s.numbering.Packets
	var last recovery.Packet
	for range n {
		last = h.takeNew(now, q, via)
	}
	h.Bytes.Sent += uint64(bytes)
	h.CountDatagrams(n, bytes)
	h.port.Sent += uint64(n)
	h.port.Shared += uint64(n)
	h.endRun(now, via, n, last)
}
