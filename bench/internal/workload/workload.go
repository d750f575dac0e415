// Package workload runs one collective on checked buffers, and times it.
package workload

import (
	"cmp"
	"context"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/wire"
)

// A Call is a collective's arguments other than its buffers.
type Call struct {
	Type wire.Type
	Op   wire.Op // zero unless the collective reduces
	Root int     // -1 unless the collective has a root
	Mode Mode
	Code allreduce.Code // the group's, if it has one; only with a Sum or Avg of float32
}

// Coded reports whether the results may be inexact.
func (c Call) Coded() bool { return c.Code != "" && c.Code != allreduce.CodeNone }

// A Mode is how the operations of a batch are issued. The zero value waits for each before the next.
type Mode string

// The other modes.
const (
	Async Mode = "async" // all are started, and then awaited
	Fused Mode = "fused" // through a Fuser; for allreduce only
)

// A Shape says how one timed span uses memory.
type Shape struct {
	Count   int  // elements in an operation's longer buffer
	Batch   int  // operations, back to back, each on buffers of its own
	InPlace bool // where the collective allows it
}

// A Workload is one rank's part in a Call. Each round has its own values.
type Workload interface {
	// Prepare fills the inputs and spoils the outputs.
	Prepare(shape Shape, round int)
	// Run performs the batch that was prepared.
	Run(ctx context.Context) error
	// Wrong counts the elements that are not as they should be after Run.
	Wrong() int64
}

// A Sample is what one rank saw in one timed span.
type Sample struct {
	Elapsed  time.Duration // of the whole batch
	CPU      time.Duration // of this whole process meanwhile
	Wrong    int64
	Accuracy Accuracy // zero unless the Call has a Code
}

// Time runs one round. No rank starts its clock before all have filled their buffers, and none checks
// before all have stopped theirs, so that ranks which share processors do not slow each other's spans.
// The programs in compare/peers take the same steps.
func Time(ctx context.Context, barrier func(context.Context) error, w Workload, shape Shape, round int) (Sample, error) {
	w.Prepare(shape, round)
	if err := barrier(ctx); err != nil {
		return Sample{}, err
	}
	sample, err := timeRun(ctx, w)
	if err != nil {
		return Sample{}, err
	}
	if err := barrier(ctx); err != nil {
		return Sample{}, err
	}
	sample.Wrong = w.Wrong()
	if c, ok := w.(*coded); ok {
		err = c.conclude(ctx, &sample)
	}
	return sample, err
}

// timeRun reads the CPU clock outside the wall clock, since that takes a system call.
func timeRun(ctx context.Context, w Workload) (Sample, error) {
	before, errBefore := child.CPU(0)
	start := time.Now()
	err := w.Run(ctx)
	elapsed := time.Since(start)
	after, errAfter := child.CPU(0)
	return Sample{Elapsed: elapsed, CPU: after - before}, cmp.Or(err, errBefore, errAfter)
}
