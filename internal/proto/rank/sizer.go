package rank

import (
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/pmtu"
	"github.com/braid-collectives/braid/wire"
)

// A sizer finds the longest datagram that reaches a peer on any rail. It searches the rail that answered first, which
// is often a management network. The others are only tried at the length that their interfaces allow, if that is more.
type sizer struct {
	first     pmtu.Search
	top, best int // over all rails: what the interfaces allow, and what has got through
}

func newSizer(rails []wire.Rail) (s sizer) {
	for _, rail := range rails {
		s.top = max(s.top, int(rail.Datagram))
	}
	return s
}

// wants reports whether a probe of that length on a further rail could add anything.
func (s *sizer) wants(length int) bool { return length > s.best }

// answered takes in the length of a probe that got through. A short one ends a round on whichever rail it went.
func (s *sizer) answered(length int, onFirst bool) {
	if onFirst || length < wire.MinDatagram {
		s.first.Answered(length)
	}
	s.best = max(s.best, s.first.Best, min(length, s.top))
}

func (s *sizer) done() bool { return s.first.Done() && s.best >= s.top || s.first.Exhausted() }

// noteNarrow keeps in a report the narrowest path that carries less than its ends allow, or than it did.
func noteNarrow(r *wire.Report, to wire.Party, atSetup *pmtu.Search, h *hop.Hop) {
	carried, wanted, narrow := h.Narrowed()
	if !narrow {
		carried, wanted, narrow = atSetup.Best, atSetup.Top, atSetup.Done() && atSetup.Best < atSetup.Top
	}
	if narrow && (r.Narrow == nil || carried < int(r.Narrow.Carried)) {
		r.Narrow = &wire.Narrow{To: to, Carried: uint16(carried), Wanted: uint16(wanted)}
	}
}
