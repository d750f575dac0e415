package grid

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/cores"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/plot"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// Cores is `braid-bench cores`.
type Cores struct {
	Cores []int       `placeholder:"N" help:"Cores for each rank and for switchd (default: 1, 2, 4 and so on, as far as the machine has them)."`
	Ranks int         `default:"3" help:"Ranks in the job."`
	Size  option.Size `default:"16M" help:"Of the tensor."`
	Common
}

// Run measures or reads the points, and reports them.
func (c Cores) Run(ctx context.Context, out io.Writer) error { return c.run(ctx, c.study(), out) }

func (c Cores) study() study {
	return study{format: results.CoresFormat, plan: c.plan, place: byCores, table: coresTable, figure: coresFigure}
}

func (c Cores) plan() ([]compare.Options, error) {
	machine, err := cores.Machine()
	if err != nil {
		return nil, err
	}
	return c.planFor(len(machine))
}

func (c Cores) planFor(machine int) (plan []compare.Options, err error) {
	steps := c.Cores
	for each := 1; len(c.Cores) == 0 && each <= machine; each *= 2 {
		steps = append(steps, each)
	}
	for _, each := range steps {
		if err := option.Between("--cores", each, 1, machine); err != nil {
			return nil, fmt.Errorf("%w: this machine has %d to give", err, machine)
		}
		o := c.star(c.Ranks, testnet.Unshaped, c.Size)
		o.Pinning = compare.Pinning{RankCores: each, ShareCores: true}
		if o.Switchds() > 0 {
			o.SwitchdCores = each
		}
		plan = append(plan, o)
	}
	return plan, nil
}

func byCores(p point) (position, error) {
	given := p.Method.Cores
	if given == nil || given.Rank < 1 {
		return position{}, errors.New("a point does not say how many cores a rank had")
	}
	label := strconv.Itoa(given.Rank)
	if given.Shared {
		label += "*"
	}
	return position{float64(given.Rank), label, label + " cores each"}, nil
}

// apart lists, for each number of ranks, the points at which no processes shared a core, if there are two or more.
func apart(points []point) (runs [][]point) {
	for _, p := range points {
		if p.Method.Cores.Shared {
			continue
		}
		if len(runs) == 0 || runs[len(runs)-1][0].Network.Ranks != p.Network.Ranks {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], p)
	}
	return slices.DeleteFunc(runs, func(run []point) bool { return len(run) < 2 })
}

// caveats say what the points cannot show.
func caveats(points []point) (words []string) {
	if slices.ContainsFunc(points, func(p point) bool { return p.Method.Cores.Shared }) {
		words = append(words, "* The machine has too few cores to keep the processes apart, so they shared them.")
	}
	if len(apart(points)) > 0 {
		return words
	}
	first := points[0]
	processes := first.Network.Ranks + min(first.Method.Cores.Switchd, 1)
	if first.Machine.Cores < 2*processes {
		return append(words, fmt.Sprintf("Scaling is unmeasured: two cores for each of %d processes take %d, and this machine has %d.",
			processes, 2*processes, first.Machine.Cores))
	}
	return append(words, "Scaling is unmeasured: that takes two points at which no core is shared.")
}

func coresTable(points []point) string {
	var b strings.Builder
	writeGoodputs(&b, "cores", points)
	b.WriteString("\n")
	for _, run := range apart(points) {
		first, last := run[0], run[len(run)-1]
		fmt.Fprintf(&b, "With %d ranks, the goodput on %s cores each over that on %s\n", first.Network.Ranks, last.label, first.label)
		for _, name := range contenders(run) {
			if before := first.goodput(name); before > 0 {
				fmt.Fprintf(&b, "  %-29s %s\n", name, cell("%.2fx", last.goodput(name)/before))
			}
		}
	}
	for _, line := range caveats(points) {
		fmt.Fprintln(&b, line)
	}
	return b.String()
}

func coresFigure(points []point) plot.Figure {
	var curves []curve
	for _, name := range contenders(points) {
		if !slices.Contains(compare.GlooPeer, name) && !slices.Contains(compare.MPIPeer, name) {
			curves = append(curves, curve{plot.Curve{Name: name}, []string{name}})
		}
	}
	f := figure(points, append(curves, peerCurves...))
	f.Title = "Goodput of a float32 sum on unshaped links, against cores"
	f.Axis = "cores for each rank, and for switchd"
	sizes := distinct(points, func(p point) []string { return []string{p.size().String()} })
	f.Caption = slices.Concat(notes(points), []string{"Tensors: " + strings.Join(sizes, ", ") + "."}, caveats(points))
	return f
}
