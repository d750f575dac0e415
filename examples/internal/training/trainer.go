// Package training trains the examples' language model on the ranks of a group.
//
// A step's batch depends only on the seed and the step's number, and is split over however many ranks
// there are. So every group computes the same gradient within rounding, also one that changes its size.
package training

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/examples/internal/corpus"
	"github.com/braid-collectives/braid/examples/internal/model"
)

// bucketBytes is small because the model is: its layers should not all wait for one bucket.
const bucketBytes = 64 << 10

// A Trainer is one rank's part in a run. It is given a group for each step, so it outlives a broken one.
type Trainer struct {
	options Options
	text    []byte
	model   *model.Model
	state   state     // changes only after a collective has succeeded
	sums    []float32 // the gradient, then the loss; undefined between steps

	group *allreduce.Group // that the fuser is for
	fuser *allreduce.Fuser[float32]

	computing, reducing time.Duration
	summed              uint64 // bytes of gradients
}

// New reads the text and sets up an untrained model.
func New(ctx context.Context, o Options) (*Trainer, error) {
	var err error
	if o.Text == "" {
		if o.Text, err = corpus.Default(ctx); err != nil {
			return nil, err
		}
	}
	text, err := corpus.Load(o.Text, o.Shape.Window+1)
	if err != nil {
		return nil, err
	}
	if err := checkWritable(o.Save); err != nil {
		return nil, err
	}
	return &Trainer{
		options: o,
		text:    text,
		model:   model.New(o.Shape),
		state:   newState(o.Shape.Initial(o.Seed)),
		sums:    make([]float32, o.Shape.Len()+1),
	}, nil
}

// Steps returns how many steps are in the weights.
func (t *Trainer) Steps() int { return t.state.steps }

// Done reports whether the last step has been taken.
func (t *Trainer) Done() bool { return t.state.steps >= t.options.Steps }

// Step is collective, and trains on one batch. A layer's gradient travels while that of the layer before it
// is computed. If Step fails, the trainer is as it was before.
func (t *Trainer) Step(ctx context.Context, g *allreduce.Group) error {
	if t.group != g {
		t.group, t.fuser = g, allreduce.NewFuser[float32](g, allreduce.OpSum.Coded(t.options.Compress), bucketBytes)
	}
	began := time.Now()
	t.differentiate(g.Rank(), g.Size(), func(part []float32) { t.fuser.Add(ctx, part) })
	ready := time.Now()
	loss := t.sums[t.options.Shape.Len():]
	t.fuser.Flush(ctx)
	exact := allreduce.Start(ctx, g, allreduce.OpSum.Coded(allreduce.CodeNone), loss, loss)
	if err := cmp.Or(t.fuser.Wait(ctx), exact.Wait()); err != nil {
		return err
	}
	t.summed += 4 * uint64(t.options.Shape.Len())
	reducing := time.Since(ready)
	err := t.update()
	t.reducing += reducing
	t.computing += time.Since(began) - reducing
	return err
}

// differentiate fills t.sums with one rank's share of the batch's mean gradient and loss, and passes each part
// of the gradient to ready once it is complete. It divides by the size of the whole batch: an average of each rank's
// own mean would overweight the smaller shares.
func (t *Trainer) differentiate(rank, ranks int, ready func(part []float32)) {
	o := t.options
	text, _ := holdOut(t.text, o.Shape.Window)
	var share [][]byte
	batch := rand.New(rand.NewPCG(o.Seed, uint64(t.state.steps)))
	for i := range o.Batch {
		start := batch.IntN(len(text) - o.Shape.Window) // drawn by every rank, to keep the sequence
		if i%ranks == rank {
			share = append(share, text[start:])
		}
	}
	divide := func(part []float32) {
		for i := range part {
			part[i] /= float32(o.Batch)
		}
		ready(part)
	}
	clear(t.sums)
	gradient, loss := t.sums[:o.Shape.Len()], t.sums[o.Shape.Len():]
	loss[0] = float32(t.model.Accumulate(gradient, t.state.weights(), share, divide)) / float32(o.Batch)
}

// update applies t.sums, which by now holds the same bits on every rank.
func (t *Trainer) update() error {
	o, s := t.options, &t.state
	gradient, loss := t.sums[:o.Shape.Len()], t.sums[o.Shape.Len()]
	if math.IsNaN(float64(loss)) || math.IsInf(float64(loss), 0) {
		return fmt.Errorf("the loss is %v at step %d: try a lower -rate", loss, s.steps+1)
	}
	rate := o.Rate * float64(o.Steps-s.steps) / float64(o.Steps)
	s.record(loss)
	s.adam().Update(s.weights(), gradient, s.steps, rate)
	return nil
}
