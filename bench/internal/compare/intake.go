package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/workload"
)

const barriersInRound = 2

// hasIntake leaves out small tensors. Counting blocks idles the job, and the short iterations that follow
// are slower for it, which the peers' are not.
func hasIntake(shape workload.Shape) bool { return 4*shape.Count >= 1<<20 }

// collectSwitches adds what rank 0's meter read, if it had one.
func (t turn) collectSwitches(merged [][]record, into []series) error {
	text, err := os.ReadFile(readingsFile(t.dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var r readings
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err != nil {
		return fmt.Errorf("the readings of the switches: %w", err)
	}
	counted := slices.DeleteFunc(slices.Clone(t.shapes), func(s workload.Shape) bool { return !hasIntake(s) })
	if len(r.Blocks) != 2*len(counted) || len(r.CPU) != t.allRounds() {
		return errors.New("the readings of the switches are not of this turn")
	}
	for i, shape := range t.shapes {
		for round, cpu := range r.CPU[:len(merged[i])] {
			if hasIntake(shape) {
				into[i].intake.cpu += cpu
			}
			if round >= t.warmup {
				into[i].switchCPU = append(into[i].switchCPU, cpu/time.Duration(shape.Batch))
			}
		}
		r.CPU = r.CPU[len(merged[i]):]
		if hasIntake(shape) {
			into[i].intake.bytes += t.payload(shape, merged[i], r.Blocks[1]-r.Blocks[0])
			r.Blocks = r.Blocks[2:]
		}
	}
	return nil
}

// payload is the bytes in the blocks that switches took in over all rounds of a shape. Every block of a
// tensor, and the empty one of a barrier, reaches its leader from each other rank, by whatever path: so the
// leaders' counters tell how many blocks the tensors had.
func (t turn) payload(shape workload.Shape, rounds []record, taken int64) int64 {
	var all record
	for _, r := range rounds {
		all.add(r)
	}
	others := float64(t.ranks - 1)
	inRound := math.Round(float64(all.contributions)/others/float64(len(rounds))) - barriersInRound
	if collective, _ := workload.Named(t.name()); !collective.Reduces || inRound < 1 {
		return 0
	}
	// One more barrier follows each count. A switch finishes a barrier itself, and so has its leader's block too.
	empty := float64(t.ranks * (barriersInRound*len(rounds) + 1))
	return int64(math.Round(max(float64(taken)-empty, 0) * 4 * float64(shape.Count) * float64(shape.Batch) / inRound))
}
