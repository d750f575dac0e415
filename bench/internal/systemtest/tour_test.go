package systemtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid-collectives/braid/client/allreduce"
)

// tour checks each kind of collective and messages between all pairs, with parts of n elements.
func tour(ctx context.Context, g *allreduce.Group, n int) error {
	self, size, last := g.Rank(), g.Size(), g.Size()-1
	// parts returns so many parts, of which part r has value(r) in its low bits, and above them its place.
	parts := func(count int, value func(r int) int) []int64 {
		b := make([]int64, count*n)
		for i := range b {
			b[i] = int64(i%n)<<32 | int64(value(i/n))
		}
		return b
	}
	one := func(value int) []int64 { return parts(1, func(int) int { return value }) }
	each := parts(size, func(r int) int { return r })
	var errs []error
	check := func(what string, want []int64, call func(dst []int64) error) {
		got := make([]int64, len(want))
		err := call(got)
		for i := 0; err == nil && i < len(want); i++ {
			if got[i] != want[i] {
				err = fmt.Errorf("element %d is %#x, and not %#x", i, got[i], want[i])
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", what, err))
		}
	}
	atRoot := func(want []int64) []int64 {
		if self != last {
			return nil
		}
		return want
	}
	check("Broadcast", one(last), func(dst []int64) error {
		copy(dst, one(self))
		return allreduce.Broadcast(ctx, g, dst, last)
	})
	check("AllGather", each, func(dst []int64) error { return allreduce.AllGather(ctx, g, dst, one(self)) })
	check("Gather", atRoot(each), func(dst []int64) error { return allreduce.Gather(ctx, g, dst, one(self), last) })
	check("Scatter", one(self), func(dst []int64) error { return allreduce.Scatter(ctx, g, dst, atRoot(each), last) })
	check("Reduce", atRoot(one(last)), func(dst []int64) error { return allreduce.Reduce(ctx, g, allreduce.OpMax, dst, one(self), last) })
	mine := parts(size, func(to int) int { return self<<8 | to })
	check("ReduceScatter", one(last<<8|self), func(dst []int64) error { return allreduce.ReduceScatter(ctx, g, allreduce.OpMax, dst, mine) })
	check("AllToAll", parts(size, func(from int) int { return from<<8 | self }), func(dst []int64) error { return allreduce.AllToAll(ctx, g, dst, mine) })
	for step := 1; step < size; step++ {
		from := (self + size - step) % size
		check("Send and Recv", one(from), func(dst []int64) error {
			sent := allreduce.StartSend(ctx, g, one(self), (self+step)%size)
			return errors.Join(allreduce.Recv(ctx, g, dst, from), sent.Wait())
		})
	}
	return errors.Join(append(errs, g.Barrier(ctx))...)
}

// tourHalves does that in the groups of the even and of the odd ranks.
func tourHalves(ctx context.Context, g *allreduce.Group, n int) error {
	half, err := g.Split(ctx, g.Rank()%2, 0)
	if err != nil {
		return err
	}
	return errors.Join(tour(ctx, half, n), half.Close())
}
