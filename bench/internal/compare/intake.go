package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/braid-collectives/braid/bench/internal/workload"
)

// hasIntake leaves out small tensors. Reading it idles the job, and the short iterations that follow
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
	if len(r.Intake) != 2*len(counted) || len(r.CPU) != t.allRounds() {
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
			into[i].intake.bytes += r.Intake[1] - r.Intake[0]
			r.Intake = r.Intake[2:]
		}
	}
	return nil
}
