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

func (o Options) cluster(ctx context.Context) (*cluster.Cluster, error) {
	if o.Network == oneHost {
		return cluster.Loopback(o.Ranks)
	}
	return cluster.OnNetwork(ctx, o.network())
}

func (o Options) describeNetwork() string {
	if o.Network == oneHost {
		return "none; " + strconv.Itoa(o.Ranks) + " ranks on one host of " + strconv.Itoa(runtime.NumCPU()) + " cores"
	}
	text := o.network().String()
	if o.PerHost > 1 {
		text += ", " + strconv.Itoa(o.PerHost) + " ranks on each host"
	}
	if o.Topology {
		text += "; Braid has a topology file"
	}
	if o.Firewall {
		text += "; " + firewallWords
	}
	return text
}

// enlistOnHost leaves Gloo out, which has no shared memory.
func (o Options) enlistOnHost(ctx context.Context, dir string, add func(name, about string, run runner, missing error)) {
	if o.wants("braid") {
		add(braid, "shared memory", braidRunner(cluster.Access{Transport: "shm,direct"}), nil)
	}
	if o.wants("direct") {
		add(braidDirect, "UDP on loopback", braidRunner(cluster.Access{Transport: "direct"}), nil)
	}
	if o.wants("mpi") {
		p, err := prepareMPI(ctx, o.Peers, dir)
		add(mpiDefault, p.version+", btl sm", p.mpiHostRunner(""), err)
		add(mpiRing, p.version+", btl sm", p.mpiHostRunner(mpiRingFlags), err)
		add(mpiTwoCopies, p.version+", btl sm without process_vm_readv", p.mpiHostRunner(mpiTwoCopiesFlag), err)
	}
}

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
