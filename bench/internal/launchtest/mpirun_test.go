//go:build peers

package launchtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/braid-collectives/braid/bench/internal/testnet"
	"github.com/braid-collectives/braid/internal/testing/need"
)

// remoteShell writes what launchers take for rsh: a program that runs a command line on a host.
func (c *cluster) remoteShell(t *testing.T) string {
	script := "#!/bin/sh\nhost=$1\nshift\ncase $host in\n"
	for _, host := range c.Hosts {
		script += fmt.Sprintf("%s) exec '%s' sh -c \"$*\" ;;\n", host.Name, strings.Join(login(host), "' '"))
	}
	return c.write(t, "rsh", script+"esac\nexit 1\n")
}

func TestOpenMPI(t *testing.T) {
	t.Parallel()
	mpirun := line(need.Peer(t, "mpirun"), "--allow-run-as-root --oversubscribe --bind-to none")
	c := newCluster(t, testnet.Star(2, testnet.Unshaped))
	c.testMPI(t, mpirun, line("--prtemca plm_ssh_agent", c.remoteShell(t), "--host h0:2,h1:2"))
}

func TestMPICH(t *testing.T) {
	t.Parallel()
	mpiexec := line(need.Peer(t, "../mpich/bin/mpiexec"))
	c := newCluster(t, testnet.Star(2, testnet.Unshaped))
	c.testMPI(t, mpiexec, line("-launcher rsh -launcher-exec", c.remoteShell(t), "-hosts h0:2,h1:2"))
	t.Run("no size", func(t *testing.T) {
		c.start(t, c.Hosts[0], line(mpiexec, "-pmi-port -n 2", c.rank(9))...).fails("does not say how many ranks there are")
	})
}

// testMPI takes the launcher, and the flags that make it put two ranks on each host.
func (c *cluster) testMPI(t *testing.T, launcher, onHosts []string) {
	const spread = "0/4@h0 1/4@h0 2/4@h1 3/4@h1"
	across := func(t *testing.T, variable string, rank []string) *run {
		return c.start(t, c.Leaves[0], line(launcher, onHosts, "-n 4 env", variable, rank)...)
	}
	t.Run("two jobs on one host with no settings", func(t *testing.T) {
		dir := t.TempDir()
		a := c.start(t, c.Hosts[0], line("BRAID_KEY_FILE=", launcher, "-n 2", c.rank(1, "hold", dir))...)
		b := c.start(t, c.Hosts[0], line("BRAID_KEY_FILE=", launcher, "-n 2", c.rank(2, "hold", dir))...)
		together(t, dir, 4, a, b)
		a.finishes("0/2@h0 1/2@h0")
		b.finishes("0/2@h0 1/2@h0")
	})
	t.Run("two jobs through one switch", func(t *testing.T) {
		dir := t.TempDir()
		a, b := across(t, viaSwitch, c.rank(3, "hold", dir)), across(t, viaSwitch, c.rank(4, "hold", dir))
		together(t, dir, 8, a, b)
		a.finishes(spread)
		b.finishes(spread)
	})
	t.Run("an inherited size of one", func(t *testing.T) {
		c.start(t, c.Hosts[0], line("RANK=0 WORLD_SIZE=1", launcher, "-n 3", c.rank(8))...).fails("that it is one of several")
	})
	t.Run("rendezvous", func(t *testing.T) { across(t, "BRAID_RENDEZVOUS=h0:7401", c.rank(5)).finishes(spread) })
	t.Run("nowhere to meet", func(t *testing.T) { across(t, "", c.rank(6)).fails("set BRAID_SWITCH, or BRAID_RENDEZVOUS") })
	t.Run("inside Slurm", func(t *testing.T) {
		c.startSlurm(t)
		c.start(t, c.Leaves[0], line(viaSwitch, "salloc -N2 --ntasks-per-node 2", launcher, "-n 4", c.rank(7))...).finishes(spread)
	})
}
