package compare

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/workload"
)

func reportFile(dir string, rank int) string { return filepath.Join(dir, "report-"+strconv.Itoa(rank)) }

// A record is one line of a report.
type record struct {
	elapsed, cpu            time.Duration
	wrong                   int64
	contributions, partials uint64
	accuracy                workload.Accuracy
}

func (r record) String() string {
	a := r.accuracy
	return fmt.Sprintln(r.elapsed.Nanoseconds(), r.wrong, r.contributions, r.partials, r.cpu.Nanoseconds(), a.Off, a.Norm, a.Coded, a.Bytes)
}

func (r *record) add(other record) {
	r.elapsed = max(r.elapsed, other.elapsed)
	r.cpu += other.cpu
	r.contributions += other.contributions
	r.partials += other.partials
	r.accuracy.Add(other.accuracy)
}

func parseReport(text []byte, rounds int) ([]record, error) {
	var records []record
	for line := range bytes.Lines(text) {
		var r record
		a := &r.accuracy
		_, err := fmt.Sscanf(string(line), "%d %d %d %d %d\n", &r.elapsed, &r.wrong, &r.contributions, &r.partials, &r.cpu)
		if err != nil {
			_, err = fmt.Sscanf(string(line), "%d %d %d %d %d %g %g %d %d\n",
				&r.elapsed, &r.wrong, &r.contributions, &r.partials, &r.cpu, &a.Off, &a.Norm, &a.Coded, &a.Bytes)
		}
		if err != nil || r.elapsed <= 0 || r.wrong < 0 || r.cpu < 0 || !(min(a.Off, a.Norm) >= 0 && a.Off+a.Norm <= math.MaxFloat64) {
			return nil, fmt.Errorf("%q is not a time, three counts and a CPU time", strings.TrimSpace(string(line)))
		}
		records = append(records, r)
	}
	if len(records) != rounds {
		return nil, fmt.Errorf("it has %d rounds instead of %d", len(records), rounds)
	}
	return records, nil
}

// collect adds the reports to one series for each shape.
func (t turn) collect(into []series) error {
	merged := make([][]record, len(t.shapes))
	for i := range merged {
		merged[i] = make([]record, t.rounds(i))
	}
	for rank := range t.ranks {
		if err := t.mergeReport(rank, merged); err != nil {
			return err
		}
	}
	for i, shape := range t.shapes {
		for _, r := range merged[i][t.warmup:] {
			into[i].times = append(into[i].times, r.elapsed/time.Duration(shape.Batch))
			into[i].rankCPU = append(into[i].rankCPU, r.cpu/time.Duration(shape.Batch*t.ranks))
			into[i].contributions += r.contributions
			into[i].partials += r.partials
			into[i].accuracy.Add(r.accuracy)
		}
	}
	return t.collectSwitches(merged, into)
}

// mergeReport keeps the longest time of each round, and adds up the rest. A wrong element, even in a
// warm-up, is an error.
func (t turn) mergeReport(rank int, merged [][]record) error {
	text, err := os.ReadFile(reportFile(t.dir, rank))
	if err != nil {
		return fmt.Errorf("rank %d left no report: %w", rank, err)
	}
	records, err := parseReport(text, t.allRounds())
	if err != nil {
		return fmt.Errorf("the report of rank %d: %w", rank, err)
	}
	for i, rounds := range merged {
		for round, r := range records[:len(rounds)] {
			if r.wrong > 0 {
				return fmt.Errorf("rank %d got %d wrong elements in tensors of %d", rank, r.wrong, t.shapes[i].Count)
			}
			rounds[round].add(r)
		}
		records = records[len(rounds):]
	}
	return nil
}
