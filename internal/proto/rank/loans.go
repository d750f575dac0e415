package rank

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// loans are the parts of Src that a flight's partials are sent from, by datagram. A hop has nearly always had
// its acknowledgement when the result comes. If not, it gets a copy, since the result may overwrite the values,
// and the caller then has the buffer back.
type loans [64]packet.Borrowed

// lendValues returns a fragment for this rank's values of a datagram.
func (g *Group) lendValues(f *flight, datagram int, label *wire.Label, values []byte) *packet.Fragment {
	if f.datagrams == 1 { // its acknowledgement is in no hurry
		return g.node.fragments.Copy(label, values)
	}
	switch n := len(g.spareLoans); {
	case f.loans != nil:
	case n > 0:
		f.loans, g.spareLoans = g.spareLoans[n-1], g.spareLoans[:n-1]
	default:
		f.loans = new(loans)
	}
	return g.node.fragments.Borrow(label, values, &f.loans[datagram])
}

// callIn ends the loans of some datagrams.
func (f *flight) callIn(datagrams uint64) {
	for f.loans != nil && datagrams != 0 {
		f.loans[pop(&datagrams)].Return()
	}
}

// endLoans is for a flight that has landed or failed.
func (g *Group) endLoans(f *flight) {
	if f.loans != nil {
		f.callIn(f.missing)
		f.loans, g.spareLoans = nil, append(g.spareLoans, f.loans)
	}
}
