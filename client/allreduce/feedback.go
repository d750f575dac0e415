package allreduce

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// Feedback is what rounding has left out of one tensor's coded sums on this rank. A call that is given it rounds to
// the nearest and not at random, and adds what the calls before it left out, so that errors cancel over the steps.
//
// A call leaves it unchanged if it fails, travels with no code, or meets an infinity or a NaN. In a ReduceScatter a
// rank meets only its own values and its own part. A Feedback belongs to no group, serves one call at a time, and
// takes eight bytes for each element.
type Feedback struct {
	elements int
	taken    atomic.Bool // whoever sets it owns inner
	inner    *collective.Feedback
}

var errFeedbackTaken = errors.New("another call has the Feedback: wait for that, and give each tensor its own")

// NewFeedback returns the Feedback of a src with so many elements, with nothing left out yet.
func NewFeedback(elements int) *Feedback {
	return &Feedback{elements: elements, inner: collective.NewFeedback(elements)}
}

// Len is the number of elements.
func (f *Feedback) Len() int { return f.elements }

// Save copies what has been left out of each element into dst, for a checkpoint. It differs from rank to rank.
func (f *Feedback) Save(dst []float32) error {
	if err := f.take(len(dst)); err != nil {
		return fmt.Errorf("allreduce: Save: %w", err)
	}
	defer f.release()
	copy(bytesOf(dst), f.inner.Errors)
	return nil
}

// Load restores what Save has written.
func (f *Feedback) Load(src []float32) error {
	if !kernel.Finite(wire.Float32, bytesOf(src)) {
		return errors.New("allreduce: Load: the values have an infinity or a NaN, which Save never writes")
	}
	if err := f.take(len(src)); err != nil {
		return fmt.Errorf("allreduce: Load: %w", err)
	}
	defer f.release()
	copy(f.inner.Errors, bytesOf(src))
	return nil
}

func (f *Feedback) take(elements int) error {
	switch {
	case f.inner == nil:
		return errors.New("the Feedback is not from NewFeedback")
	case elements != f.elements:
		return fmt.Errorf("the Feedback is for %d elements, not %d", f.elements, elements)
	case !f.taken.CompareAndSwap(false, true):
		return errFeedbackTaken
	}
	return nil
}

func (f *Feedback) release() { f.taken.Store(false) }

// StartWithFeedback is Start with the Feedback of src, which the call has until it is done. With nil, it is Start.
func StartWithFeedback[T Element](ctx context.Context, g *Group, op Op, dst, src []T, f *Feedback) *Request {
	return g.start(ctx, allReduce(g, op, dst, src).fedBack(f))
}

// StartReduceWithFeedback is the same for StartReduce.
func StartReduceWithFeedback[T Element](ctx context.Context, g *Group, op Op, dst, src []T, root int, f *Feedback) *Request {
	return g.start(ctx, reduce(g, op, dst, src, root).fedBack(f))
}

// StartReduceScatterWithFeedback is the same for StartReduceScatter.
func StartReduceScatterWithFeedback[T Element](ctx context.Context, g *Group, op Op, dst, src []T, f *Feedback) *Request {
	return g.start(ctx, reduceScatter(g, op, dst, src).fedBack(f))
}

// fedBack must be the last check: a call that passes it has taken f, which only Request.finish releases.
func (c call) fedBack(f *Feedback) call {
	if f == nil || c.err != nil {
		return c
	}
	if err := f.take(len(c.src) / c.signature.Type.Size()); err != nil {
		return c.refuse("%w", err)
	}
	c.feedback = f
	return c
}
