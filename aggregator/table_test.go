package aggregator

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

const never = time.Duration(math.MaxInt64)

// A bench is a Table to which rank r gives 1<<(r%64) in every element, so that a sum shows who is in it.
type bench struct {
	*Table
	t        *testing.T
	now      time.Duration
	job      wire.Token
	label    wire.Label
	expected int
	distance time.Duration
	emitted  []string
}

func newBench(t *testing.T, memory int64, expected int) *bench {
	sum := wire.Signature{Collective: wire.AllReduce, Type: wire.Uint64, Op: wire.Sum, Count: 1 << 30}
	b := &bench{t: t, expected: expected, label: wire.Label{Kind: wire.KindPartial, Signature: sum, Width: 16}}
	b.Table = New(Config{Memory: memory, Emit: func(_ wire.Token, l *wire.Label, payload []byte) {
		require.True(t, slices.Equal(values(l), payload), "the sum of %v", l.Ranks)
		b.emitted = append(b.emitted, fmt.Sprintf("%d: %v", l.Block, l.Ranks))
	}})
	t.Cleanup(b.Close)
	return b
}

func values(l *wire.Label) []byte {
	if !l.Signature.Reduces() {
		return nil
	}
	var sum uint64
	for r := range l.Ranks.All() {
		sum += 1 << (r % 64)
	}
	return slices.Repeat(binary.LittleEndian.AppendUint64(nil, sum), int(l.Width))
}

func (b *bench) add(block wire.Block, ranks ...wire.Rank) {
	l := b.label
	l.Block = block
	for _, r := range ranks {
		only := wire.Only(r)
		l.Ranks.Add(&only)
	}
	b.AddFrom(b.now, b.job, &l, values(&l), b.expected, b.distance)
}

func (b *bench) wait(d time.Duration) {
	for end := b.now + d; b.now < end; {
		b.now = min(end, max(b.now, b.Deadline()))
		b.Expire(b.now)
	}
}

// sent checks what has been passed on since it was last called.
func (b *bench) sent(want ...string) {
	b.t.Helper()
	require.Equal(b.t, want, b.emitted)
	b.emitted = nil
}

func TestSumLeavesWhenAllAreIn(t *testing.T) {
	for _, sig := range []wire.Signature{newBench(t, 0, 0).label.Signature, {Collective: wire.Barrier, Type: wire.Uint8}} {
		b := newBench(t, 1<<20, 4)
		b.label.Signature = sig
		b.add(0, 1)
		b.add(0, 2, 4)
		b.sent()
		b.add(0, 3)
		b.sent("0: ranks 1-4")
		require.Equal(t, []any{uint64(2), 0}, []any{b.Stats().Merged, b.Stats().Entries})
	}
}

func TestWholePartialTakesNoSlot(t *testing.T) {
	b := newBench(t, 1<<20, 2)
	b.add(0, 1, 2)
	b.sent("0: ranks 1-2")
	require.Zero(t, b.Stats())
}

func TestDuplicateIsDroppedAndOverlapPassedOn(t *testing.T) {
	b := newBench(t, 1<<20, 4)
	b.add(0, 1, 2)
	b.add(0, 2)
	b.sent()
	b.add(0, 2, 3)
	b.sent("0: ranks 2-3")
	b.add(0, 4)
	b.sent("0: ranks 1-2,4")
	require.EqualValues(t, 1, b.Stats().Declined)
}

func TestStragglersDoNotWaitForThoseWhoPassed(t *testing.T) {
	b := newBench(t, 1<<20, 4)
	b.add(0, 1)
	b.wait(backstop - 1)
	b.add(0, 2)
	b.sent()
	b.wait(1)
	b.sent("0: ranks 1-2")
	b.add(0, 3)
	b.add(0, 4)
	b.sent("0: ranks 3-4")
	require.Zero(t, b.Stats().Entries)
}

func TestFarRanksAreWaitedForLongerAndHoldUpNoOthers(t *testing.T) {
	b := newBench(t, 1<<20, 4)
	for block, distance := range []time.Duration{time.Hour, 300 * time.Millisecond, time.Millisecond} {
		b.distance = distance
		b.add(wire.Block(block), 1)
	}
	for _, next := range []struct {
		at   time.Duration
		want string
	}{{100 * time.Millisecond, "2: rank 1"}, {700 * time.Millisecond, "1: rank 1"}, {1600 * time.Millisecond, "0: rank 1"}} {
		b.wait(next.at - b.now - 1)
		b.sent()
		b.wait(1)
		b.sent(next.want)
	}
}

type fixedTimer time.Duration

func (f fixedTimer) Wait() time.Duration { return time.Duration(f) }
func (fixedTimer) Observe(time.Duration) {}

func TestTheLastFewRanksAndDivertedOnesGetAShortWait(t *testing.T) {
	const timer = fixedTimer(8 * time.Millisecond)
	b := newBench(t, 1<<20, 4)
	add := func(add func(time.Duration, wire.Token, *wire.Label, []byte, int, Timer), block wire.Block, ranks ...wire.Rank) {
		for _, r := range ranks {
			l := b.label
			l.Block, l.Ranks = block, wire.Only(r)
			add(b.now, b.job, &l, values(&l), b.expected, timer)
		}
	}
	add(b.AddBriefly, 0, 1, 2)
	add(b.AddBriefly, 1, 1, 2, 3)
	add(b.AddDiverted, 2, 1, 2)
	add(b.AddBriefly, 3, 1, 2)
	b.wait(2*time.Millisecond - 1)
	b.sent()
	b.wait(1)
	b.sent("1: ranks 1-3", "2: ranks 1-2")
	b.wait(5 * time.Millisecond)
	add(b.AddBriefly, 3, 3)
	b.sent()
	b.wait(time.Millisecond)
	b.sent("0: ranks 1-2", "3: ranks 1-3")
}

