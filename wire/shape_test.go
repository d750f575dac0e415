package wire

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommonHeadersAreShortInAJobOfAnySize(t *testing.T) {
	for _, size := range []int{8, 33, 512, 5000, MaxRanks} {
		label := Label{Signature: Signature{Collective: AllReduce, Type: Float32, Op: Sum, Count: 1 << 20}, Operation: 9, Block: 4000, Width: 256, Leader: 5}
		leader := Only(label.Leader)
		label.Ranks = Only(2)
		require.Equal(t, 41, label.HeaderLen(size, 2), "a rank's own")
		for _, label.Ranks = range []RankSet{Everyone(size), rangeOf(3, Rank(size-2))} {
			require.Equal(t, 45, label.HeaderLen(size, 2))
			require.True(t, label.Ranks.Remove(&leader))
			require.Equal(t, 45, label.HeaderLen(size, 2))
		}
	}
}

// anyLength returns a number below 2^bits, short ones as often as long.
func anyLength(random *rand.Rand, bits int) uint64 {
	return random.Uint64() >> (64 - random.IntN(bits+1))
}

func anySet(random *rand.Rand, size int, sender, leader Rank) RankSet {
	s := Only(sender)
	for n := random.IntN(6); n > 0; n-- {
		first := random.IntN(size)
		other := rangeOf(Rank(first), Rank(min(size-1, first+int(anyLength(random, 12)))))
		if n == 3 {
			s = other
		}
		s.Add(&other)
	}
	if s.Len() > 1 && random.IntN(2) == 0 {
		without := Only(leader)
		s.Remove(&without)
	}
	return s
}

func TestEveryLabelSurvivesItsShapeAndFitsItsRoom(t *testing.T) {
	random, forms := rand.New(rand.NewPCG(1, 2)), map[setForm]bool{}
	for range 20000 {
		size := 1 + int(anyLength(random, 16))
		hop := HopHeader{Sender: Sender{Rank: Rank(random.IntN(size))}}
		label := Label{Kind: KindPartial, Operation: Operation(anyLength(random, 64)), Leader: Rank(random.IntN(size)), Width: 1 + uint32(anyLength(random, 13))}
		label.Signature = Signature{Collective: Broadcast, Type: Uint8, Count: anyLength(random, 48), Root: Rank(anyLength(random, 2)), Tag: Tag(anyLength(random, 4))}
		label.Ranks = anySet(random, size, hop.Rank, label.Leader)
		first := label.HeaderLen(size, hop.Rank)
		label.Block = Block(random.Uint64N(uint64(label.Signature.Blocks(int(label.Width)))))

		var d Data
		b := AppendData(nil, size, &hop, &label, nil, 0)
		if err := d.Parse(b); err != nil || d.Label != label {
			t.Fatalf("%+v came back as %+v: %v", label, d.Label, err)
		}
		require.Len(t, b, first, "all blocks have the length of the first")
		require.LessOrEqual(t, len(b), DataHeaderLen(size))
		forms[shapeIn(b).set] = true
	}
	require.Len(t, forms, int(setForms))
}

func TestTheLongestHeadFillsAPreamble(t *testing.T) {
	label := Label{Operation: 1 << 63, Frame: true, Signature: Signature{Count: maxCount, Tag: 1}, Ranks: setOf(0, 200, 400, 600, 800, 1000, 1200, 1400)}
	require.Equal(t, PreambleLen-preambleFixedLen, label.HeaderLen(MaxRanks, 0))
}
