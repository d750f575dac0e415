package grid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/plot"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// Rates is `braid-bench rates`.
type Rates struct {
	Rates []string    `default:"250mbit,1gbit,2.5gbit,none" help:"Of every link, or none."`
	Ranks []int       `default:"2,4,8" help:"Numbers of ranks."`
	Size  option.Size `placeholder:"SIZE" help:"Of the tensor at every rate (default: from 2M to 8M, by the rate)."`
	Common
}

// Run measures or reads the points, and reports them.
func (r Rates) Run(ctx context.Context, out io.Writer) error { return r.run(ctx, r.study(), out) }

func (r Rates) study() study {
	return study{format: results.RatesFormat, plan: r.plan, place: byRate, table: ratesTable, figure: ratesFigure}
}

func (r Rates) plan() (plan []compare.Options, err error) {
	if len(r.Rates) == 0 || len(r.Ranks) == 0 {
		return nil, errors.New("--rates and --ranks cannot be empty")
	}
	if os.Getenv("BRAID_TRANSPORT") != "" {
		return nil, errors.New("BRAID_TRANSPORT is set, and would stand in for the default: unset it")
	}
	for _, ranks := range r.Ranks {
		for _, rate := range r.Rates {
			speed, err := megabits(rate)
			if err != nil {
				return nil, fmt.Errorf("--rates: %w", err)
			}
			plan = append(plan, r.star(ranks, rate, cmp.Or(r.Size, sizeFor(speed))))
		}
	}
	return plan, nil
}

func megabits(rate string) (float64, error) {
	if rate == testnet.Unshaped {
		return math.Inf(1), nil
	}
	return testnet.Megabits(rate)
}

// sizeFor keeps the turns on slow links short. The least size is 16 times what a shaped link lets
// through at any speed.
func sizeFor(megabits float64) option.Size {
	const least, most, seconds = 2 << 20, 8 << 20, 0.012
	size := option.Size(least)
	for size < most && float64(size) < megabits*1e6/8*seconds {
		size *= 2
	}
	return size
}

func byRate(p point) (position, error) {
	speed, err := megabits(p.Network.Rate)
	if math.IsInf(speed, 1) {
		return position{speed, "unshaped", "unshaped links"}, nil
	}
	return position{speed, fmt.Sprintf("%.6g", speed/1000), "links of " + p.Network.Rate}, err
}

func ratesTable(points []point) string {
	var b strings.Builder
	writeGoodputs(&b, "Gbit/s", points)
	fmt.Fprintf(&b, "\nThe default's goodput over that of\n%5s %9s %8s %9s %11s\n", "ranks", "Gbit/s", "Gloo", "Open MPI", "best fixed")
	worst, where := math.Inf(1), ""
	for _, p := range points {
		over := func(names []string) float64 {
			if other := p.goodput(names...); other > 0 {
				return p.goodput(compare.Default...) / other
			}
			return 0
		}
		name, _ := p.best(compare.Fixed...)
		fixed := over(compare.Fixed)
		row := fmt.Sprintf("%5d %9s %8s %9s %11s   %s", p.Network.Ranks, p.label,
			cell("%.2fx", over(compare.GlooPeer)), cell("%.2fx", over(compare.MPIPeer)), cell("%.2fx", fixed), name)
		fmt.Fprintln(&b, strings.TrimRight(row, " "))
		if fixed > 0 && fixed < worst {
			worst, where = fixed, name+", "+p.where()
		}
	}
	if where != "" {
		fmt.Fprintf(&b, "Worst: %.2fx the goodput of %s\n", worst, where)
	}
	if absent := absentFixed(points); absent != nil {
		fmt.Fprintf(&b, "Not measured at every point, and perhaps faster: %s\n", strings.Join(absent, "; "))
	}
	return b.String()
}

func absentFixed(points []point) []string {
	return distinct(points, func(p point) []string {
		return slices.DeleteFunc(slices.Clone(compare.Fixed), func(name string) bool { return p.goodput(name) > 0 })
	})
}

var peerCurves = []curve{
	{plot.Curve{Name: "Gloo", Peer: true}, compare.GlooPeer},
	{plot.Curve{Name: "Open MPI at its best", Peer: true}, compare.MPIPeer},
}

func ratesFigure(points []point) plot.Figure {
	f := figure(points, append([]curve{
		{plot.Curve{Name: "Braid by default"}, compare.Default},
		{plot.Curve{Name: "Braid's best fixed transport"}, compare.Fixed},
	}, peerCurves...))
	f.Title = "Goodput of a float32 sum, against the rate of the links"
	f.Axis = "link rate (Gbit/s)"
	sizes := distinct(alongAxis(points), func(p point) []string {
		if math.IsInf(p.order, 1) {
			return []string{fmt.Sprintf("%v unshaped", p.size())}
		}
		return []string{fmt.Sprintf("%v at %s Gbit/s", p.size(), p.label)}
	})
	f.Caption = append(notes(points), "Tensors: "+strings.Join(sizes, ", ")+".")
	return f
}
