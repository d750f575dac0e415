package sim

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// A coded sum is inexact, so it is checked against a bound. Every value is 0 or from 1.5 to 2, and the bound is at most
// half of 1.5: a rank that is missed or doubled breaks it. Where rounding all ranks' values would come to more, only
// one rank has a value in each place, since zeros are not rounded.
const (
	leastCoded = 1.5
	codedBound = leastCoded / 2
	mostDense  = 10 // ranks
)

// addCode makes most of a scenario's sums ask for a code, and half of those feed their errors back.
func (c *call) addCode(r *rand.Rand, sig *wire.Signature) {
	if !sig.Reduces() || r.IntN(4) == 0 {
		return
	}
	sig.Code, sig.Op = pick(r, wire.CodeBF16, wire.CodeInt8, wire.CodeInt4), pick(r, wire.Sum, wire.Avg)
	sig.Type = pick(r, wire.Float32, wire.Float32, wire.Float16, wire.BFloat16)
	if !sig.Code.Shortens(sig.Op, sig.Type) {
		sig.Type = wire.Float32
	}
	sig.Reproducible, c.rounds, c.feedsBack = false, false, r.IntN(2) == 0
}

// codedValue is a rank's in the i-th place.
func (c *call) codedValue(rank, i int, bits uint64) float32 {
	if (c.signature.Code == wire.CodeInt4 || c.size > mostDense) && (i+c.index)%c.size != rank {
		return 0
	}
	return leastCoded + float32(bits%1e6)/2e6
}

// floats reads a tensor that can be coded.
func floats(t wire.Type, tensor []byte) []float64 {
	wide := make([]byte, len(tensor)/t.Size()*4)
	kernel.Scalar().For(t, wire.Sum).Load(wide, tensor)
	values := make([]float64, len(wide)/4)
	for i := range values {
		values[i] = float64(math.Float32frombits(binary.LittleEndian.Uint32(wide[4*i:])))
	}
	return values
}

// shortfall returns how much less each sum in dst is than the true one.
func (c *call) shortfall(dst []byte) []float64 {
	sig := c.signature
	off := floats(sig.Type, c.expected())
	for i, got := range floats(sig.Type, dst) {
		off[i] -= got
		if sig.Op == wire.Avg {
			off[i] *= float64(c.size)
		}
	}
	return off
}

func within(values []float64, bound float64) bool {
	return !slices.ContainsFunc(values, func(x float64) bool { return !(math.Abs(x) <= bound) })
}

func (c *call) newFeedback() *collective.Feedback {
	if c.feedsBack && c.signature.Code != wire.NoCode {
		c.feedback = collective.NewFeedback(c.inputCount(c.rank))
	}
	return c.feedback
}

// owed is what a sum lacks, less the errors that so many of its ranks will feed back.
type owed struct {
	values []float64
	ranks  int
}

// checkFeedback requires that a call which fails feeds nothing back. Of an AllReduce all ranks together must feed back
// what its result lacks, but for the rounding of merged partials: a step of the wider code at each of a few merges.
func (p *process) checkFeedback(c *call, err error) {
	if c.feedback == nil {
		return
	}
	errors, sig := floats(wire.Float32, c.feedback.Errors), c.signature
	if err != nil && !within(errors, 0) {
		p.violate("%s: operation %d failed, and changed its feedback", p.name, c.index)
	}
	if err != nil || sig.Collective != wire.AllReduce || sig.Type != wire.Float32 {
		return
	}
	all := p.epochs[c.epoch].owed
	if all[c.index] == nil {
		all[c.index] = &owed{values: c.shortfall(c.dst)}
	}
	o := all[c.index]
	for i, e := range errors {
		o.values[i] -= e
	}
	o.ranks++
	if o.ranks < c.size {
		return
	}
	const merges = 4
	most := 2 * float64(c.size)
	step := map[wire.Code]float64{wire.CodeBF16: most / (1 << 15), wire.CodeInt8: most / (1 << 7), wire.CodeInt4: 2.0 / 126}[sig.Code]
	if !within(o.values, merges*step) {
		p.violate("%s: the feedback of operation %d, %v, is not what its result lacks", p.name, c.index, sig)
	}
	p.net.counts["feedback checked"]++
}
