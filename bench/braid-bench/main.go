// Command braid-bench measures Braid and checks every result: over a range of sizes in the manner of
// nccl-tests, against other libraries, and through failures. docs/benchmarking.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/diagnose"
	"github.com/braid-collectives/braid/bench/internal/grid"
	"github.com/braid-collectives/braid/bench/internal/learn"
	"github.com/braid-collectives/braid/bench/internal/paths"
	"github.com/braid-collectives/braid/bench/internal/plot"
	"github.com/braid-collectives/braid/bench/internal/soak"
	"github.com/braid-collectives/braid/bench/internal/stream"
	"github.com/braid-collectives/braid/bench/internal/sweep"
	"github.com/braid-collectives/braid/internal/version"
)

type commands struct {
	Version kong.VersionFlag `help:"Print the version and exit."`

	Sweep   sweepCommand    `cmd:"" default:"withargs" help:"Measure a collective over a range of sizes, like nccl-tests. This is the default; see 'sweep --help'."`
	Compare compareCommand  `cmd:"" help:"Measure Braid, Gloo and Open MPI on a reference network. Needs root."`
	Plot    plot.Command    `cmd:"" help:"Draw goodput and latency against size, from the JSON file of a comparison."`
	Train   learn.Command   `cmd:"" help:"Run a trainer on a reference network with each code, and compare held-out losses. Needs root."`
	MPI     compare.Program `cmd:"" name:"mpi" help:"Time an MPI program on a star, with libbraid-mpi.so and without. Needs root."`
	Rates   grid.Rates      `kong:"cmd,set='contenders=braid,switched,streamed,udp,tcp,gloo,mpi',set='rounds=2',help='Compare every transport and the peers over link rates and numbers of ranks. Needs root.'"`
	Cores   grid.Cores      `kong:"cmd,set='contenders=braid,switched,streamed,tcp,gloo',set='rounds=3',help='Compare over the cores that a rank and switchd are given. Needs root.'"`
	NCCL    paths.NCCL      `kong:"cmd,name='nccl',set='ranks=8',set='rate=250mbit',help='Time the plugin for NCCL under a stand-in, beside Gloo and one TCP flow. Needs root.'"`
	Soak    struct {
		SwitchKill   soak.SwitchKill   `kong:"cmd,set='ranks=8',set='size=4M',set='rate=250mbit',help='Kill and restart switchd under a running job. Needs root.'"`
		Shrink       soak.Shrink       `kong:"cmd,set='ranks=8',set='size=4M',set='rate=none',help='Kill a rank in mid-operation, and time the survivors.'"`
		Loss         soak.Loss         `kong:"cmd,set='ranks=8',set='size=4M',set='rate=250mbit',help='Watch memory under packet loss. Needs root.'"`
		Footprint    soak.Footprint    `kong:"cmd,set='ranks=3',set='size=1G',set='rate=none',help='Measure memory with a large tensor, and CPU when idle.'"`
		Reproducible soak.Reproducible `kong:"cmd,set='ranks=8',set='size=4M',set='rate=250mbit',help='Compare the bits of reproducible sums under loss and kills of switchd. Needs root.'"`
	} `cmd:"" help:"Run real processes through failures."`
	Paths struct {
		ECMP      paths.ECMP      `kong:"cmd,name='ecmp',set='ranks=8',help='No switchd, and a slow uplink that QPs hash onto.'"`
		Rails     paths.Rails     `kong:"cmd,set='ranks=4',help='Hosts with two interfaces: equal, unequal, and one cut.'"`
		Pool      paths.Pool      `kong:"cmd,set='ranks=8',set='rate=250mbit',help='switchd on spare hosts with one link each, against none and against Gloo.'"`
		Worth     paths.Worth     `kong:"cmd,set='ranks=8',set='rate=250mbit',help='The saving that switchd states, against the counters of the links: on star and on pool.'"`
		TCP       paths.TCP       `kong:"cmd,name='tcp',set='ranks=4',help='Share a link with one long TCP flow.'"`
		Congested paths.Congested `kong:"cmd,set='ranks=8',help='A switchd in every switch, and two uplinks that are slow or busy: adaptive against static.'"`
		Lanes     paths.Lanes     `kong:"cmd,set='ranks=4',help='Two jobs on one uplink: shares by weight, and the latency of a high lane.'"`
		Crowd     paths.Crowd     `kong:"cmd,set='ranks=3',set='rate=100mbit',set='size=256K',help='Many jobs on a switchd that is short of slots, one of them stalled.'"`
		Failover  paths.Failover  `kong:"cmd,set='ranks=8',help='Kill a spine, cut a link and kill a leaf in mid-operation.'"`
	} `cmd:"" help:"Measure how Braid uses many paths when some are slow, busy or dead. Needs root."`
	Diagnose struct {
		Inject  diagnose.Inject  `kong:"cmd,set='networks=star,clos',set='rate=100mbit',set='size=2M',help='Inject hangs and slowness, and check the verdicts.'"`
		Healthy diagnose.Healthy `kong:"cmd,set='networks=star,clos',set='rate=100mbit',set='size=2M',help='Count the verdicts of a healthy job.'"`
		Cost    diagnose.Cost    `kong:"cmd,set='networks=star',set='rate=none',set='size=4M',help='Compare goodput with statistics and without.'"`
	} `cmd:"" help:"Check the diagnosis of slow and stuck jobs. Needs root."`

	// What the commands above start as their ranks.
	CompareRank compare.Rank    `cmd:"" hidden:""`
	DigestRank  soak.DigestRank `cmd:"" hidden:""`
	StreamRank  stream.Rank     `cmd:"" hidden:""`
}

type sweepCommand struct {
	sweep.Options
	Ranks    *int `placeholder:"N" help:"Start N ranks and a switch on this machine. Without this, be one rank of the launcher's job."`
	NoSwitch bool `help:"With --ranks, start no switch."`
	AsRank   bool `hidden:""` // added to the command line of the processes that --ranks starts
}

func (s sweepCommand) Run(ctx context.Context, command *kong.Context, out io.Writer) error {
	switch {
	case s.Ranks == nil && s.NoSwitch:
		return errors.New("--no-switch goes with --ranks; under a launcher, leave BRAID_SWITCH unset instead")
	case s.Ranks == nil || s.AsRank:
		return sweep.RunRank(ctx, s.Options, out)
	}
	launch := sweep.Launch{Ranks: *s.Ranks, Switch: !s.NoSwitch, Args: append(slices.Clone(command.Args), "--as-rank")}
	return launch.Run(ctx, s.Options, out)
}

type compareCommand struct {
	compare.Options
}

func (c compareCommand) Run(ctx context.Context, out io.Writer) error {
	return compare.Run(ctx, c.Options, out, os.Stderr)
}

func run(ctx context.Context, args []string, out io.Writer) error {
	parser := kong.Must(new(commands), kong.Name("braid-bench"), kong.Writers(out, os.Stderr),
		kong.Description("Measure Braid, checking every result. To begin: braid-bench --ranks 4 -b 8 -e 16M -f 4"),
		kong.Vars{"version": "braid-bench " + version.String()},
		kong.BindTo(ctx, (*context.Context)(nil)), kong.BindTo(out, (*io.Writer)(nil)))
	command, err := parser.Parse(args)
	if err != nil {
		return fmt.Errorf("%w (see --help)", err)
	}
	return command.Run()
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := run(ctx, os.Args[1:], os.Stdout); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx) // the rest follows from it
		}
		fmt.Fprintln(os.Stderr, "braid-bench:", err)
		os.Exit(1)
	}
}
