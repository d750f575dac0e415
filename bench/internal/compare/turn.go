package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/pattern"
	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/wire"
)

// A turn is one job of one contender. Every contender's ranks take the same arguments,
//
//	DIR STRIDE COLLECTIVE COUNT:BATCH:ROUNDS...
//
// and for each of the last perform ROUNDS rounds of workload.Time on float32: sums, from root 0, in place
// where that is no slower, and with COUNT in the longer buffer. DIR holds one period of the pattern in
// input-RANK, and of the result in want; a batch's buffers lie end to end in those. A rank numbers its rounds
// from zero throughout, and the pattern moves on by STRIDE elements in each. When all is done, and not before, it
// writes DIR/report-RANK, with a line for each round:
//
//	NANOSECONDS WRONG CONTRIBUTIONS PARTIALS CPU [OFF NORM CODED BYTES]
//
// CONTRIBUTIONS and PARTIALS are the round's share of Braid's counters of those names, and zero from the
// others. CPU is the nanoseconds that the process's CPU clock advanced over the timed span. The rest is the
// workload.Accuracy of a contender that compresses.
type turn struct {
	dir        string
	ranks      int
	warmup     int
	iters      []int // of each shape
	shapes     []workload.Shape
	collective string // empty for allreduce
	switches   tally  // the contender's
	variant    variant
	topology   string // the file that Braid's ranks are given, if any
}

func (t turn) name() string { return cmp.Or(t.collective, workload.AllReduce) }

// bytes is the size of all the tensors of the turn together.
func (t turn) bytes() (sum int64) {
	for i, shape := range t.shapes {
		sum += 4 * int64(shape.Count) * int64(shape.Batch) * int64(t.rounds(i))
	}
	return sum
}

func (t turn) rounds(shape int) int { return t.warmup + t.iters[shape] }

func (t turn) allRounds() (sum int) {
	for i := range t.shapes {
		sum += t.rounds(i)
	}
	return sum
}

func (t turn) args() []string {
	args := []string{t.dir, strconv.Itoa(pattern.Stride), t.name()}
	for i, shape := range t.shapes {
		args = append(args, fmt.Sprintf("%d:%d:%d", shape.Count, shape.Batch, t.rounds(i)))
	}
	return args
}

// take runs the turn in a directory of its own, and adds what it measured to one series for each shape.
func (t turn) take(ctx context.Context, c *cluster.Cluster, run runner, into []series) (err error) {
	if t.dir, err = os.MkdirTemp(c.Dir, "turn-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.dir)) }()
	if err := t.writePatterns(); err != nil {
		return err
	}
	if err := run(ctx, c, t); err != nil {
		return err
	}
	return t.collect(into)
}

func (t turn) writePatterns() error {
	collective, _ := workload.Named(t.name())
	var c pattern.Case
	for rank := range t.ranks {
		c = collective.Pattern(workload.Call{Type: wire.Float32, Op: wire.Sum}, rank, t.ranks)
		if err := os.WriteFile(filepath.Join(t.dir, "input-"+strconv.Itoa(rank)), c.Input.Bytes(), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(t.dir, "want"), c.Want.Bytes(), 0o600)
}
