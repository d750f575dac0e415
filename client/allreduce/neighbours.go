package allreduce

import (
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// neighbours are the other endpoints of this host that some group has a rank on. One pair of rings serves all the groups
// that two endpoints have in common.
type neighbours struct {
	cards  []wire.Card // with the endpoint as the Nonce; oldest first, so a port counts as its latest holder's
	groups map[wire.Nonce]int
}

// replace takes in that a group has other neighbours, and reports whether that changes the cards.
func (n *neighbours) replace(old, next []wire.Card) (changed bool) {
	if n.groups == nil {
		n.groups = map[wire.Nonce]int{}
	}
	for _, card := range next {
		card.Nonce = card.Home()
		n.groups[card.Nonce]++
		if n.groups[card.Nonce] == 1 {
			n.cards, changed = append(n.cards, card), true
		}
	}
	for i := range old {
		home := old[i].Home()
		n.groups[home]--
		if n.groups[home] == 0 {
			delete(n.groups, home)
			n.cards, changed = slices.DeleteFunc(n.cards, func(c wire.Card) bool { return c.Nonce == home }), true
		}
	}
	return changed
}
