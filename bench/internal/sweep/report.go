package sweep

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/printer"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/client/allreduce"
)

type figures struct {
	Time  float64 `json:"time"`   // µs
	AlgBW float64 `json:"alg_bw"` // 10^9 bytes a second
	BusBW float64 `json:"bus_bw"`
	Wrong int64   `json:"nwrong"`
	stats.Percentiles
	Accuracy *accuracyFigures `json:"accuracy,omitempty"` // with a code
}

type accuracyFigures struct {
	SquaredError float64 `json:"squared_error"` // over the squared norm
	CodedShare   float64 `json:"coded_share"`   // of the bytes
}

func (a accuracyFigures) String() string {
	return fmt.Sprintf("  %10.2e %9.1f%%", a.SquaredError, 100*a.CodedShare)
}

func newFigures(size int64, times []time.Duration, busFactor float64, wrong int64) figures {
	elapsed := stats.Median(times)
	bandwidth := float64(size) / float64(max(elapsed, time.Nanosecond))
	return figures{Time: stats.Microseconds(elapsed), AlgBW: bandwidth, BusBW: bandwidth * busFactor, Wrong: wrong, Percentiles: stats.PercentilesOf(times)}
}

func (f figures) String() string {
	return fmt.Sprintf("%10.1f %7.3f %7.3f %6d", f.Time, f.AlgBW, f.BusBW, f.Wrong)
}

type row struct {
	Size       int64   `json:"size"`
	Count      int     `json:"count"`
	Type       string  `json:"type"`
	Op         string  `json:"redop"`
	Root       int     `json:"root"`
	OutOfPlace figures `json:"out_of_place"`
	InPlace    figures `json:"in_place"`
}

// traffic is the ranks' counters, summed.
type traffic struct {
	Contributions uint64 `json:"contributions"`
	Partials      uint64 `json:"partials"`
	Sent          uint64 `json:"sent"`
	Resent        uint64 `json:"resent"`
}

// A report prints rows as they come. Its exported fields are the JSON file.
type report struct {
	Collective string  `json:"collective"`
	Ranks      int     `json:"ranks"`
	Rows       []row   `json:"results"`
	Wrong      int64   `json:"out_of_bounds"`
	BusBW      float64 `json:"average_bus_bandwidth"`
	Traffic    traffic `json:"traffic"`

	out         printer.Printer
	coded       bool
	percentiles bool     // in the table
	file        *os.File // nil without -J
}

const heading = `#
#                                                          out-of-place                        in-place
#       size         count      type   redop    root        time   algbw   busbw #wrong        time   algbw   busbw #wrong
#        (B)    (elements)                                  (us)  (GB/s)  (GB/s)               (us)  (GB/s)  (GB/s)`

// heading puts percentiles and errors last, so that what reads the columns of nccl-tests by position still can.
func (r *report) heading() string {
	text := heading
	if r.percentiles {
		text = widen(text, "p90", "p99", "(us)", "(us)")
	}
	if r.coded {
		text = widen(text, "sq. error", "coded", "(/ norm)", "(of bytes)")
	}
	return text
}

// widen adds two columns to a heading, out of place and again in place.
func widen(text, first, second, firstUnit, secondUnit string) string {
	lines := strings.Split(text, "\n")
	width := len(lines[2])
	for i, more := range []string{
		fmt.Sprintf("  %21s  %21s", "out-of-place", "in-place"),
		strings.Repeat(fmt.Sprintf(twoColumns, first, second), 2),
		strings.Repeat(fmt.Sprintf(twoColumns, firstUnit, secondUnit), 2),
	} {
		lines[i+1] = fmt.Sprintf("%-*s%s", width, lines[i+1], more)
	}
	return strings.Join(lines, "\n")
}

const twoColumns = "  %10s %10s"

// newReport creates the JSON file at once, so that a bad path does not cost a whole sweep.
func newReport(out io.Writer, p plan, ranks int) (*report, error) {
	r := &report{Collective: p.collective.Name, Ranks: ranks, out: printer.Printer{Out: out}, percentiles: p.Percentiles, coded: p.code() != allreduce.CodeNone}
	if p.JSON != "" {
		var err error
		if r.file, err = os.Create(p.JSON); err != nil {
			return nil, fmt.Errorf("-J: %w", err)
		}
	}
	r.out.Say("# braid-bench %s nRanks %d minBytes %d maxBytes %d warmup iters: %d iters: %d agg iters: %d",
		r.Collective, ranks, p.MinBytes, p.MaxBytes, p.Warmup, p.Iters, p.Batch)
	r.out.Say("# Times are the slowest rank's, median over iterations. Every iteration is checked.\n%s", r.heading())
	return r, nil
}

func (r *report) add(row row) {
	r.Rows = append(r.Rows, row)
	r.Wrong += row.OutOfPlace.Wrong + row.InPlace.Wrong
	line := fmt.Sprintf("%12d  %12d  %8s  %6s  %6d  %v  %v", row.Size, row.Count, row.Type, row.Op, row.Root, row.OutOfPlace, row.InPlace)
	if r.percentiles {
		line += fmt.Sprintf(twoColumns, stats.Cell(row.OutOfPlace.P90), stats.Cell(row.OutOfPlace.P99))
		line += fmt.Sprintf(twoColumns, stats.Cell(row.InPlace.P90), stats.Cell(row.InPlace.P99))
	}
	if r.coded {
		line += row.OutOfPlace.Accuracy.String() + row.InPlace.Accuracy.String()
	}
	r.out.Say("%s", line)
}

func (r *report) finish(t traffic) error {
	r.Traffic = t
	for _, row := range r.Rows {
		r.BusBW += (row.OutOfPlace.BusBW + row.InPlace.BusBW) / float64(2*len(r.Rows))
	}
	verdict := "OK"
	if r.Wrong != 0 {
		verdict = "FAILED"
	}
	r.out.Say("# Out of bounds values : %d %s", r.Wrong, verdict)
	r.out.Say("# Avg bus bandwidth    : %.6g", r.BusBW)
	r.out.Say("# Merged by switches   : %d of %d blocks", t.Contributions-t.Partials, t.Contributions)
	r.out.Say("# Sent again           : %d of %d packets\n#", t.Resent, t.Sent)
	if r.file == nil {
		return r.out.Err
	}
	encoder := json.NewEncoder(r.file)
	encoder.SetIndent("", "  ")
	return cmp.Or(encoder.Encode(r), r.out.Err)
}

func (r *report) close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}
