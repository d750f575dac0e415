package join

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/wire"
)

// Table is the membership of one epoch. Nobody changes it once it is made.
type Table struct {
	Epoch wire.Epoch
	Cards []wire.Card // by rank
}

// Find returns the rank of the process with the given nonce.
func (t *Table) Find(nonce wire.Nonce) (wire.Rank, bool) {
	i := slices.IndexFunc(t.Cards, func(c wire.Card) bool { return c.Nonce == nonce })
	return wire.Rank(i), i >= 0
}

// Next returns the table that a decision describes, and each member's rank in t: -1 for a newcomer.
func (t *Table) Next(d *wire.Decision) (next *Table, old []int) {
	next = &Table{Epoch: d.Epoch}
	for r, card := range t.Cards {
		if _, gone := slices.BinarySearch(d.Gone, wire.Rank(r)); !gone {
			next.Cards, old = append(next.Cards, card), append(old, r)
		}
	}
	for _, card := range d.Newcomers {
		next.Cards, old = append(next.Cards, card), append(old, -1)
	}
	return next, old
}

func (t *Table) page(first wire.Rank) *wire.Page {
	cards := t.Cards[first:]
	return &wire.Page{Epoch: t.Epoch, Size: len(t.Cards), First: first, Cards: cards[:min(len(cards), maxlen.PageCards)]}
}

// Rails returns the rails on which one process may try to reach another, best first: loopback if they
// share it, and otherwise the rest. Each Datagram is cut to what the sender's own interfaces carry.
func Rails(from, to *wire.Card) []wire.Rail {
	var rails []wire.Rail
	for _, theirs := range to.Rails {
		var most uint16
		for _, ours := range from.Rails {
			a, b := ours.Addr.Addr(), theirs.Addr.Addr()
			if a == b && from.Host != to.Host {
				most = 0 // every host has this address, as on docker0: it leads back to the sender's own
				break
			}
			if a.Is4() == b.Is4() && a.IsLoopback() == b.IsLoopback() && a.IsLoopback() == (from.Host == to.Host) {
				most = max(most, ours.Datagram)
			}
		}
		if most > 0 {
			rails = append(rails, wire.Rail{Addr: theirs.Addr, Datagram: min(most, theirs.Datagram, wire.MaxDatagram)})
		}
	}
	return rails
}
