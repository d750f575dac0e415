package compare

import (
	"fmt"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

func (o Options) listSizes() (sizes []option.Size, err error) {
	if err := option.Between("--factor", o.Factor, 2, 1<<30); err != nil {
		return nil, err
	}
	for _, r := range o.Ranges {
		sizes = append(sizes, r.Sizes(option.Size(o.Factor), 4)...)
	}
	return sizes, nil
}

func (o Options) checkDivisible(size option.Size) error {
	if c, _ := workload.Named(o.Collective); c.Parted && size%option.Size(4*o.Ranks) != 0 {
		return fmt.Errorf("--sizes: %v is not a whole number of float32 for each of %d ranks", size, o.Ranks)
	}
	if !o.inPieces() {
		return nil
	}
	_, err := o.Piece.Floats("--piece")
	if err == nil && size%o.Piece != 0 {
		err = fmt.Errorf("--sizes: %v is not a whole number of pieces of %v", size, o.Piece)
	}
	return err
}

// Ranks leave a barrier at different times, by about the latency of a small operation, and each
// library's barrier has its own skew; and a shaped link lets a short burst through at any speed. So
// small operations are timed in batches, over which both effects are spread thin.
const batchBytes = 4 << 20

func (o Options) shapeOf(size option.Size) workload.Shape {
	return workload.Shape{Count: int(size / 4), Batch: min(max(int(batchBytes/size), 1), o.Batch), InPlace: true}
}

// turnBytes is how much --most-iters lets a size move in a turn. A limit in bytes, unlike one in time,
// gives every contender the same number of samples.
const turnBytes = 16 << 20

func (o Options) itersOf(size option.Size) int {
	return max(o.Iters, min(o.MostIters, int(turnBytes/size)/o.shapeOf(size).Batch))
}
