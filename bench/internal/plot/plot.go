// Package plot draws the results of a comparison.
package plot

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/svg"
)

// Command is `braid-bench plot`.
type Command struct {
	File string `arg:"" help:"What 'compare --json' wrote."`
	Dir  string `short:"o" placeholder:"DIR" help:"Where to put NAME-goodput.svg and NAME-latency.svg, for NAME.json (default: beside it)."`
}

// A quantity is what one picture sets against size.
type quantity struct {
	name, title string
	of          func(size int64, median time.Duration) float64
	units       []string // each a thousand times the one before
	unit        int      // the one that of returns
}

var goodput = quantity{"goodput", "Goodput", stats.Goodput, []string{"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"}, 2}

var quantities = []quantity{
	goodput,
	{"latency", "Latency", func(_ int64, d time.Duration) float64 { return stats.Microseconds(d) }, []string{"ns", "µs", "ms", "s"}, 1},
}

// Run writes the pictures, and prints their paths.
func (c Command) Run(out io.Writer) error {
	comparison, err := read(c.File)
	if err != nil {
		return err
	}
	dir := cmp.Or(c.Dir, filepath.Dir(c.File))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, q := range quantities {
		path := filepath.Join(dir, strings.TrimSuffix(filepath.Base(c.File), ".json")+"-"+q.name+".svg")
		if err := os.WriteFile(path, chart(comparison, q), 0o644); err != nil {
			return err
		}
		fmt.Fprintln(out, path)
	}
	return nil
}

func read(path string) (results.Comparison, error) {
	file, err := os.Open(path)
	if err != nil {
		return results.Comparison{}, err
	}
	defer file.Close()
	c, err := results.Read(file)
	if err == nil && !slices.ContainsFunc(c.Contenders, measured) {
		err = errors.New("no contender in it was measured")
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func measured(c results.Contender) bool { return len(c.Sizes) > 0 }

// chart needs a contender that was measured.
func chart(c results.Comparison, q quantity) []byte {
	p := svg.New(shorten(q.title+": "+c.Method.Title, titleRunes))
	var styles palette
	var curves []gonum.Plotter
	for _, who := range c.Contenders {
		if !measured(who) {
			continue
		}
		line, markers := styles.draw(who.Peer, q.points(who))
		curves = append(curves, markers, line)
		p.Legend.Add(shorten(who.Name, nameRunes), line, markers)
	}
	slices.Reverse(curves) // Braid comes first, and so lies on top
	p.Add(curves...)
	p.X.Label.Text = "size of the tensor"
	svg.Logarithmic(&p.X, 2, sizeLabel)
	svg.Logarithmic(&p.Y, 10, q.label)
	return svg.Draw(p, caption(c)...)
}

func (q quantity) points(who results.Contender) (points plotter.XYs) {
	for _, m := range who.Sizes {
		points = append(points, plotter.XY{X: float64(m.Size), Y: q.of(m.Size, stats.Median(m.Times))})
	}
	slices.SortStableFunc(points, func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
	return points
}
