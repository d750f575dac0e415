package nccl

import (
	"context"
	"slices"

	"github.com/braid-collectives/braid/client/allreduce"
)

// MaxBytes is the most in one request.
const MaxBytes = 1 << 30

// A Collective is one rank of a collective communicator.
type Collective struct {
	Requests
	reproducible bool
}

// A Window is a stretch of all ranks' parts laid end to end. NCCL gathers and scatters one at a time.
type Window struct{ PerRank, Offset, Bytes uint64 }

// Own returns where in the window this rank's part lies, which may be nowhere.
func (c *Collective) Own(w Window) (from, to int, err error) {
	const most = 1 << 47 // times the ranks, it does not overflow
	whole := w.PerRank * uint64(c.group.Size())
	if w.PerRank > most || w.Bytes > MaxBytes || w.Offset > whole || w.Bytes > whole-w.Offset {
		return 0, 0, Refuse("%d bytes at %d are not a window of %d parts of %d", w.Bytes, w.Offset, c.group.Size(), w.PerRank)
	}
	within := func(rank int) int { return int(min(max(uint64(rank)*w.PerRank, w.Offset)-w.Offset, w.Bytes)) }
	return within(c.group.Rank()), within(c.group.Rank() + 1), nil
}

// AllReduce starts one.
func (c *Collective) AllReduce(r Reduction, dst, src []byte) (Slot, error) {
	if err := r.check(c.reproducible, dst, src); err != nil {
		return Busy, err
	}
	return c.add(func() *request {
		return &request{r.start(c.group, dst, src), [][]byte{dst, src}, func() int { return len(dst) }}
	}), nil
}

// AllGather fills the pieces of a window, of which src is this rank's share. Each byte is the sum of one rank's and zeros.
func (c *Collective) AllGather(w Window, pieces [][]byte, src []byte) (Slot, error) {
	from, _, err := c.place(w, pieces)
	if err != nil {
		return Busy, err
	}
	return c.add(func() *request {
		window := make([]byte, w.Bytes)
		copy(window[from:], src)
		r := allreduce.Start(context.Background(), c.group.Group, allreduce.OpSum, window, window)
		return &request{r, nil, func() int {
			rest := window
			for _, piece := range pieces {
				rest = rest[copy(piece, rest):]
			}
			return len(window)
		}}
	}), nil
}

// ReduceScatter reduces the whole of a window, and leaves this rank's share in dst.
func (c *Collective) ReduceScatter(r Reduction, w Window, dst []byte, pieces [][]byte) (Slot, error) {
	from, to, err := c.place(w, pieces)
	if err != nil {
		return Busy, err
	}
	window := slices.Concat(pieces...)
	if err := r.check(c.reproducible, window); err != nil {
		return Busy, err
	}
	return c.add(func() *request {
		return &request{r.start(c.group, window, window), nil, func() int {
			copy(dst, window[from:to])
			return len(window)
		}}
	}), nil
}

func (c *Collective) place(w Window, pieces [][]byte) (from, to int, err error) {
	var total uint64
	for _, piece := range pieces {
		total += uint64(len(piece))
	}
	if total != w.Bytes {
		return 0, 0, Refuse("the pieces have %d bytes, and their window %d", total, w.Bytes)
	}
	return c.Own(w)
}

// Close waits until the other ranks have what they need.
func (c *Collective) Close() {
	c.cancelAll()
	_ = c.group.Close() // a rank that has gone by now owes nothing
}
