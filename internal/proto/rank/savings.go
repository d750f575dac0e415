package rank

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/worth"
	"github.com/braid-collectives/braid/wire"
)

// savings feeds a Node's worth.Meter during one epoch. It knows which values cross a link, and so count.
type savings struct {
	meter   *worth.Meter
	traffic *uint64 // the bytes that the Node's hops have moved over links
	view    *member.View
	calls   *collective.Queue
	linked  []bool // by rank: values to and from it cross a link
}

func newSavings(meter *worth.Meter, traffic *uint64, view *member.View, calls *collective.Queue) savings {
	linked := slices.Repeat([]bool{true}, view.Size)
	linked[view.Self] = false
	return savings{meter: meter, traffic: traffic, view: view, calls: calls, linked: linked}
}

// begin follows the setup. Of the other ranks on this host, it returns those whose hops take no link. That is all of
// them, unless the whole group sends packets on one host: then the loopback is the link.
func (s *savings) begin(sameHost []wire.Rank, datagram int, inMemory bool) (unlinked []wire.Rank) {
	if len(sameHost) < s.view.Size-1 || inMemory {
		unlinked = sameHost
	}
	for _, r := range unlinked {
		s.linked[r] = false
	}
	place := worth.Place{Size: s.view.Size, Sharing: 1 + len(unlinked), Datagram: datagram}
	if inMemory {
		place = worth.Place{}
	}
	s.meter.Begin(place, *s.traffic)
	return unlinked
}

// start comes before a collective is pushed.
func (s *savings) start(now packet.Time) {
	if s.calls.Len() == 0 {
		s.meter.Start(now)
	}
}

func (s *savings) complete(now packet.Time, op *collective.Operation) {
	s.meter.Count(op.Signature.Collective, len(op.Dst), len(op.Src))
	for r := 0; op.Parts != nil && r < s.view.Size; r++ {
		s.countDirect(wire.Rank(r), len(op.Parts.Out[r])+len(op.Parts.In[r]))
	}
	s.meter.Complete(now, op.Length(), *s.traffic)
}

// countDirect counts values that go straight between this rank and another.
func (s *savings) countDirect(peer wire.Rank, bytes int) {
	if bytes > 0 && int(peer) < len(s.linked) && s.linked[peer] {
		s.meter.Pass(bytes)
	}
}

// ofEpoch is the worth of this epoch so far.
func (s *savings) ofEpoch(now packet.Time) wire.Worth {
	s.settle()
	return s.meter.Epoch(now, s.calls.ProgressAt())
}

// total is that of all the Node's epochs.
func (s *savings) total(now packet.Time) wire.Worth {
	s.settle()
	return s.meter.Total(now, s.calls.ProgressAt())
}

// settle brings the meter up to date, unless some of the traffic is of a collective that has not completed.
func (s *savings) settle() {
	if s.calls.Len() == 0 && !s.view.Broken() {
		s.meter.Settle(*s.traffic)
	}
}
