// Package grid repeats a comparison over link rates and numbers of ranks, or over cores, and draws the results.
package grid

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/plot"
	"github.com/braid-collectives/braid/bench/internal/results"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// Common are the flags of both commands.
type Common struct {
	Contenders []string      `default:"${contenders}" enum:"braid,switched,streamed,direct,udp,tcp,gloo,mpi" help:"Who runs, as in compare."`
	Rounds     int           `default:"${rounds}" help:"How often each contender gets its turn at each point."`
	Iters      int           `short:"n" default:"5" help:"Timed sums in a turn."`
	Warmup     int           `short:"w" default:"12" help:"Untimed sums before those, for every contender."`
	JSON       string        `name:"json" placeholder:"FILE" help:"Write everything that was measured to this file, after each point."`
	SVG        string        `name:"svg" placeholder:"FILE" help:"Draw the plot in this file."`
	From       []string      `placeholder:"FILE" help:"Measure nothing, and take the points from these files of --json. Of two for one point, the later counts."`
	Timeout    time.Duration `default:"2m" help:"Longest that one turn may take."`
	Peers      string        `env:"BRAID_PEERS" default:".peers" placeholder:"DIR" help:"Where install-peers.sh put Gloo and Open MPI; otherwise .peers."`
	Switchd    string        `placeholder:"PATH" help:"The switchd program (default: the one beside this one)."`
}

// star is a comparison of single sums.
func (c Common) star(ranks int, rate string, size option.Size) compare.Options {
	return compare.Options{
		Network: "star", Ranks: ranks, PerHost: 1, Leaves: 1, Spines: 1, Rate: rate, MTU: 1500, Collective: workload.AllReduce,
		Contenders: c.Contenders, Ranges: []option.Range{{First: size, Last: size}}, Factor: 2, Batch: 1,
		Rounds: c.Rounds, Iters: c.Iters, Warmup: c.Warmup, Timeout: c.Timeout, Peers: c.Peers, Switchd: c.Switchd,
	}
}

// A study is what sets one command apart from the other.
type study struct {
	format string
	plan   func() ([]compare.Options, error)
	place  func(point) (position, error)
	table  func([]point) string
	figure func([]point) plot.Figure
}

// run reports what was measured even if some of it failed.
func (c Common) run(ctx context.Context, s study, out io.Writer) error {
	series, err := c.obtain(ctx, s)
	if len(series) == 0 {
		return err
	}
	points, errArrange := arrange(series, s.place)
	if errArrange != nil {
		return errors.Join(err, errArrange)
	}
	errDraw := c.draw(s.figure(points)) // first, since a closed pipe on out ends the program
	_, errWrite := io.WriteString(out, s.table(points))
	return errors.Join(err, errDraw, errWrite)
}

func (c Common) obtain(ctx context.Context, s study) ([]results.Comparison, error) {
	if c.From != nil && c.JSON != "" {
		return nil, errors.New("--json has no effect: --from measures nothing")
	}
	if c.From != nil {
		return load(c.From, s.format)
	}
	plan, err := s.plan()
	if err != nil {
		return nil, err
	}
	for i := range plan {
		if err := plan[i].Prepare(); err != nil {
			return nil, err
		}
	}
	if err := tryWrite(c.SVG); err != nil {
		return nil, fmt.Errorf("--svg: %w", err)
	}
	if c.JSON == "" {
		return measure(ctx, plan, func([]results.Comparison) error { return nil })
	}
	file, err := results.Open(c.JSON)
	if err != nil {
		return nil, fmt.Errorf("--json: %w", err)
	}
	series, err := measure(ctx, plan, func(points []results.Comparison) error {
		return file.WriteSeries(results.Series{Format: s.format, Points: points})
	})
	return series, errors.Join(err, file.Close())
}

func tryWrite(path string) error {
	if path == "" {
		return nil
	}
	file, err := results.Open(path)
	if err != nil {
		return err
	}
	return file.Close()
}

// measure goes on after a point at which a contender failed, and stops at one that gave no results.
func measure(ctx context.Context, plan []compare.Options, save func([]results.Comparison) error) (series []results.Comparison, err error) {
	for i, o := range plan {
		name := fmt.Sprintf("point %d of %d (%d ranks, rate %s, %v)", i+1, len(plan), o.Ranks, o.Rate, o.Sizes[0])
		fmt.Fprintln(os.Stderr, name)
		failure := o.Compare(ctx, io.Discard, os.Stderr, func(c results.Comparison) error {
			series = append(series, c)
			return save(series)
		})
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		}
		if len(series) == i {
			break
		}
	}
	return series, err
}

func load(paths []string, format string) (series []results.Comparison, err error) {
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		part, err := results.ReadSeries(file, format)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		series = append(series, part.Points...)
	}
	if series == nil {
		return nil, errors.New("--from: there are no points in these files")
	}
	return series, nil
}

func (c Common) draw(f plot.Figure) error {
	if c.SVG == "" {
		return nil
	}
	picture := f.SVG()
	if picture == nil {
		return errors.New("--svg: none of the plot's contenders was measured")
	}
	return os.WriteFile(c.SVG, picture, 0o644)
}
