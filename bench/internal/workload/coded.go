package workload

import (
	"context"
	"hash/crc32"
	"math"
	"math/rand/v2"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/wire"
)

// Accuracy is what a code has cost some results, and how much of their input it carried.
type Accuracy struct {
	Off, Norm    float64 // sums of squares: of the errors, and of the exact results
	Coded, Bytes uint64
}

// Add counts further results.
func (a *Accuracy) Add(b Accuracy) {
	*a = Accuracy{a.Off + b.Off, a.Norm + b.Norm, a.Coded + b.Coded, a.Bytes + b.Bytes}
}

// SquaredError is over the squared norm, and zero if nothing was measured.
func (a Accuracy) SquaredError() float64 {
	if a.Norm == 0 {
		return 0
	}
	return a.Off / a.Norm
}

// Share is that of the bytes which travelled in a code.
func (a Accuracy) Share() float64 { return float64(a.Coded) / float64(max(a.Bytes, 1)) }

const (
	noisePeriod = 1<<18 + 3 // a prime, so that no two blocks or ranks are alike
	noiseShift  = 4093      // from one rank's values to the next one's
	roundShift  = 7919
	scaleRun    = 1000 // values that share a scale
	checkRun    = 1024 // results that are judged together
)

// noise is one period of normal values, whose scale changes every scaleRun and is the same on all ranks.
type noise struct {
	own []float32
	sum []float64 // of all ranks
	// weight is 1 over the square of the largest scale that may be in a value's group, and so sets its rounding.
	weight []float32
}

func newNoise(rank, ranks int) noise {
	random := rand.New(rand.NewPCG(1, 2))
	normal, scales := make([]float32, noisePeriod), make([]float32, noisePeriod/scaleRun+1)
	for i := range normal {
		normal[i] = float32(random.NormFloat64())
	}
	for i := range scales {
		scales[i] = float32(math.Exp2(-12 * random.Float64()))
	}
	scale := func(i int) float32 { return scales[(i+noisePeriod)%noisePeriod/scaleRun] }
	n := noise{make([]float32, noisePeriod), make([]float64, noisePeriod), make([]float32, noisePeriod)}
	for i := range noisePeriod {
		here := scale(i)
		n.own[i] = here * normal[(i+rank*noiseShift)%noisePeriod]
		for r := range ranks {
			n.sum[i] += float64(here * normal[(i+r*noiseShift)%noisePeriod])
		}
		largest := max(scale(i-wire.CodeGroup), here, scale(i+wire.CodeGroup))
		n.weight[i] = 1 / (largest * largest)
	}
	return n
}

// In one block the ranks may happen to round alike. So fewer than longRun results may have burst times the tolerance.
const (
	longRun = 1 << 20
	burst   = 4
)

// tolerances are the most squared error over squared norm: some three times what is usual. One of n ranks that is missed
// or doubled adds 1/n.
var tolerances = map[allreduce.Code]float64{allreduce.CodeBF16: 4e-5, allreduce.CodeInt8: 5e-4, allreduce.CodeInt4: 0.12}

// A coded is the Workload of a float32 Sum or Avg in a group that has a code. It takes only the layout from its batch.
type coded struct {
	*batch
	group     *allreduce.Group
	noise     noise
	divisor   float64
	tolerance float64
	before    uint64   // bytes that a code had carried at Prepare
	accuracy  Accuracy // as Wrong has found it
	weighted  float64  // likewise, the squared errors by their weights
}

func newCoded(b *batch, g *allreduce.Group, call Call) *coded {
	c := &coded{batch: b, group: g, noise: newNoise(g.Rank(), g.Size()), divisor: 1, tolerance: tolerances[call.Code]}
	if call.Op == wire.Avg {
		c.divisor = float64(g.Size())
	}
	return c
}

// at is where in the noise an element of an operation of the batch lies.
func (c *coded) at(op, element int) int {
	return (c.start(op) + element + c.round*roundShift) % noisePeriod
}

func (c *coded) Prepare(shape Shape, round int) {
	c.batch.Prepare(shape, round)
	for i, op := range c.all {
		src := View[float32](op.src)
		for from := c.at(i, 0); len(src) > 0; from = 0 {
			src = src[copy(src, c.noise.own[from:]):]
		}
	}
	c.before = c.group.Stats().Codes.Coded()
}

// Wrong counts all elements of each checkRun whose error is too large, or of the batch if its error is.
func (c *coded) Wrong() (wrong int64) {
	c.accuracy = Accuracy{Coded: c.group.Stats().Codes.Coded() - c.before}
	c.weighted = 0
	for i, op := range c.all {
		c.accuracy.Bytes += uint64(len(op.src))
		dst := View[float32](op.dst)
		for first := 0; first < len(dst); first += checkRun {
			run := dst[first:min(first+checkRun, len(dst))]
			if !c.near(run, c.at(i, c.dst[0].offset+first)) {
				wrong += int64(len(run))
			}
		}
	}
	if all := len(c.all) * c.dst[0].length; all >= longRun && c.weighted > c.tolerance*float64(all)*float64(c.ranks) {
		return int64(all)
	}
	return wrong
}

func (c *coded) near(run []float32, at int) bool {
	var off, norm, weighted float64
	for _, got := range run {
		want := c.noise.sum[at]
		miss := float64(got)*c.divisor - want
		off += miss * miss
		norm += want * want
		weighted += miss * miss * float64(c.noise.weight[at])
		at++
		if at == noisePeriod {
			at = 0
		}
	}
	if !(weighted <= burst*c.tolerance*checkRun*float64(c.ranks)) { // or is NaN
		return false
	}
	c.weighted += weighted
	c.accuracy.Add(Accuracy{Off: off, Norm: norm})
	return true
}

// conclude follows Wrong, and is collective. If an allreduce has left ranks with unlike bits, all its elements are wrong.
func (c *coded) conclude(ctx context.Context, s *Sample) error {
	s.Accuracy = c.accuracy
	if c.Name != AllReduce {
		return nil
	}
	var digest uint32
	for _, op := range c.all {
		digest = crc32.Update(digest, crc32.IEEETable, op.dst)
	}
	extremes := []uint32{digest, ^digest}
	err := allreduce.Max(ctx, c.group, extremes)
	if extremes[0] != ^extremes[1] {
		s.Wrong = int64(c.count * len(c.all))
	}
	return err
}
