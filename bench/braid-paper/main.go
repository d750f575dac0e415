// Braid-paper repeats the simulations of the Canary paper with Braid's production code, prints its figures
// beside the paper's, and draws the plots of docs/simulation.md.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/paper"
)

type flags struct {
	Experiments []string `arg:"" optional:"" enum:"table,sizes,jobs,memory" help:"Which to run, out of ${enum}. All by default."`
	Rows        []int    `help:"Only these rows of each, counted from 1."`
	Algorithms  []string `default:"ring,tree,trees,braid" enum:"ring,tree,trees,braid,static" help:"Out of ring, tree (one), trees (four), braid and static (Braid with --policy static)."`
	Plots       string   `type:"existingdir" placeholder:"DIR" help:"Draw an SVG file for each experiment in this directory."`

	Radix   int         `default:"32" help:"The number of leaves, of spines, and of hosts on a leaf."`
	Size    option.Size `default:"4M" help:"The tensor."`
	Buffer  option.Size `default:"32K" help:"What a link holds."`
	Message option.Size `default:"256K" help:"What a host of the cross traffic sends to one peer."`
	Seed    uint64      `default:"1" help:"Picks hosts, roots and peers."`
	Runs    int         `default:"1" help:"Report the mean of so many seeds."`
}

var algorithms = map[string]paper.Algorithm{
	"ring": paper.Ring, "tree": paper.OneTree, "trees": paper.FourTrees, "braid": paper.Braid, "static": paper.StaticBraid,
}

func main() {
	var f flags
	kong.Parse(&f, kong.Name("braid-paper"), kong.Description("Simulate Braid, a ring and static trees on a busy network."))
	if err := f.run(os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "braid-paper:", err)
		os.Exit(1)
	}
}

func (f *flags) setup() (paper.Setup, error) {
	s := paper.Setup{
		Fabric: paper.Fabric{Radix: f.Radix, Buffer: int(f.Buffer), Message: int(f.Message)},
		Bytes:  int(f.Size), Seed: f.Seed, Runs: f.Runs,
	}
	for _, name := range f.Algorithms {
		s.Algorithms = append(s.Algorithms, algorithms[name])
	}
	_, whole := f.Size.Floats("--size")
	return s, errors.Join(whole,
		option.Between("--radix", f.Radix, 2, paper.PaperRadix),
		option.Between("--size", f.Size, 4, 16<<20),
		option.Between("--buffer", f.Buffer, 8<<10, 16<<20),
		option.Between("--message", f.Message, 1<<10, 1<<30),
		option.Between("--runs", f.Runs, 1, 1000),
	)
}

// chosen returns the experiments that were asked for, with the rows that were.
func (f *flags) chosen(s paper.Setup) (chosen []paper.Experiment, err error) {
	for _, e := range s.Experiments() {
		if len(f.Experiments) > 0 && !slices.Contains(f.Experiments, e.Name) {
			continue
		}
		all := e.Rows
		if len(f.Rows) > 0 {
			e.Rows = nil
		}
		for _, row := range f.Rows {
			if err := option.Between("--rows of "+e.Name, row, 1, len(all)); err != nil {
				return nil, err
			}
			e.Rows = append(e.Rows, all[row-1])
		}
		if len(s.Columns(e)) > 0 {
			chosen = append(chosen, e)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("nothing to run: --algorithms names none that these experiments measure")
	}
	return chosen, nil
}

func (f *flags) run(tables, progress io.Writer) error {
	s, err := f.setup()
	if err != nil {
		return err
	}
	experiments, err := f.chosen(s)
	if err != nil {
		return err
	}
	known := paper.Outcomes{}
	for _, e := range experiments {
		report, err := s.Measure(e, known, progress)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(tables, report.Markdown()); err != nil {
			return err
		}
		if f.Plots == "" {
			continue
		}
		if err := os.WriteFile(filepath.Join(f.Plots, e.Name+".svg"), report.SVG(), 0o644); err != nil {
			return err
		}
	}
	return nil
}
