package grid

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/plot"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/stats"
)

// A position is a step along the horizontal axis.
type position struct {
	order float64
	label string // on the axis
	words string // in a sentence
}

// A point is one comparison. Its number of ranks says which panel it is in.
type point struct {
	results.Comparison
	position
}

// arrange sorts by ranks and position, and keeps the last of the comparisons that have both alike.
func arrange(series []results.Comparison, place func(point) (position, error)) ([]point, error) {
	type key struct {
		ranks int
		order float64
	}
	latest := map[key]point{}
	for _, c := range series {
		p := point{Comparison: c}
		var err error
		if p.position, err = place(p); err != nil {
			return nil, err
		}
		latest[key{c.Network.Ranks, p.order}] = p
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b point) int {
		return cmp.Or(cmp.Compare(a.Network.Ranks, b.Network.Ranks), cmp.Compare(a.order, b.order))
	}), nil
}

func (p point) where() string { return fmt.Sprintf("with %d ranks on %s", p.Network.Ranks, p.words) }

// size is zero if no contender was measured.
func (p point) size() option.Size {
	for _, who := range p.Contenders {
		if len(who.Sizes) > 0 {
			return option.Size(who.Sizes[0].Size)
		}
	}
	return 0
}

// best is the fastest of some contenders, and its Mbit/s: zero if none of them was measured.
func (p point) best(names ...string) (name string, goodput float64) {
	for _, who := range p.Contenders {
		if len(who.Sizes) == 0 || !slices.Contains(names, who.Name) {
			continue
		}
		if own := stats.Goodput(who.Sizes[0].Size, stats.Median(who.Sizes[0].Times)); own > goodput {
			name, goodput = who.Name, own
		}
	}
	return name, goodput
}

func (p point) goodput(names ...string) float64 {
	_, goodput := p.best(names...)
	return goodput
}

// distinct lists what the points say, each thing once, in order.
func distinct(points []point, say func(point) []string) (all []string) {
	for _, p := range points {
		for _, words := range say(p) {
			if !slices.Contains(all, words) {
				all = append(all, words)
			}
		}
	}
	return all
}

func contenders(points []point) []string {
	return distinct(points, func(p point) (names []string) {
		for _, who := range p.Contenders {
			names = append(names, who.Name)
		}
		return names
	})
}

// notes say how the points were measured, and who was not. Parts of a grid may differ, and then each way is told.
func notes(points []point) []string {
	method := distinct(points, func(p point) []string {
		return []string{fmt.Sprintf("A star on one machine of %d cores; %s, after %d untimed in each round.", p.Machine.Cores, p.Method.Description, p.Method.Warmup)}
	})
	return append(method, distinct(points, func(p point) (absent []string) {
		for _, who := range p.Contenders {
			if who.Failure != "" {
				absent = append(absent, who.Name+" FAILED "+p.where()+".")
			} else if who.Missing != "" {
				absent = append(absent, fmt.Sprintf("%s is MISSING: %s.", who.Name, who.Missing))
			}
		}
		return absent
	})...)
}

// cell is a figure, or a dash for zero.
func cell(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}

// writeGoodputs has a row for each point, and a column for each contender.
func writeGoodputs(b *strings.Builder, axis string, points []point) {
	names := contenders(points)
	fmt.Fprintf(b, "%s\n\nGoodput (Mbit/s)\n%5s %9s %8s", strings.Join(notes(points), "\n"), "ranks", axis, "size")
	for _, name := range names {
		fmt.Fprintf(b, "  %7s", name)
	}
	for _, p := range points {
		fmt.Fprintf(b, "\n%5d %9s %8v", p.Network.Ranks, p.label, p.size())
		for _, name := range names {
			fmt.Fprintf(b, "  %*s", max(len(name), 7), cell("%.1f", p.goodput(name)))
		}
	}
	b.WriteString("\n")
}

// A curve is the best of some contenders at each point.
type curve struct {
	plot.Curve
	of []string
}

// figure leaves out the curves that have no point, and lacks only words.
func figure(points []point, curves []curve) (f plot.Figure) {
	curves = slices.DeleteFunc(slices.Clone(curves), func(c curve) bool {
		return !slices.ContainsFunc(points, func(p point) bool { return p.goodput(c.of...) > 0 })
	})
	for _, c := range curves {
		f.Curves = append(f.Curves, c.Curve)
	}
	f.Steps = distinct(alongAxis(points), func(p point) []string { return []string{p.label} })
	for i, p := range points {
		if i == 0 || p.Network.Ranks != points[i-1].Network.Ranks {
			panel := plot.Panel{Title: fmt.Sprintf("%d ranks", p.Network.Ranks)}
			for range curves {
				panel.Goodput = append(panel.Goodput, make([]float64, len(f.Steps)))
			}
			f.Panels = append(f.Panels, panel)
		}
		for j, c := range curves {
			f.Panels[len(f.Panels)-1].Goodput[j][slices.Index(f.Steps, p.label)] = p.goodput(c.of...)
		}
	}
	return f
}

func alongAxis(points []point) []point {
	return slices.SortedStableFunc(slices.Values(points), func(a, b point) int { return cmp.Compare(a.order, b.order) })
}
