package compare

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
)

var (
	//go:embed peers/gloo_rank.py
	glooSource []byte
	//go:embed peers/mpi_rank.c
	mpiSource string
)

// A peer is another library, ready to take turns.
type peer struct {
	bin     string // the directory of its programs
	program string // what each of its ranks runs
	version string
	env     func(rank int) []string // further variables of each of Open MPI's ranks, if any
}

func findPeer(dir string, programs ...string) (peer, error) {
	bin, err := filepath.Abs(filepath.Join(dir, "bin"))
	if err != nil {
		return peer{}, err
	}
	for _, program := range programs {
		if _, err := exec.LookPath(filepath.Join(bin, program)); err != nil {
			return peer{}, fmt.Errorf("no %s in %s; run `make peers`, or name the place with --peers", program, bin)
		}
	}
	return peer{bin: bin}, nil
}

// firstLine runs a command to its end, and returns the first line that it prints.
func firstLine(cmd *exec.Cmd) (string, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	line, _, _ := strings.Cut(string(out), "\n")
	return line, err
}

func prepareGloo(ctx context.Context, peersDir, workDir string) (peer, error) {
	p, err := findPeer(peersDir, "python")
	if err != nil {
		return p, err
	}
	const probe = "import torch; assert torch.distributed.is_gloo_available(); print('PyTorch', torch.__version__)"
	if p.version, err = firstLine(exec.CommandContext(ctx, filepath.Join(p.bin, "python"), "-I", "-c", probe)); err != nil {
		return p, fmt.Errorf("no PyTorch with Gloo in %s: %w", peersDir, err)
	}
	p.program = filepath.Join(workDir, "gloo_rank.py")
	return p, os.WriteFile(p.program, glooSource, 0o600)
}

func (p peer) runGloo(ctx context.Context, c *cluster.Cluster, t turn) error {
	ranks, err := c.StartRanks(func(rank int) *exec.Cmd {
		cmd := c.Command(rank, filepath.Join(p.bin, "python"), append([]string{"-I", p.program}, t.args()...)...)
		cmd.Env = append(os.Environ(), "RANK="+strconv.Itoa(rank), "WORLD_SIZE="+strconv.Itoa(c.Ranks),
			"BACKEND=gloo", "HOOK="+t.variant.hook, "GLOO_SOCKET_IFNAME=eth0", "OMP_NUM_THREADS=1") // as torchrun sets it
		return cmd
	})
	defer cluster.KillAll(ranks)
	if err != nil {
		return err
	}
	return child.WaitAll(ctx, ranks)
}

func prepareMPI(ctx context.Context, peersDir, workDir string) (peer, error) {
	p, err := findPeer(peersDir, "mpicc", "mpirun")
	if err != nil {
		return p, err
	}
	if p.version, err = firstLine(exec.CommandContext(ctx, filepath.Join(p.bin, "mpirun"), "--version")); err != nil {
		return p, fmt.Errorf("mpirun does not run: %w", err)
	}
	p.version = strings.Replace(p.version, "mpirun (Open MPI)", "Open MPI", 1)
	p.program = filepath.Join(workDir, "mpi_rank")
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, "mpicc"), "-O2", "-o", p.program, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(mpiSource)
	cmd.Env = append(os.Environ(), "OMPI_CC=cc") // conda's wrapper would look for conda's own compiler
	if _, err := firstLine(cmd); err != nil {
		return p, fmt.Errorf("mpicc could not build the rank with the system's cc: %w", err)
	}
	return p, nil
}

// mpirun starts every rank from one place, and so takes them for neighbours on one machine: it has to
// be told to keep off shared memory.
const (
	mpiFlags = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl tcp,self " +
		"--mca btl_tcp_if_include eth0 --mca coll ^han,sm,xhc"
	mpiRingFlags = "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 4 " +
		"--mca coll_tuned_allgather_algorithm 4 --mca coll_tuned_reduce_scatter_algorithm 3 " +
		"--mca coll_tuned_bcast_algorithm 3 --mca coll_tuned_bcast_algorithm_segmentsize 32768" // a pipeline along the ring
)

func (p peer) mpiRunner(extraFlags string) runner {
	return func(ctx context.Context, c *cluster.Cluster, t turn) error {
		return runMPI(ctx, c, p.mpirun(c, t.dir, extraFlags, t.args()))
	}
}

// mpirun prepares a job on the cluster's network, which keeps its files in dir.
func (p peer) mpirun(c *cluster.Cluster, dir, extraFlags string, rankArgs []string) *exec.Cmd {
	args := append(strings.Fields(mpiFlags+" "+extraFlags), p.mpiPlaced(c, rankArgs)...)
	cmd := c.Network.Hosts[0].Command(filepath.Join(p.bin, "mpirun"), args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+dir, "PMIX_MCA_ptl_base_remote_connections=1", "PMIX_MCA_ptl_base_if_include=eth0")
	return cmd
}

// mpiPlaced is the end of a command line that puts each rank where the cluster says. Ranks that may meet on a core
// yield it when idle; others poll, as Open MPI would have them.
func (p peer) mpiPlaced(c *cluster.Cluster, rankArgs []string) []string {
	args := []string{"--mca", "mpi_yield_when_idle", "1"}
	if c.Cores.RanksApart {
		args[2] = "0"
	}
	for rank := range c.Ranks {
		if rank > 0 {
			args = append(args, ":")
		}
		argv := c.Argv(rank, p.program, rankArgs...)
		if p.env != nil {
			argv = slices.Concat([]string{"env"}, p.env(rank), argv)
		}
		args = append(append(args, "-np", "1"), argv...)
	}
	return args
}

func runMPI(ctx context.Context, c *cluster.Cluster, cmd *exec.Cmd) error {
	mpirun, err := c.Start("mpirun", cmd)
	if err != nil {
		return err
	}
	if err = child.WaitAll(ctx, []*child.Process{mpirun}); err != nil {
		_ = mpirun.Terminate(5 * time.Second) // not killed, so that it takes its ranks along
	}
	return err
}
