package collective

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

const (
	// maxOffers is how many of its oldest Sends to one rank a sender offers. Later ones wait until one of those ends.
	maxOffers = 1 << 14
	// So many of those may bring their values along, if these are no longer than eagerBytes and fit a datagram.
	maxEager   = 16
	eagerBytes = 4 << 10
)

// A channel has the Sends to and Recvs from one peer. Each direction numbers its Sends from 0.
type channel struct {
	peer wire.Rank

	sends   line
	started wire.Operation // Sends so far
	offered int            // of sends, which are the oldest
	eager   int            // of those
	flow    *steer.Flow    // nil until the first large one

	recvs     line                          // that name the peer, or have met one of its Sends
	heard     wire.Operation                // all offers before this one have come
	early     map[wire.Operation]*offer     // that have overtaken another
	unmatched []*offer                      // in order
	held      int                           // how many of both have values
	receiving map[wire.Operation]*Operation // Recvs, by the number of their Send
}

func newChannel(peer wire.Rank) *channel {
	return &channel{peer: peer, early: map[wire.Operation]*offer{}, receiving: map[wire.Operation]*Operation{}}
}

// send returns the Send with a number, if it has been offered and has not ended.
func (c *channel) send(number wire.Operation) *Operation {
	i, found := slices.BinarySearchFunc(c.sends.ops[:c.offered], number, func(op *Operation, n wire.Operation) int { return cmp.Compare(op.number, n) })
	if !found {
		return nil
	}
	return c.sends.ops[i]
}

// received is the first of the peer's Sends that has not arrived whole.
func (c *channel) received() wire.Operation {
	first := c.heard
	if len(c.unmatched) > 0 {
		first = c.unmatched[0].number
	}
	for number := range c.receiving {
		first = min(first, number)
	}
	return first
}

// admits reports whether an offer is new, and within what a sender may have on its way.
func (c *channel) admits(number wire.Operation, values []byte) bool {
	if len(values) > eagerBytes || len(values) > 0 && c.held == maxEager {
		return false
	}
	return number-c.heard < maxOffers && c.early[number] == nil && len(c.early)+len(c.unmatched) < maxOffers
}

// firstFor returns the oldest offer that a Recv takes, or nil.
func (c *channel) firstFor(op *Operation) *offer {
	if i := slices.IndexFunc(c.unmatched, op.takes); i >= 0 {
		return c.unmatched[i]
	}
	return nil
}
