package hop

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// shareFrom keeps a Numbering a small part of its run.
const shareFrom = 16 << 10

// sharing sends results that are next on several hops as one run: written once, and the same bytes for all, which
// the kernel can clone. It is a shortcut in sending only. Each hop grants, numbers and resends as ever.
type sharing struct {
	ordered   uint64 // results
	numbering wire.Numbering
	sharers   []sharer
	paths     []packet.Path
}

// A sharer is a hop that may send results now.
type sharer struct {
	*Hop
	queue *packet.Queue[*packet.Fragment]
	grant
}

func (s *sharer) next() *packet.Fragment { return *s.queue.At(0) }

func (p *Port) order(f *packet.Fragment) {
	if f.Order == 0 {
		p.ordered++
		f.Order = p.ordered
	}
}

// offer returns how the hop could take part in a shared run, if it has nothing more urgent to send.
func (h *Hop) offer(now packet.Time) (s sharer, ok bool) {
	if h.waiting*h.Datagram < h.port.ShareFrom || !h.ToRank || h.Seal != nil || h.out.lost > 0 || h.out.probe || !h.routed() {
		return s, false
	}
	queues := &h.backlogs[0].queues // a rank's hop has one job
	ready := min(queues[results].Len(), maxSpan-h.out.sent.Len())
	if ready == 0 || queues[signals].Len() > 0 {
		return s, false
	}
	h.equip()
	s = sharer{h, &queues[results], h.out.allow(now, ready, packet.RunLength(h.Datagram))}
	if s.n == 0 || h.out.rails[s.rail].mtu.Limit() < h.Datagram {
		return sharer{}, false
	}
	return s, true
}

// share serves the oldest results first, so that hops which lack some, as their leader does, fall into step again.
// It reports true if the outbox filled up.
func (p *Port) share(now packet.Time) (more bool) {
	all := p.sharers[:0]
	for _, h := range p.busy {
		if s, ok := h.offer(now); ok {
			all = append(all, s)
		}
	}
	for len(all) > 1 && !more {
		if more = !p.out.Roomy(); !more {
			all = p.serveOldest(now, all)
		}
	}
	p.sharers = all[:0]
	return more
}

// serveOldest sends one run, or several short ones, and returns the hops that can still send.
func (p *Port) serveOldest(now packet.Time, all []sharer) []sharer {
	group := gatherOldest(all)
	if n, recipients := p.plan(group); recipients > 1 {
		group = group[:recipients]
		p.sendShared(now, group, n)
	} else {
		group = group[:1]
		group[0].sendRun(now, group[0].queue, n, false)
	}
	for i := range group {
		group[i], _ = group[i].offer(now)
	}
	return slices.DeleteFunc(all, func(s sharer) bool { return s.n == 0 })
}

// gatherOldest moves the hops whose next result is the oldest to the front, and returns them.
func gatherOldest(all []sharer) []sharer {
	n := 1
	for i := 1; i < len(all); i++ {
		switch order, oldest := all[i].next().Order, all[0].next().Order; {
		case order < oldest:
			all[0], all[i], n = all[i], all[0], 1
		case order == oldest:
			all[n], all[i] = all[i], all[n]
			n++
		}
	}
	return all[:n]
}

// plan moves the hops that can send a run together to the front. It returns its length, and how many they are.
func (p *Port) plan(group []sharer) (n, recipients int) {
	most := 0
	for i := range group {
		if group[i].n > group[most].n {
			most = i
		}
	}
	group[0], group[most] = group[most], group[0]
	first := group[0]
	n, size := first.alike(0, min(first.n, wire.MaxSharedRun))
	if n*size < p.ShareFrom {
		if after, size := first.alike(n, wire.MaxSharedRun); after*size >= p.ShareFrom {
			return n, 1 // a longer run would cut into what can be shared
		}
		return first.n, 1
	}
	room := wire.RecipientsIn(packet.RunRoom(size, n))
	for i := 0; i < len(group) && recipients < room; i++ {
		if group[i].n >= n && group[i].has(first.queue, n) {
			group[recipients], group[i] = group[i], group[recipients]
			recipients++
		}
	}
	return n, recipients
}

// alike counts the results from one on, up to most, that could make a shared run. It also returns their datagrams'
// size, or 0 if they may not be shared. The results of one leader are for the same ranks.
func (s *sharer) alike(from, most int) (n, size int) {
	if from == s.queue.Len() {
		return 0, 0
	}
	head := *s.queue.At(from)
	for n = 1; n < most && from+n < s.queue.Len(); n++ {
		if f := *s.queue.At(from + n); f.Leader != head.Leader || len(f.Payload) != len(head.Payload) || f.Shareable() != head.Shareable() {
			break
		}
	}
	if !head.Shareable() {
		return n, 0
	}
	return n, wire.DataHeaderLen(s.Size) + len(head.Payload)
}

// has reports whether the hop's next n results are those of a queue.
func (s *sharer) has(queue *packet.Queue[*packet.Fragment], n int) bool {
	for i := range n {
		if *s.queue.At(i) != *queue.At(i) {
			return false
		}
	}
	return true
}

func (p *Port) sendShared(now packet.Time, group []sharer, n int) {
	first, numbering := &group[0], &p.numbering
	head, last, bytes := first.next(), *first.queue.At(n - 1), 0
	numbering.Sender, numbering.Run, numbering.Packets, numbering.Count, p.paths = first.Self, numbering.Run+runStep, n, len(group), p.paths[:0]
	for i := range group {
		s := &group[i]
		via := s.routeFor(now, s.grant)
		numbering.Recipients[i] = wire.Recipient{Rank: s.Rank, First: s.out.oldest + wire.Seq(s.out.sent.Len()), QP: uint8(via), AckNow: s.ackNow}
		s.level, p.paths = head.Level, append(p.paths, s.pathOf(via))
	}
	p.out.Cut()
	for i := range n {
		f := *first.queue.At(i)
		datagram := first.encode(&wire.HopHeader{Sender: first.Self, Seq: numbering.Run + wire.Seq(i), Level: f.Level, HopLimit: f.HopLimit, Shared: true}, f)
		p.out.Data(p.paths[0], datagram)
		bytes += len(datagram)
	}
	p.out.Data(p.paths[0], numbering.Append(p.out.Tail()))
	p.out.Repeat(p.paths[1:])
	for i := range group {
		s, recipient := &group[i], &numbering.Recipients[i]
		for range n {
			s.out.add(now, route(recipient.QP), s.queue.Pop())
		}
		s.n, s.waiting, s.Bytes.Sent = n, s.waiting-n, s.Bytes.Sent+uint64(bytes)
		s.endRun(now, s.grant, recipient.First+wire.Seq(n-1), last)
		s.probeMTU(now, route(recipient.QP))
	}
	p.Sent, p.Shared = p.Sent+uint64(n*len(group)), p.Shared+uint64(n*len(group))
}
