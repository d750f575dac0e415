package sim

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// mostError bounds a coded sum's squared error over its squared norm.
var mostError = [...]float64{wire.CodeBF16: 1.3e-5, wire.CodeInt8: 4e-4, wire.CodeInt4: 6e-2}

// A path says where a job's partials are merged.
type path struct {
	name    string
	switchd bool
	perHost int
}

var paths = []path{{"direct", false, 1}, {"switch", true, 1}, {"delegates", false, 4}, {"delegates and switch", true, 2}}

// gradients are a job's tensors: normal values, whose scale changes every thousand. Under 128 KiB no code is waived.
type gradients struct {
	*shaped
	path
	tensors [][]byte
	exact   []float64
}

func newGradients(t *testing.T, p path, ranks, count int) *gradients {
	g := &gradients{shaped: newShaped(t, 1000), path: p, tensors: make([][]byte, ranks), exact: make([]float64, count)}
	g.mates = p.perHost - 1
	var switches []netip.AddrPort
	if p.switchd {
		switches = append(switches, g.addSwitch("leaf").addr)
	}
	g.addRanks(ranks, ranks, []string{"leaf"}, switches...)
	require.True(t, g.run(g.now+timeout, func() bool { return !slices.Contains(g.groups, nil) }), "the job did not join")
	r := rand.New(rand.NewPCG(1, 2))
	for rank := range ranks {
		for i := range count {
			x := float32(r.NormFloat64() * math.Pow(1.7, float64(i/1000%5)))
			g.tensors[rank] = binary.LittleEndian.AppendUint32(g.tensors[rank], math.Float32bits(x))
			g.exact[i] += float64(x)
		}
	}
	return g
}

// coded returns their sum, which must have the same bits on all ranks.
func (g *gradients) coded(code wire.Code) []float64 {
	sig := wire.Signature{Collective: wire.AllReduce, Type: wire.Float32, Op: wire.Sum, Count: uint64(len(g.exact)), Code: code}
	results, left := make([][]byte, len(g.groups)), len(g.groups)
	for r, group := range g.groups {
		results[r] = bytes.Clone(g.tensors[r])
		op := &collective.Operation{Signature: sig, Dst: results[r], Src: results[r], Done: func(err error) {
			require.NoError(g.t, err)
			left--
		}}
		g.step(g.hosts[r], func() { group.Start(g.now, op) })
	}
	require.True(g.t, g.run(g.now+timeout, func() bool { return left == 0 }), "the sum did not end")
	require.Len(g.t, slices.CompactFunc(results, bytes.Equal), 1, "the ranks' results differ")
	return floats(wire.Float32, results[0])
}

func (g *gradients) squaredError(sum []float64) float64 {
	var off, norm float64
	for i, want := range g.exact {
		off += (sum[i] - want) * (sum[i] - want)
		norm += want * want
	}
	return off / norm
}

// requireMerged checks that the sums have taken the path.
func (g *gradients) requireMerged() {
	var byDelegates uint64
	for _, n := range g.nodes {
		byDelegates += n.Stats().Blocks.Merged
		require.Zero(g.t, n.Stats().Blocks.Coded[wire.NoCode], "a code was waived")
	}
	require.Equal(g.t, g.perHost > 1, byDelegates > 0)
	if g.switchd {
		require.Positive(g.t, g.stats("leaf").Slots.Merged)
	}
}

func TestACodesErrorHardlyGrowsWithTheRanks(t *testing.T) {
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			const count = 30000
			few, many := newGradients(t, p, 8, count), newGradients(t, p, 64, count)
			for code := wire.CodeBF16; code <= wire.CodeInt4; code++ {
				at8, at64 := few.squaredError(few.coded(code)), many.squaredError(many.coded(code))
				t.Logf("%v: %.3g at 8 ranks, %.3g at 64", code, at8, at64)
				require.Less(t, at8, mostError[code], code)
				require.Less(t, at64, 2*at8, code)
			}
			few.requireMerged()
			many.requireMerged()
		})
	}
}

// With no bias, the mean of so many sums has as many times less squared error than one.
func TestTheMeanOfCodedSumsConverges(t *testing.T) {
	const sums, count = 100, 5000
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			g := newGradients(t, p, 8, count)
			for code := wire.CodeBF16; code <= wire.CodeInt4; code++ {
				mean, ofOne := make([]float64, count), 0.0
				for range sums {
					sum := g.coded(code)
					ofOne += g.squaredError(sum) / sums
					for i, x := range sum {
						mean[i] += x / sums
					}
				}
				t.Logf("%v: %.1f times less", code, ofOne/g.squaredError(mean))
				require.Less(t, g.squaredError(mean), 2*ofOne/sums, code)
			}
			g.requireMerged()
		})
	}
}