func TestSumThatComesBackFromADetourIsPassedOn(t *testing.T) {
	b := newBench(t, 1<<20, 4)
	b.add(0, 1, 2)
	b.wait(backstop)
	b.sent("0: ranks 1-2")
	b.add(0, 1, 2)
	b.sent("0: ranks 1-2")
	b.add(0, 3)
	b.add(0, 1, 2)
	b.sent("0: ranks 1-2")
	b.add(0, 4)
	b.sent("0: ranks 3-4")
}

func TestUnionTooLargeIsPassedOn(t *testing.T) {
	b := newBench(t, 1<<20, 100)
	b.add(0, 0, 200, 400, 600, 800, 1000, 1200, 1400)
	b.add(0, 1600)
	b.wait(backstop)
	b.sent("0: rank 1600", "0: ranks 0,200,400,600,800,1000,1200,1400")
}

func TestUnlikePartialsNeverShareASlot(t *testing.T) {
	for name, change := range map[string]func(*bench){
		"job":       func(b *bench) { b.job++ },
		"operation": func(b *bench) { b.label.Operation++ },
		"count":     func(b *bench) { b.label.Signature.Count++ },
		"type":      func(b *bench) { b.label.Signature.Type = wire.Int64 },
		"op":        func(b *bench) { b.label.Signature.Op = wire.Max },
		"leader":    func(b *bench) { b.label.Leader = 7 },
		"width":     func(b *bench) { b.label.Width-- },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 1<<20, 2)
			b.add(0, 1)
			change(b)
			b.add(0, 2)
			b.wait(backstop)
			b.sent("0: rank 1", "0: rank 2")
		})
	}
}

func TestHalvesAreSummedWide(t *testing.T) {
	for _, scalar := range []bool{false, true} {
		var sum float32
		table := New(Config{Memory: 1 << 20, Scalar: scalar, Emit: func(_ wire.Token, l *wire.Label, payload []byte) {
			require.True(t, l.Wide)
			sum = math.Float32frombits(binary.LittleEndian.Uint32(payload))
		}})
		l := wire.Label{Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Float16, Op: wire.Avg, Count: 1}, Width: 8}
		for r, half := range [][]byte{{0, 0x68}, {0, 0x3c}} { // 2048 and 1, whose sum is no float16
			l.Ranks = wire.Only(wire.Rank(r))
			table.Add(0, 0, &l, half, 2)
		}
		table.Close()
		require.Equal(t, float32(2049), sum)
	}
}

func TestEmptyPoolPassesAllOn(t *testing.T) {
	b := newBench(t, 0, 2)
	b.add(0, 1)
	b.add(0, 2)
	b.sent("0: rank 1", "0: rank 2")
	require.Equal(t, Stats{Declined: 1}, b.Stats())
}

func TestJobsShareOneSlot(t *testing.T) {
	b := newBench(t, 128, 3)
	b.add(0, 1)
	b.job = 1
	b.add(0, 4)
	b.sent("0: rank 4")
	b.Flush(2, b.emit)
	b.sent()
	b.Flush(0, b.emit)
	b.sent("0: rank 1")
	b.add(0, 5)
	b.add(0, 6)
	b.sent("0: ranks 5-6")
}

func TestIdleMemoryServesAnotherSizeOfSlot(t *testing.T) {
	b := newBench(t, 1408, 2)
	for _, b.label.Width = range []uint32{16, 176, 16} {
		b.add(0, 1)
		b.add(0, 2)
		b.sent("0: ranks 1-2")
	}
}

func TestMemoryIsCappedAndGivenBack(t *testing.T) {
	const memory = 300 << 10
	b := newBench(t, memory, 2)
	for block := range wire.Block(6000) {
		b.add(block, 1)
	}
	require.Equal(t, []any{int64(memory), 4096 + 300}, []any{b.Stats().PeakBytes, b.Stats().Entries})
	b.wait(backstop + 2*sweepEvery)
	require.Len(t, b.emitted, 6000)
	require.Zero(t, b.Stats().Bytes)
	b.wait(tallyLife)
	require.Zero(t, b.Stats().Entries)
	require.Equal(t, never, b.Deadline())

	b.add(0, 1)
	b.Close()
	require.Zero(t, b.Stats().Bytes)
}

func TestEveryRankLeavesOnceWhateverThePool(t *testing.T) {
	const blocks, ranks = 40, 7
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := newBench(t, 128*random.Int64N(blocks), ranks)
		var left [blocks]wire.RankSet
		checkSum := b.emit
		b.emit = func(job wire.Token, l *wire.Label, payload []byte) {
			checkSum(job, l, payload)
			require.Zero(t, left[l.Block].Shared(&l.Ranks), "seed %d", seed)
			left[l.Block].Add(&l.Ranks)
		}
		for _, i := range random.Perm(blocks * ranks) {
			b.add(wire.Block(i/ranks), wire.Rank(i%ranks))
			b.wait(time.Duration(random.Int64N(int64(backstop / 50))))
		}
		b.wait(backstop)
		require.Equal(t, slices.Repeat([]wire.RankSet{wire.Everyone(ranks)}, blocks), left[:], "seed %d", seed)
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	b, sums := newBench(t, 1<<20, 3), 0
	b.emit = func(wire.Token, *wire.Label, []byte) { sums++ }
	l, payload := &b.label, values(&b.label)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		l.Operation++
		for i := range 3000 {
			l.Block, l.Ranks = wire.Block(i%1000), wire.Only(wire.Rank(i/1000))
			b.Add(0, 0, l, payload, 3)
		}
	}))
	require.Equal(t, 11*1000, sums)
}
