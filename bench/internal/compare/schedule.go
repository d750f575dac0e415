package compare

import (
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// A schedule says how often each size is timed.
type schedule struct {
	sizes                           []option.Size
	rounds, iters, mostIters, batch int
}

func (o Options) schedule() schedule {
	return schedule{sizes: o.Sizes, rounds: o.Rounds, iters: o.Iters, mostIters: o.MostIters, batch: o.Batch}
}

// Ranks leave a barrier at different times, by about the latency of a small operation, and each
// library's barrier has its own skew; and a shaped link lets a short burst through at any speed. So
// small operations are timed in batches, over which both effects are spread thin.
const batchBytes = 4 << 20

func (s schedule) shapeOf(size option.Size) workload.Shape {
	return workload.Shape{Count: int(size / 4), Batch: min(max(int(batchBytes/size), 1), s.batch), InPlace: true}
}

// turnBytes is how much --most-iters lets a size move in a turn. A limit in bytes, unlike one in time,
// gives every contender the same number of samples.
const turnBytes = 16 << 20

func (s schedule) itersOf(size option.Size) int {
	return max(s.iters, min(s.mostIters, int(turnBytes/size)/s.shapeOf(size).Batch))
}

func (s schedule) String() string {
	text := fmt.Sprintf("all results checked; slowest rank, median of %d x %d iterations", s.rounds, s.iters)
	if most := s.itersOf(slices.Min(s.sizes)); most > s.iters {
		text += fmt.Sprintf(", and up to %d x %d at small sizes", s.rounds, most)
	}
	return text
}
