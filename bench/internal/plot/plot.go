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

	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/stats"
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

var quantities = []quantity{
	{"goodput", "Goodput", stats.Goodput, []string{"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"}, 2},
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
		if err := os.WriteFile(path, draw(comparison, q), 0o644); err != nil {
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

// draw needs a contender that was measured.
func draw(c results.Comparison, q quantity) []byte {
	picture := chart{title: q.title + ": " + c.Method.Title, caption: caption(c), quantity: q}
	var drawn palette
	for _, who := range c.Contenders {
		if measured(who) {
			picture.curves = append(picture.curves, curve{name: who.Name, style: drawn.next(who.Peer), points: q.points(who)})
		}
	}
	return picture.draw()
}

func (q quantity) points(who results.Contender) (points []point) {
	for _, m := range who.Sizes {
		points = append(points, point{float64(m.Size), q.of(m.Size, stats.Median(m.Times))})
	}
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.x, b.x) })
	return points
}

func caption(c results.Comparison) []string {
	lines := []string{
		fmt.Sprintf("Network: %s. All %d ranks on one machine of %d cores.", c.Network.Description, c.Network.Ranks, c.Machine.Cores),
		"Method: " + c.Method.Description + ".",
	}
	var absent []string
	for _, who := range c.Contenders {
		if !measured(who) {
			absent = append(absent, who.Name)
		}
	}
	if absent != nil {
		lines = append(lines, "Not measured: "+strings.Join(absent, "; ")+".")
	}
	return lines
}
