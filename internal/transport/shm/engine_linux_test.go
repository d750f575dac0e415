//go:build !portable

package shm

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/testing/transcript"
	"github.com/braid-collectives/braid/wire"
)

const patience, tick = 40 * time.Second, time.Millisecond

func TestMain(m *testing.M) {
	visitAsStranger()
	goleak.VerifyTestMain(m)
}

func openListener(t testing.TB, log *transcript.Buffer) *Listener {
	d, err := Open(wire.Nonce(rand.Uint64()), slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

type group struct {
	ranks []*Engine
	log   transcript.Buffer
}

func newGroup(t testing.TB, size int, adjust ...func(*Config)) *group {
	g, epoch := new(group), wire.Epoch(rand.Uint64())
	owner := openListener(t, &g.log)
	for r := range size {
		d := owner
		if r > 0 {
			d = openListener(t, &g.log)
		}
		cfg := Config{Epoch: epoch, Rank: r, Size: size, Owner: owner.nonce, Kernels: kernel.Best(), Progressed: func() {}, Lingering: func() {}}
		for _, f := range adjust {
			f(&cfg)
		}
		e, err := d.Attach(t.Context(), cfg)
		require.NoError(t, err)
		t.Cleanup(e.Close)
		g.ranks = append(g.ranks, e)
	}
	owner.Withdraw(epoch)
	return g
}

// run has the first ranks make one call each.
func (g *group) run(calls ...Call) []error {
	errs := make([]error, len(calls))
	var wg sync.WaitGroup
	for r, c := range calls {
		wg.Go(func() { errs[r] = g.ranks[r].Run(c) })
	}
	wg.Wait()
	return errs
}

// parts says how many parts a rank's dst and src have.
func parts(sig wire.Signature, rank, size int) (dst, src int) {
	root := 0
	if rank == int(sig.Root) {
		root = 1
	}
	p := map[wire.Collective][2]int{
		wire.AllReduce: {1, 1}, wire.Reduce: {root, 1}, wire.ReduceScatter: {1, size}, wire.Broadcast: {1, 1},
		wire.AllGather: {size, 1}, wire.Gather: {root * size, 1}, wire.Scatter: {1, root * size}, wire.AllToAll: {size, size},
	}[sig.Collective]
	return p[0], p[1]
}

// expect works out a rank's result the slow way.
func expect(sig wire.Signature, rank int, inputs [][]byte) (want []byte) {
	size := int(sig.Count) * sig.Type.Size()
	part := func(from int) []byte {
		if len(inputs[from]) > size {
			return piece(inputs[from], rank, size)
		}
		return inputs[from]
	}
	switch {
	case sig.Reduces():
		k, sum := kernel.Scalar().Of(sig).Among(len(inputs)), make([]byte, int(sig.Count)*sig.WideSize())
		for from := range inputs {
			k.Fold(sum, part(from), false, from == 0)
		}
		want = sum[:size]
		k.Finish(want, sum, len(inputs))
	case sig.Collective == wire.Broadcast || sig.Collective == wire.Scatter:
		want = part(int(sig.Root))
	default:
		for from := range inputs {
			want = append(want, part(from)...)
		}
	}
	return want
}

// values are random, and for plain floats of one magnitude, so that their sums are exact in any order.
func values(random *rand.ChaCha8, sig wire.Signature, size int) []byte {
	buf := make([]byte, size)
	_, _ = random.Read(buf)
	one := map[wire.Type][]byte{wire.Float16: {0, 0x3c}, wire.BFloat16: {0x80, 0x3f}, wire.Float32: {0, 0, 0x80, 0x3f}}[sig.Type]
	for element := range slices.Chunk(buf, max(1, len(one))) {
		if last := len(one) - 1; last > 0 && sig.Reproducible {
			element[last] &^= 0x40 // finite
		} else if last > 0 {
			fraction := element[last-1] & 0x7f
			copy(element, one)
			element[last-1] |= fraction
		}
	}
	return buf
}

// check runs one collective, in place if so asked, and compares every buffer.
func (g *group) check(t testing.TB, sig wire.Signature, inPlace bool) {
	random, size := rand.NewChaCha8([32]byte{byte(sig.Count)}), int(sig.Count)*sig.Type.Size()
	var calls []Call
	var inputs [][]byte
	for r := range g.ranks {
		dstParts, srcParts := parts(sig, r, len(g.ranks))
		inputs = append(inputs, values(random, sig, srcParts*size))
		c := Call{Signature: sig, Dst: make([]byte, dstParts*size), Src: bytes.Clone(inputs[r])}
		switch {
		case !inPlace && sig.Collective != wire.Broadcast || dstParts*srcParts == 0:
		case dstParts == srcParts:
			c.Dst = c.Src
		case dstParts < srcParts:
			c.Dst = piece(c.Src, r, size)
		default:
			c.Src = append(piece(c.Dst, r, size)[:0], c.Src...)
		}
		calls = append(calls, c)
	}
	require.NoError(t, errors.Join(g.run(calls...)...))
	for r, c := range calls {
		require.True(t, len(c.Dst) == 0 || bytes.Equal(expect(sig, r, inputs), c.Dst), "rank %d of %d: %v, in place: %v", r, len(calls), sig, inPlace)
		require.True(t, inPlace || sig.Collective == wire.Broadcast || bytes.Equal(inputs[r], c.Src), "rank %d: %v wrote to src", r, sig)
	}
}

func signature(c wire.Collective, t wire.Type, count, root int) wire.Signature {
	sig := wire.Signature{Collective: c, Type: t, Count: uint64(count)}
	if sig.Rooted() {
		sig.Root = wire.Rank(root)
	}
	if sig.Reduces() {
		sig.Op = wire.Sum
	}
	return sig
}

func TestCollectives(t *testing.T) {
	for _, size := range []int{2, 3, 7} {
		t.Run(fmt.Sprint(size, " ranks"), func(t *testing.T) {
			t.Parallel()
			g, slot := newGroup(t, size), slotSize(size)/4
			for i, count := range []int{0, 1, briefBytes / 4, briefBytes/4 + 1, wholeLimit/4/(size-1) + 1, slot / size, slot/size + 1, slot, 2*slot + 1} {
				for c := wire.AllReduce; c <= wire.AllToAll; c++ {
					for _, inPlace := range []bool{false, true} {
						if c != wire.Barrier && (size < 7 || count <= slot/size+1 || c == wire.AllReduce) {
							g.check(t, signature(c, wire.Uint32, count, i%size), inPlace)
						}
					}
				}
			}
		})
	}
}

func TestArithmetic(t *testing.T) {
	t.Parallel()
	checkArithmetic(t, newGroup(t, 3), 5, 20_001)
	checkArithmetic(t, newGroup(t, 2), 101, wholeLimit/4)
}

func checkArithmetic(t *testing.T, g *group, few, many int) {
	for _, typ := range []wire.Type{wire.Int8, wire.Float16, wire.BFloat16, wire.Float32} {
		for _, op := range []wire.Op{wire.Sum, wire.Avg, wire.Max} {
			for _, c := range []wire.Collective{wire.AllReduce, wire.Reduce, wire.ReduceScatter} {
				for i, count := range []int{few, few, many, many} {
					sig := signature(c, typ, count, 1)
					sig.Op, sig.Reproducible = op, i%2 == 1 && op.NeedsExact(typ)
					if op.ValidFor(typ) {
						g.check(t, sig, op == wire.Avg)
					}
				}
			}
		}
	}
}

// Which of two NaNs survives depends on the instructions, so such ranks must not each add for themselves.
func TestUnlikeKernelsGiveTheSameBits(t *testing.T) {
	g := newGroup(t, 2, func(cfg *Config) { cfg.Kernels = []*kernel.Set{kernel.Scalar(), kernel.Best()}[cfg.Rank] })
	var calls []Call
	for r := range byte(2) {
		nans := bytes.Repeat([]byte{r + 1, 0, 0xc0, 0x7f}, 64)
		calls = append(calls, Call{Signature: signature(wire.AllReduce, wire.Float32, 64, 0), Dst: nans, Src: nans})
	}
	require.NoError(t, errors.Join(g.run(calls...)...))
	require.Equal(t, calls[0].Dst, calls[1].Dst)
	require.Equal(t, kernel.Best() == kernel.Scalar(), g.ranks[0].likeKernels)
}

func TestAPairAddsInOneOrder(t *testing.T) {
	g := newGroup(t, 2)
	for _, count := range []int{2, 64, 64, 1000} {
		var calls []Call
		for r := range byte(2) {
			nans := bytes.Repeat([]byte{r + 1, 0, 0xc0, 0x7f}, count)
			calls = append(calls, Call{Signature: signature(wire.AllReduce, wire.Float32, count, 0), Dst: nans, Src: nans})
		}
		require.NoError(t, errors.Join(g.run(calls...)...))
		require.Equal(t, calls[0].Dst, calls[1].Dst)
	}
}

// A rank that has its result goes on, and must not fill a tray that the other has yet to read.
func TestAPairRunsAheadSafely(t *testing.T) {
	g, wrong := newGroup(t, 2), [2]int{}
	var ranks sync.WaitGroup
	for r, e := range g.ranks {
		ranks.Go(func() {
			for i := range 3000 {
				count := []int{briefBytes + 1, 1, wholeLimit, wholeLimit + 1, 4096}[i%5]
				c := Call{Signature: signature(wire.AllReduce, wire.Uint8, count, 0), Src: bytes.Repeat([]byte{byte(i + r)}, count)}
				if i%3 == 0 {
					c.Signature = signature(wire.Reduce, wire.Uint8, count, i%2)
				}
				if i%3 != 0 || r == i%2 {
					c.Dst = c.Src
				}
				if e.Run(c) != nil || bytes.Count(c.Dst, []byte{byte(2*i + 1)}) != len(c.Dst) {
					wrong[r]++
				}
			}
		})
	}
	ranks.Wait()
	require.Zero(t, wrong)
}

func TestStepsWrapAround(t *testing.T) {
	g := newGroup(t, 2)
	for _, e := range g.ranks {
		e.steps = math.MaxUint32 - 2
	}
	g.check(t, signature(wire.AllReduce, wire.Uint8, 5*slotSize(2), 0), true)
}

func TestUnlikeCallsAreNamedAndNothingIsWritten(t *testing.T) {
	t.Parallel()
	usual, odd := signature(wire.AllReduce, wire.Uint8, 1<<20, 0), signature(wire.Broadcast, wire.Uint8, 1<<20, 2)
	for _, absent := range []int{0, 1} {
		var calls []Call
		for _, sig := range []wire.Signature{usual, odd, usual} {
			calls = append(calls, Call{Signature: sig, Dst: make([]byte, 1<<20), Src: bytes.Repeat([]byte{1}, 1<<20)})
		}
		g := newGroup(t, 3+absent)
		for r, err := range g.run(calls...) {
			require.Equal(t, &MismatchError{[]wire.Call{{Signature: odd, Ranks: []wire.Rank{1}}, {Signature: usual, Ranks: []wire.Rank{0, 2}}}}, err)
			require.NotContains(t, string(calls[r].Dst), "\x01")
		}
	}
}

func TestUnlikeCallWakesASleeperThoughARankIsAbsent(t *testing.T) {
	t.Parallel()
	g, ended := newGroup(t, 3), make(chan error, 2)
	go func() { ended <- g.ranks[0].Run(Call{Signature: signature(wire.Barrier, wire.Uint8, 0, 0)}) }()
	require.Eventually(t, func() bool { return g.ranks[1].bell.sleepers.Load() == 1 }, patience, tick)
	go func() { ended <- g.ranks[1].Run(Call{Signature: signature(wire.Broadcast, wire.Uint8, 0, 0)}) }()
	for range 2 {
		select {
		case err := <-ended:
			require.ErrorAs(t, err, new(*MismatchError))
		case <-time.After(patience):
			g.ranks[0].Interrupt()
			<-ended
			t.Fatal("the sleeper never saw the unlike call")
		}
	}
}

func TestInterruptWakesASleeper(t *testing.T) {
	g := newGroup(t, 2)
	ended := make(chan error)
	go func() { ended <- g.ranks[0].Run(Call{Signature: signature(wire.Barrier, wire.Uint8, 0, 0)}) }()
	require.Eventually(t, func() bool { return g.ranks[1].bell.sleepers.Load() == 1 }, patience, tick)
	g.ranks[0].Interrupt()
	require.ErrorIs(t, <-ended, errInterrupted)
}

func TestRunAllocatesNothing(t *testing.T) {
	g, runs := newGroup(t, 2), 20
	round := func(e *Engine, buf []byte) {
		for _, count := range []int{8, len(buf)} {
			for _, c := range []wire.Collective{wire.AllReduce, wire.Broadcast} {
				if e.Run(Call{Signature: signature(c, wire.Uint8, count, 0), Dst: buf[:count], Src: buf[:count]}) != nil {
					t.Error("it failed")
				}
			}
		}
	}
	var peer sync.WaitGroup
	defer peer.Wait()
	bufs := [2][]byte{make([]byte, 1<<20), make([]byte, 1<<20)}
	peer.Go(func() {
		for range 11 * runs {
			round(g.ranks[1], bufs[1])
		}
	})
	require.Zero(t, testing.AllocsPerRun(10, func() {
		for range runs {
			round(g.ranks[0], bufs[0])
		}
	}))
}

func TestLayoutFits(t *testing.T) {
	require.LessOrEqual(t, int(unsafe.Sizeof(member{})), memberSize)
	require.LessOrEqual(t, int(unsafe.Sizeof(header{})), cacheLine)
	require.LessOrEqual(t, int(unsafe.Sizeof(cursors{})), ringHeader)
}
