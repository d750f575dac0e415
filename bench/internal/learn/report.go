package learn

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot/plotter"

	"github.com/braid-collectives/braid/bench/internal/plot"
)

// A run is what rank 0 of one job has printed.
type run struct {
	curve plotter.XYs // held-out loss against seconds of training
	coded float64     // percent of the gradients' bytes
}

var (
	lossLine  = regexp.MustCompile(`held-out +loss (\d{1,9}\.\d+) after (\d{1,9}\.\d+) s`)
	codedLine = regexp.MustCompile(`carried (\d{1,3}\.\d+)% of`)
)

func number(matched string) float64 {
	value, _ := strconv.ParseFloat(matched, 64) // the patterns admit nothing else
	return value
}

func (r *run) read(line string) {
	if match := lossLine.FindStringSubmatch(line); match != nil {
		r.curve = append(r.curve, plotter.XY{X: number(match[2]), Y: number(match[1])})
	}
	if match := codedLine.FindStringSubmatch(line); match != nil {
		r.coded = number(match[1])
	}
}

func (r run) last() plotter.XY { return r.curve[len(r.curve)-1] }

func (r run) String() string {
	return fmt.Sprintf("held-out loss %.4f after %.1f s, %.1f%% coded", r.last().Y, r.last().X, r.coded)
}

func (o Command) table(runs [][]run) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\nNetwork: %v\n%-14s %9s %9s %9s %9s %12s\n", o.network(), "Held-out loss", "mean", "least", "most", "time (s)", "least coded")
	for i, contender := range o.Contenders {
		var losses []float64
		var mean plotter.XY
		coded, n := math.Inf(1), float64(len(runs[i]))
		for _, r := range runs[i] {
			losses = append(losses, r.last().Y)
			mean.X += r.last().X / n
			mean.Y += r.last().Y / n
			coded = min(coded, r.coded)
		}
		fmt.Fprintf(&b, "  %-12s %9.4f %9.4f %9.4f %9.1f %11.1f%%\n", contender, mean.Y, slices.Min(losses), slices.Max(losses), mean.X, coded)
	}
	return b.String()
}

func (o Command) draw(runs [][]run) []byte {
	var traces []plot.Trace
	for i, contender := range o.Contenders {
		curve := plot.Curve{Name: "Braid " + contender}
		switch contender {
		case gloo:
			curve = plot.Curve{Name: "Gloo", Peer: true}
		case "none":
			curve.Name = "Braid float32"
		}
		traces = append(traces, plot.Trace{Curve: curve, Points: runs[i][0].curve})
	}
	return plot.Traces("Held-out loss", "seconds of training", traces, fmt.Sprintf("Network: %v. Seed %d.", o.network(), o.Seeds[0]))
}
