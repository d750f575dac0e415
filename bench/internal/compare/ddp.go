package compare

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/braid-collectives/braid/bench/internal/cluster"
)

// ddp is the --collective that is a training step of PyTorch's DistributedDataParallel.
const ddp = "ddp"

//go:embed peers/ddp_rank.py
var ddpSource []byte

// inPyTorch reports whether Braid's ranks are Python programs, as Gloo's always are.
func (o Options) inPyTorch() bool { return o.PyTorch || o.Collective == ddp }

// A workshop makes the programs of other libraries ready to run.
type workshop struct {
	peers, dir string // where those are installed, and where their programs go
	training   bool   // PyTorch's program is a training step, and not a collective
}

func (w workshop) mpi(ctx context.Context) (peer, error) { return prepareMPI(ctx, w.peers, w.dir) }

// pyTorch finds PyTorch with a backend. It honours PYTHONPATH, where braid_torch may be.
func (w workshop) pyTorch(ctx context.Context, backend string) (peer, error) {
	p, err := prepareGloo(ctx, w.peers, w.dir)
	if err != nil {
		return p, err
	}
	if backend == "braid" {
		if _, err := firstLine(exec.CommandContext(ctx, filepath.Join(p.bin, "python"), "-P", "-c", "import braid_torch")); err != nil {
			return p, fmt.Errorf("no braid_torch beside PyTorch; run `make torch`: %w", err)
		}
	}
	if !w.training {
		return p, nil
	}
	p.program = filepath.Join(w.dir, "ddp_rank.py")
	return p, os.WriteFile(p.program, ddpSource, 0o600)
}

// inPython turns the command of a rank of Braid, with its environment, into that of the peer's program.
func (p peer) inPython(c *cluster.Cluster, t turn, rank int, cmd *exec.Cmd) {
	python := c.Command(rank, filepath.Join(p.bin, "python"), append([]string{"-P", p.program}, t.args()...)...)
	cmd.Path, cmd.Args = python.Path, python.Args
	cmd.Env = append(cmd.Env, "BACKEND=braid", "HOOK="+t.variant.hook, "BRAID_COMPRESS=none",
		"RANK="+strconv.Itoa(rank), "WORLD_SIZE="+strconv.Itoa(c.Ranks), "OMP_NUM_THREADS=1")
}
