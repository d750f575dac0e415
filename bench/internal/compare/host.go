package compare

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/cluster"
)

// oneHost is the --network on which all ranks share this machine's memory. It needs no root.
const oneHost = "host"

// Open MPI otherwise keeps its defaults here: it binds ranks to cores while there are enough, and copies
// once with process_vm_readv.
const (
	mpiHostFlags     = "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl sm,self"
	mpiTwoCopiesFlag = "--mca smsc ^cma"
)

func (p peer) mpiHostRunner(extraFlags string) runner {
	return func(ctx context.Context, c *cluster.Cluster, t turn) error {
		args := strings.Fields(mpiHostFlags + " " + extraFlags)
		if c.Ranks > runtime.NumCPU() || c.Cores.Rank(0) != nil {
			args = append(append(args, "--bind-to", "none"), p.mpiPlaced(c, t.args())...)
		} else {
			args = append(append(args, "-np", strconv.Itoa(c.Ranks), p.program), t.args()...)
		}
		cmd := exec.Command(filepath.Join(p.bin, "mpirun"), args...)
		cmd.Env = append(os.Environ(), "TMPDIR="+t.dir)
		return runMPI(ctx, c, cmd)
	}
}
