package collective

import (
	"math/bits"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// admission says what a leader is to do with a partial.
type admission int

// The admissions.
const (
	discard admission = iota // some of its ranks are in the sum already
	merge                    // none are: add it
	replace                  // it has all that the sum has, and more: it becomes the sum
)

// ledger records which ranks are in the sum of each block of a stripe. Unlike a wire.RankSet it can hold
// any set, so a lone contribution that is missing is always admitted.
type ledger struct {
	words  int
	bits   []uint64
	counts []int
}

// reset empties the ledger, for a stripe of so many blocks in a job of the given size.
func (l *ledger) reset(blocks, size int) {
	l.words = (size + 63) / 64
	l.bits = slices.Grow(l.bits[:0], blocks*l.words)[:blocks*l.words]
	l.counts = slices.Grow(l.counts[:0], blocks)[:blocks]
	clear(l.bits)
	clear(l.counts)
}

// admit judges a partial of the given ranks, and records them unless it is to be discarded.
// The first partial of a block replaces the empty sum.
func (l *ledger) admit(block int, ranks *wire.RankSet) admission {
	row, shared := l.row(block), 0
	for w, mask := range ranks.Words() {
		shared += bits.OnesCount64(row[w] & mask)
	}
	n, verdict := ranks.Len(), merge
	if shared == l.counts[block] && n > shared {
		verdict = replace
	} else if shared > 0 {
		return discard
	}
	for w, mask := range ranks.Words() {
		row[w] |= mask
	}
	l.counts[block] += n - shared
	return verdict
}

// count is the number of ranks in a block's sum.
func (l *ledger) count(block int) int { return l.counts[block] }

// has reports whether a rank is in a block's sum.
func (l *ledger) has(block int, r wire.Rank) bool { return l.row(block)[r/64]>>(r%64)&1 != 0 }

func (l *ledger) row(block int) []uint64 { return l.bits[block*l.words:][:l.words] }
