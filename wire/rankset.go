package wire

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/braid-collectives/braid/internal/text/ranklist"
)

const (
	maxRuns     = 8
	maxWords    = MaxRanks / 64
	bitmapRanks = 64 * maxRuns // up to here every set fits, and can travel as a plain bitmap
	runLen      = 12
)

// RankSet is a set of ranks of fixed size; the zero value is empty, and == compares sets.
//
// It is a bitmap in 64-bit words, kept as at most eight runs of equal, non-zero words. So it holds any
// set of the first 512 ranks, and beyond that any few ranges or small clusters. An operation whose
// answer would not fit says so.
type RankSet struct {
	mask        [maxRuns]uint64
	first, last [maxRuns]uint16 // word numbers, ascending
	runs        uint8
}

// Only returns the set of one rank.
func Only(r Rank) RankSet {
	var s RankSet
	s.push(int(r/64), int(r/64), 1<<(r%64))
	return s
}

// Everyone returns the ranks of a job of the given size.
func Everyone(size int) RankSet {
	var s RankSet
	if size >= 64 {
		s.push(0, size/64-1, ^uint64(0))
	}
	s.push(size/64, size/64, 1<<(size%64)-1)
	return s
}

// rangeOf returns the ranks from first to last.
func rangeOf(first, last Rank) (s RankSet) {
	low, high := int(first/64), int(last/64)
	from, upTo := ^uint64(0)<<(first%64), ^uint64(0)>>(63-last%64)
	if low == high {
		s.push(low, high, from&upTo)
		return s
	}
	s.push(low, low, from)
	if low+1 < high {
		s.push(low+1, high-1, ^uint64(0))
	}
	s.push(high, high, upTo)
	return s
}

// bounds returns the lowest and the highest rank of a set that is not empty.
func (s *RankSet) bounds() (first, last Rank) {
	top := s.runs - 1
	return Rank(int(s.first[0])*64 + bits.TrailingZeros64(s.mask[0])), Rank(int(s.last[top])*64 + bits.Len64(s.mask[top]) - 1)
}

// push adds words above all that s has.
func (s *RankSet) push(first, last int, mask uint64) bool {
	n := s.runs
	switch {
	case mask == 0:
	case n > 0 && s.mask[n-1] == mask && int(s.last[n-1])+1 == first:
		s.last[n-1] = uint16(last)
	case n == maxRuns:
		return false
	default:
		s.mask[n], s.first[n], s.last[n] = mask, uint16(first), uint16(last)
		s.runs++
	}
	return true
}

// at returns word w, and the last word up to which all are the same.
func (s *RankSet) at(w int) (mask uint64, last int) {
	for i := range s.runs {
		if w < int(s.first[i]) {
			return 0, int(s.first[i]) - 1
		}
		if w <= int(s.last[i]) {
			return s.mask[i], int(s.last[i])
		}
	}
	return 0, maxWords - 1
}

// Has reports whether r is in s.
func (s *RankSet) Has(r Rank) bool {
	mask, _ := s.at(int(r / 64))
	return mask>>(r%64)&1 != 0
}

// Len is the number of ranks in s.
func (s *RankSet) Len() int {
	n := 0
	for i := range s.runs {
		n += bits.OnesCount64(s.mask[i]) * int(s.last[i]-s.first[i]+1)
	}
	return n
}

// Shared is the number of ranks that are in both s and t.
func (s *RankSet) Shared(t *RankSet) int {
	n := 0
	for i := range s.runs {
		for j := range t.runs {
			if words := int(min(s.last[i], t.last[j])) - int(max(s.first[i], t.first[j])) + 1; words > 0 {
				n += bits.OnesCount64(s.mask[i]&t.mask[j]) * words
			}
		}
	}
	return n
}

// Below reports whether all of s belongs to a job of the given size.
func (s *RankSet) Below(size int) bool {
	return s.runs == 0 || int(s.last[s.runs-1])*64+bits.Len64(s.mask[s.runs-1]) <= size
}

