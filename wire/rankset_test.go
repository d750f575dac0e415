package wire

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// A model is a set as one bool for each rank.
type model []bool

func (m model) ranks() (ranks []Rank) {
	for r, in := range m {
		if in {
			ranks = append(ranks, Rank(r))
		}
	}
	return ranks
}

// fits counts the runs of equal words that are not zero.
func (m model) fits() bool {
	runs, previous := 0, uint64(0)
	for chunk := range slices.Chunk(m, 64) {
		var word uint64
		for i, in := range chunk {
			word |= uint64(bit(in)) << i
		}
		if word != 0 && word != previous {
			runs++
		}
		previous = word
	}
	return runs <= 8
}

func between(first, end int) RankSet {
	s, below := Everyone(end), Everyone(first)
	s.Remove(&below)
	return s
}

func TestRankSetAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 33, 64, 65, 512, 513, 5000, MaxRanks} {
		var s RankSet
		m, overflows := make(model, size), 0
		for range 80 {
			first, add := random.IntN(size), random.IntN(3) > 0
			end := min(size, first+1+random.IntN(size)>>random.IntN(17))
			operand, next := between(first, end), slices.Clone(m)
			require.Equal(t, len(m[first:end].ranks()), s.Shared(&operand))
			copy(next[first:], slices.Repeat(model{add}, end-first))
			change := s.Remove
			if add {
				change = s.Add
			}
			require.Equal(t, next.fits(), change(&operand))
			if next.fits() {
				m = next
			} else {
				overflows++
			}
			requireSame(t, m, &s, Rank(first), Rank(end-1), Rank(random.IntN(size)))
		}
		require.True(t, size < 5000 || overflows > 0, "no set of %d ranks overflowed", size)
	}
}

func requireSame(t *testing.T, m model, s *RankSet, samples ...Rank) {
	ranks := m.ranks()
	require.True(t, slices.Equal(ranks, slices.Collect(s.All())))
	require.Equal(t, len(ranks), s.Len())
	for _, r := range samples {
		require.Equal(t, m[r], s.Has(r))
	}
	if len(ranks) > 0 {
		top := int(ranks[len(ranks)-1])
		require.True(t, s.Below(top+1) && !s.Below(top))
	}
	var parsed RankSet
	require.True(t, parsed.parseRuns(s.appendRuns(nil, maxRuns)))
	require.Equal(t, *s, parsed)
}

func TestRankSetThatWouldOverflowIsLeftAlone(t *testing.T) {
	full, ninth := setOf(0, 200, 400, 600, 800, 1000, 1200, 1400), Only(65535)
	s := full
	require.False(t, s.Add(&ninth))
	require.Equal(t, full, s)

	s = Everyone(MaxRanks)
	require.False(t, s.Remove(&full))
	require.Equal(t, MaxRanks, s.Len())
	require.True(t, s.Remove(&ninth))
	require.Equal(t, Everyone(MaxRanks-1), s)
}

func TestDataHeaderLen(t *testing.T) {
	for size, want := range map[int]int{1: 64, 32: 64, 33: 68, 512: 124, 513: 156, MaxRanks: 156} {
		require.Equal(t, want, DataHeaderLen(size))
	}
}
