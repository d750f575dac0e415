//go:build !portable

package shm

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// A summary is what a rank posts of its parts, with their first pieces.
type summary struct {
	balance uint64
	longest int64 // of those that it sends
}

// lengths are those of a rank's two parts with another.
type lengths struct{ out, in int64 }

const lengthsSize = 16

// moveUneven is move for parts of any lengths. All ranks take as many steps as the longest needs.
func (e *Engine) moveUneven(c *Call) error {
	p, even := c.Parts, c.Even()
	personal := even.Collective == wire.Scatter || even.Collective == wire.AllToAll
	width, lane := slotSize(e.Size), 0
	if personal {
		width /= e.Size
		lane = e.Rank * width
	}
	own := summary{balance: p.Balance()}
	for r, part := range p.Out {
		if r != e.Rank {
			own.longest = max(own.longest, int64(len(part)))
		}
	}
	if slices.ContainsFunc(p.Out, isLong) || slices.ContainsFunc(p.In, isLong) {
		e.Lingering()
	}
	*at[summary](e.next().brief[:], 0) = own
	for i, steps := 0, 1; i < steps; i++ {
		if personal {
			e.postEach(p.Out, i, width)
		} else if own.longest > 0 {
			copy(e.next().data, piece(p.Out[even.Root], i, width))
		}
		if err := e.step(); err != nil {
			return err
		}
		if i == 0 {
			all := e.summarize()
			if all.balance != 0 {
				return e.unlikeParts(c)
			}
			steps = ceil(int(all.longest), width)
		}
		for r, s := range e.posted() {
			if r != e.Rank {
				copy(piece(p.In[r], i, width), s.data[lane:])
			}
		}
	}
	copy(p.In[e.Rank], p.Out[e.Rank])
	return nil
}

func isLong(part []byte) bool { return len(part) > slotBytes }

// postEach fills the next slot with the i-th piece of each other rank's part.
func (e *Engine) postEach(parts [][]byte, i, width int) {
	for r, part := range parts {
		if r != e.Rank {
			copy(e.next().data[r*width:], piece(part, i, width))
		}
	}
}

func (e *Engine) summarize() (all summary) {
	for _, s := range e.posted() {
		one := at[summary](s.brief[:], 0)
		all.balance += one.balance
		all.longest = max(all.longest, one.longest)
	}
	return all
}

// unlikeParts takes one more step, in which all show their lengths, to name a pair that differs.
func (e *Engine) unlikeParts(c *Call) error {
	for r := range e.Size {
		*at[lengths](e.next().data, r*lengthsSize) = lengths{int64(len(c.Parts.Out[r])), int64(len(c.Parts.In[r]))}
	}
	if err := e.step(); err != nil {
		return err
	}
	for from, sender := range e.posted() {
		for to, receiver := range e.posted() {
			sent, expected := at[lengths](sender.data, to*lengthsSize).out, at[lengths](receiver.data, from*lengthsSize).in
			if sent != expected {
				return &MismatchError{collective.UnlikeParts(c.Signature, wire.Rank(from), wire.Rank(to), int(sent), int(expected))}
			}
		}
	}
	return &MismatchError{[]wire.Call{{Signature: c.Signature, Ranks: []wire.Rank{wire.Rank(e.Rank)}}}} // a rank has garbled its slot
}
