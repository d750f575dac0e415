package compare

import (
	"time"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// A series is what was measured of one contender at one size. Its slices are of one operation in each
// timed iteration.
type series struct {
	times                   []time.Duration // on the slowest rank
	rankCPU                 []time.Duration // the mean over ranks
	switchCPU               []time.Duration // of all switches together; nil if none was measured
	intake                  intake
	contributions, partials uint64
	accuracy                workload.Accuracy
}

func (s series) merge() float64 { return float64(s.contributions) / float64(max(s.partials, 1)) }

// An intake is the payload of the partials that switches took in, and all the CPU that they used meanwhile.
type intake struct {
	bytes int64
	cpu   time.Duration
}

// rate is in Gbit for each CPU-second, and zero if nothing was measured.
func (i intake) rate() float64 {
	if i.cpu <= 0 {
		return 0
	}
	return 8 * float64(i.bytes) / float64(i.cpu)
}

// secondsPerGB is the median cost of operations of a size, and zero if there were none.
func secondsPerGB(cpu []time.Duration, size option.Size) float64 {
	if len(cpu) == 0 {
		return 0
	}
	return float64(stats.Median(cpu)) / float64(size)
}
