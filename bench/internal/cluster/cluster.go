// Package cluster starts ranks and switchd on this machine, on loopback or in a test network.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cores"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// A Cluster owns the processes that it starts. It is for one goroutine.
type Cluster struct {
	Ranks   int
	Dir     string           // private, and removed by Close
	Network *testnet.Network // nil on loopback
	Place   []int            // the host of each rank, with rank 0 on the first; nil gives each its own
	Cores   cores.Plan       // of the ranks, and of the switches of a Fabric in the order of its Nodes

	switchAddr netip.AddrPort // its port is zero until a switch has run
	started    []*child.Process
}

// Loopback makes a cluster that needs no root.
func Loopback(ranks int) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "braid-bench-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Ranks: ranks, Dir: dir, switchAddr: netip.MustParseAddrPort("127.0.0.1:0")}
	if err := os.WriteFile(c.KeyFile(), []byte(rand.Text()), 0o600); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// OnNetwork makes a cluster with a rank on each host of a new network, and switchd in its first leaf.
func OnNetwork(ctx context.Context, config testnet.Config) (*Cluster, error) {
	c, err := Loopback(config.Hosts())
	if err != nil {
		return nil, err
	}
	if c.Network, err = testnet.Build(ctx, config); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.switchAddr = netip.AddrPortFrom(c.Network.Leaves[0].Addr, 0)
	return c, nil
}

// Close kills what is still running, and removes the network and the directory.
func (c *Cluster) Close() (err error) {
	KillAll(c.started)
	if c.Network != nil {
		err = c.Network.Close()
	}
	return errors.Join(err, os.RemoveAll(c.Dir))
}

// KillAll kills those of the processes that are still running.
func KillAll(processes []*child.Process) {
	for _, p := range slices.Backward(processes) {
		p.Kill()
	}
}

// KeyFile holds the secret that ranks and switch share.
func (c *Cluster) KeyFile() string { return filepath.Join(c.Dir, "key") }

// Host is the number of a rank's host.
func (c *Cluster) Host(rank int) int {
	if c.Place == nil {
		return rank
	}
	return c.Place[rank]
}

// Argv is the command line that runs a program on the host and the cores of a rank.
func (c *Cluster) Argv(rank int, program string, args ...string) []string {
	argv := c.Cores.Rank(rank).Argv(program, args...)
	if c.Network == nil {
		return argv
	}
	return c.Network.Hosts[c.Host(rank)].Argv(argv[0], argv[1:]...)
}

// Command prepares what Argv describes, for Start.
func (c *Cluster) Command(rank int, program string, args ...string) *exec.Cmd {
	argv := c.Argv(rank, program, args...)
	return exec.Command(argv[0], argv[1:]...)
}

// Start starts a process that Close will kill. Its log is shown if it fails, or as it is written if
// BRAID_LOG asks for one.
func (c *Cluster) Start(name string, cmd *exec.Cmd) (*child.Process, error) {
	if cmd.Stderr == nil && os.Getenv("BRAID_LOG") != "" {
		cmd.Stderr = os.Stderr
	}
	p, err := child.Start(name, cmd)
	if err == nil {
		c.started = append(c.started, p)
	}
	return p, err
}

// patience is how long a server may take to start, or to stop.
const patience = 30 * time.Second

// StartReady is Start for a server. It waits for the first line of output that contains ready, and returns it.
func (c *Cluster) StartReady(ctx context.Context, name string, cmd *exec.Cmd, ready string) (*child.Process, string, error) {
	seen := make(chan string, 1)
	cmd.Stdout = child.Lines(func(line string) {
		if strings.Contains(line, ready) && len(seen) == 0 {
			seen <- line
		}
	})
	p, err := c.Start(name, cmd)
	if err != nil {
		return nil, "", err
	}
	select {
	case line := <-seen:
		return p, line, nil
	case <-p.Done():
		return nil, "", p.Running()
	case <-time.After(patience):
		return nil, "", fmt.Errorf("%s was not ready within %v", name, patience)
	case <-ctx.Done():
		return nil, "", context.Cause(ctx)
	}
}

// StartRanks starts one process for each rank.
func (c *Cluster) StartRanks(command func(rank int) *exec.Cmd) ([]*child.Process, error) {
	var ranks []*child.Process
	for rank := range c.Ranks {
		p, err := c.Start("rank "+strconv.Itoa(rank), command(rank))
		if err != nil {
			KillAll(ranks)
			return nil, err
		}
		ranks = append(ranks, p)
	}
	return ranks, nil
}

// rendezvousPort is free in any new namespace, and below the ports that the kernel hands out.
const rendezvousPort = 7400

// Access says how the ranks of a job use the network. The zero value is a job without switches.
type Access struct {
	Via func(rank int) string // a rank's BRAID_SWITCH
	QPs int                   // zero leaves it to the environment
	// Transport is BRAID_TRANSPORT. If neither it nor the environment has one, ranks on loopback that have a
	// switch go through it, and not through shared memory.
	Transport string
	Named     bool     // each rank has the name of its host in the network as BRAID_NODE
	Env       []string // further variables, which win over all others
}

// Through gives all ranks the switch at one address, or none if that is empty.
func Through(addr string) Access {
	if addr == "" {
		return Access{}
	}
	return Access{Via: func(int) string { return addr }}
}

// StartJob runs this program with args as the ranks of a new Braid job. Each command is passed to
// adjust before it starts.
func (c *Cluster) StartJob(access Access, args []string, adjust func(rank int, cmd *exec.Cmd)) ([]*child.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding this program, to start it as a rank: %w", err)
	}
	rendezvous := ""
	if access.Via == nil && c.Network != nil {
		rendezvous = netip.AddrPortFrom(c.Network.Hosts[0].Addr, rendezvousPort).String()
	}
	// Later values win, so whatever this process inherited about who and where it is has no effect.
	env := append(os.Environ(),
		"BRAID_JOB=bench-"+rand.Text()[:8], "BRAID_WORLD_SIZE="+strconv.Itoa(c.Ranks), "BRAID_REPLACEMENT=",
		"BRAID_SWITCH=", "BRAID_RENDEZVOUS="+rendezvous, "BRAID_KEY_FILE="+c.KeyFile(), "BRAID_INSECURE=")
	if access.Transport != "" {
		env = append(env, "BRAID_TRANSPORT="+access.Transport)
	} else if access.Via != nil && c.Network == nil && os.Getenv("BRAID_TRANSPORT") == "" {
		env = append(env, "BRAID_TRANSPORT=^shm")
	}
	if access.QPs > 0 {
		env = append(env, "BRAID_QPS="+strconv.Itoa(access.QPs))
	}
	env = append(env, access.Env...)
	return c.StartRanks(func(rank int) *exec.Cmd {
		cmd := c.Command(rank, self, args...)
		cmd.Env = append(slices.Clip(env), "BRAID_RANK="+strconv.Itoa(rank))
		if access.Via != nil {
			cmd.Env = append(cmd.Env, "BRAID_SWITCH="+access.Via(rank))
		}
		if access.Named {
			cmd.Env = append(cmd.Env, "BRAID_NODE="+c.Network.Hosts[c.Host(rank)].Name)
		}
		adjust(rank, cmd)
		return cmd
	})
}
