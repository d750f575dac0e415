package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/stats"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// Program is the flags of a comparison of one MPI program, with libbraid-mpi.so and without.
type Program struct {
	Ranks   int           `default:"8" help:"Ranks in the job, each on a host of its own."`
	Rate    string        `default:"250mbit" help:"Of every link, or none."`
	Rounds  int           `default:"3" help:"How often it runs each way."`
	Timeout time.Duration `default:"10m" help:"Longest that one run may take."`
	Peers   string        `env:"BRAID_PEERS" default:".peers" placeholder:"DIR" help:"Where install-peers.sh put Open MPI; otherwise .peers."`
	Switchd string        `placeholder:"PATH" help:"The switchd program (default: the one beside this one)."`
	Preload
	Command []string `arg:"" help:"After --, what each rank runs: a program that was built with that Open MPI."`
}

// Run shows what each run prints, and then the times of whole runs, mpirun and MPI_Init included.
func (o Program) Run(ctx context.Context, out io.Writer) (err error) {
	mpi, library, err := o.prepare()
	if err != nil {
		return err
	}
	c, err := cluster.OnNetwork(ctx, testnet.Star(o.Ranks, o.Rate))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	var alone, preloaded []time.Duration
	for round := range o.Rounds {
		_, _ = fmt.Fprintf(out, "Round %d, Open MPI alone\n", round+1) // the last write would fail too
		took, _, err := o.time(ctx, c, mpi, out)
		if err != nil {
			return err
		}
		alone = append(alone, took)

		_, _ = fmt.Fprintf(out, "Round %d, with libbraid-mpi.so\n", round+1)
		err = c.WithFabric(ctx, o.Switchd, nil, func(f *cluster.Fabric) error {
			took, log, err := o.time(ctx, c, mpi.preloading(library, c, f), out)
			if err != nil {
				return err
			}
			preloaded = append(preloaded, took)
			return checkJoined(log)
		})
		if err != nil {
			return err
		}
	}
	before, after := stats.Median(alone).Seconds(), stats.Median(preloaded).Seconds()
	_, err = fmt.Fprintf(out, "\nWhole runs, median of %d: %.2f s alone, %.2f s with the library, %.2fx the speed\n", o.Rounds, before, after, before/after)
	return err
}

func (o *Program) prepare() (mpi peer, library string, err error) {
	mpi, errMPI := findPeer(o.Peers, "mpirun")
	library, errLibrary := o.find()
	var errProgram, errSwitchd error
	mpi.program, errProgram = exec.LookPath(o.Command[0])
	o.Switchd, errSwitchd = cluster.FindSwitchd(o.Switchd)
	return mpi, library, errors.Join(option.Between("--ranks", o.Ranks, 3, 254), option.Between("--rounds", o.Rounds, 1, 1000),
		option.Between("--timeout", o.Timeout, time.Second, 24*time.Hour), errMPI, errLibrary, errProgram, errSwitchd)
}

func (o Program) time(ctx context.Context, c *cluster.Cluster, mpi peer, out io.Writer) (took time.Duration, log string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("a run took longer than --timeout, %v", o.Timeout))
	defer cancel()
	var stderr strings.Builder
	cmd := mpi.mpirun(c, c.Dir, "", o.Command[1:])
	cmd.Stdout, cmd.Stderr = out, &stderr
	began := time.Now()
	err = runMPI(ctx, c, cmd)
	took = time.Since(began)
	_, _ = io.WriteString(out, stderr.String())
	return took, stderr.String(), err
}
