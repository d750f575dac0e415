package compare

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

// Preload is the flag that says where libbraid-mpi.so is.
type Preload struct {
	MPILibrary string `name:"mpi-library" placeholder:"PATH" help:"libbraid-mpi.so, built for Open MPI (default: in c/lib beside this program)."`
}

func (p Preload) find() (string, error) {
	path := p.MPILibrary
	if path == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		path = filepath.Join(filepath.Dir(self), "c", "lib", "libbraid-mpi.so")
	}
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w; run `make mpi`, or name it with --mpi-library", err)
	}
	return filepath.Abs(path)
}

// preloading returns Open MPI with the library in each rank, and each rank's switch.
func (p peer) preloading(library string, c *cluster.Cluster, f *cluster.Fabric) peer {
	p.env = func(rank int) []string {
		return []string{"LD_PRELOAD=" + library, "BRAID_MPI_REPORT=1", "BRAID_KEY_FILE=" + c.KeyFile(), "BRAID_SWITCH=" + f.Access().Via(rank)}
	}
	return p
}

var libraryLine = regexp.MustCompile(`(?m)^braid-mpi: .*$`)

// checkJoined takes what a job wrote to standard error. A library that cannot join leaves the job to MPI, which would
// pass for a tie.
func checkJoined(log string) error {
	if strings.Contains(log, "braid-mpi: communicators joined") {
		return nil
	}
	return fmt.Errorf("libbraid-mpi.so was not in use: %q", libraryLine.FindAllString(log, 2))
}

func (o Options) checkPreload() error {
	if o.lineup().wants("preload") && (o.Collective != workload.AllReduce || o.Firewall || o.Topology || o.StockBuffers) {
		return errors.New("--contenders preload is for --collective allreduce, without --firewall, --topology or --stock-buffers")
	}
	return nil
}

// preloaded runs the very program and flags of mpiDefault, with the library in each rank.
func (s switchd) preloaded(mpi peer, library string) runner {
	return func(ctx context.Context, c *cluster.Cluster, t turn) error {
		return c.WithFabric(ctx, s.path, strings.Fields(s.flags), func(f *cluster.Fabric) error {
			var log strings.Builder
			cmd := mpi.preloading(library, c, f).mpirun(c, t.dir, "", t.args())
			cmd.Stderr = &log
			if err := runMPI(ctx, c, cmd); err != nil {
				return fmt.Errorf("%w\n%s", err, &log)
			}
			return errors.Join(checkJoined(log.String()), t.switches.stopAndAdd(f))
		})
	}
}