// Add puts the ranks of t into s. If the union does not fit, it reports false and leaves s alone.
func (s *RankSet) Add(t *RankSet) bool {
	if s.runs == 1 && t.runs == 1 && s.first[0] == t.first[0] && s.last[0] == t.last[0] {
		s.mask[0] |= t.mask[0]
		return true
	}
	return s.combine(t, func(a, b uint64) uint64 { return a | b })
}

// Remove takes the ranks of t out of s. If the rest does not fit, it reports false and leaves s alone.
func (s *RankSet) Remove(t *RankSet) bool {
	return s.combine(t, func(a, b uint64) uint64 { return a &^ b })
}

// Keep takes all but the ranks of t out of s. If the rest does not fit, it reports false and leaves s alone.
func (s *RankSet) Keep(t *RankSet) bool {
	return s.combine(t, func(a, b uint64) uint64 { return a & b })
}

func (s *RankSet) combine(t *RankSet, op func(a, b uint64) uint64) bool {
	var out RankSet
	for w := 0; w < maxWords; {
		a, lastA := s.at(w)
		b, lastB := t.at(w)
		last := min(lastA, lastB)
		if !out.push(w, last, op(a, b)) {
			return false
		}
		w = last + 1
	}
	*s = out
	return true
}

// Words yields the number and bits of each word of the bitmap that is not zero.
func (s *RankSet) Words() iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		for i := range s.runs {
			for w := int(s.first[i]); w <= int(s.last[i]); w++ {
				if !yield(w, s.mask[i]) {
					return
				}
			}
		}
	}
}

// All yields the ranks in ascending order.
func (s *RankSet) All() iter.Seq[Rank] {
	return func(yield func(Rank) bool) {
		for w, mask := range s.Words() {
			for ; mask != 0; mask &= mask - 1 {
				if !yield(Rank(w*64 + bits.TrailingZeros64(mask))) {
					return
				}
			}
		}
	}
}

func (s RankSet) String() string { return ranklist.Format(slices.Collect(s.All())) }

// setLen is the length of the longest set in a job of the given size.
func setLen(size int) int {
	if size <= bitmapRanks {
		return (size + 31) / 32 * 4
	}
	return maxRuns * runLen
}

// appendRuns appends n runs, which is at least as many as s has. The rest are zeros.
func (s *RankSet) appendRuns(dst []byte, n int) []byte {
	for i := range n {
		dst = le.AppendUint64(le.AppendUint16(le.AppendUint16(dst, s.first[i]), s.last[i]), s.mask[i])
	}
	return dst
}

func (s *RankSet) appendBitmap(dst []byte, length int) []byte {
	for half := range length / 4 {
		mask, _ := s.at(half / 2)
		dst = le.AppendUint32(dst, uint32(mask>>(half%2*32)))
	}
	return dst
}

// parseBitmap reads at most bitmapRanks bits.
func (s *RankSet) parseBitmap(b []byte) {
	*s = RankSet{}
	w := 0
	for ; len(b) >= 8; w, b = w+1, b[8:] {
		s.push(w, w, le.Uint64(b))
	}
	if len(b) >= 4 {
		s.push(w, w, uint64(le.Uint32(b)))
	}
}

// parseRuns accepts only what appendRuns writes.
func (s *RankSet) parseRuns(b []byte) bool {
	*s = RankSet{}
	var written RankSet
	next := 0
	for i := range len(b) / runLen {
		run := b[i*runLen:]
		written.first[i], written.last[i], written.mask[i] = le.Uint16(run), le.Uint16(run[2:]), le.Uint64(run[4:])
		if first, last := int(written.first[i]), int(written.last[i]); next <= first && first <= last && last < maxWords {
			s.push(first, last, written.mask[i])
			next = last + 1
		}
	}
	written.runs = s.runs
	return written == *s
}
