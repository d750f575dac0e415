//go:build system

package launchtest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/testnet"
)

func TestMasterIsLocalhostToItself(t *testing.T) {
	t.Parallel()
	for name, variables := range map[string]string{
		"only a key": "", "a switch": viaSwitch, "a range of ports": "BRAID_PORTS=7500-7599", "a rendezvous": "BRAID_RENDEZVOUS=h0:7401",
		"torchrun's agents": "TORCHELASTIC_RUN_ID=none LOCAL_WORLD_SIZE=1", "a name": "BRAID_JOB=named",
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, testnet.Star(3, testnet.Unshaped))
			var ranks []*run
			for i, master := range []string{"localhost", "h0", c.Hosts[0].Addr.String()} {
				numbers := fmt.Sprintf("RANK=%d WORLD_SIZE=3 MASTER_ADDR=%s MASTER_PORT=23456 BRAID_TIMEOUT=20s", i, master)
				ranks = append(ranks, c.start(t, c.Hosts[i], line(numbers, variables, c.rank(1))...))
			}
			allFinish(ranks)
		})
	}
}

func TestLaunchersOfPodsMeetWithOnlyAKey(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testnet.Star(2, testnet.Unshaped))
	for name, variables := range map[string]string{
		"LeaderWorkerSet": "LWS_WORKER_INDEX=%d LWS_GROUP_SIZE=2 LWS_LEADER_ADDRESS=h0",
		"SageMaker":       `SM_CURRENT_HOST=h%d SM_HOSTS=["h1","h0"] TRAINING_JOB_NAME=train`,
		"cray_shasta": "SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=h[0-1] SLURMD_NODENAME=h%[1]d " +
			"SLURM_LOCALID=0 PALS_APID=77.0 PALS_RANKID=%[1]d PMI_JOBID=77 PMI_RANK=%[1]d PMI_SIZE=2 PMI_LOCAL_SIZE=1",
	} {
		t.Run(name, func(t *testing.T) {
			var ranks []*run
			for i, host := range c.Hosts {
				ranks = append(ranks, c.start(t, host, line("BRAID_TIMEOUT=20s", fmt.Sprintf(variables, i), c.rank(1))...))
			}
			allFinish(ranks)
		})
	}
}

// asClone runs a command under the host name h0, with a script that changes what it sees of /proc. All hosts
// have this machine's boot id and machine id already.
func asClone(script string) []string {
	return []string{"unshare", "--mount", "sh", "-ec", "hostname h0; " + script + `; exec "$@"`, "sh"}
}

const sameNamespace = "mount -t tmpfs none /proc/$$/ns; ln -s 'net:[4026531840]' /proc/$$/ns/net"

func TestClonedHostsAreTwoHosts(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{"one inode": sameNamespace, "no /proc": "mount -t tmpfs none /proc"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, testnet.Star(2, testnet.Unshaped))
			crossed := filter(t, c.Leaves[0], "forward", "counter")
			var ranks []*run
			for i := range 4 {
				variables := fmt.Sprintf("BRAID_RANK=%d BRAID_WORLD_SIZE=4 BRAID_TIMEOUT=20s BRAID_RENDEZVOUS=%v:7401", i, c.Hosts[0].Addr)
				ranks = append(ranks, c.start(t, c.Hosts[i/2], line(variables, asClone(script), c.rank(1))...))
			}
			for i, r := range ranks {
				r.finishes(fmt.Sprintf("%d/4@h0", i))
			}
			require.Greater(t, crossed()[0], tensorBytes)
		})
	}
}

// On each clone is a job of its own, with the same variables, and one rank of each is late.
func TestJobsOnClonedHostsHaveTwoNames(t *testing.T) {
	t.Parallel()
	for name, variables := range map[string]string{"localhost": "MASTER_ADDR=localhost LOCAL_WORLD_SIZE=2", "the host's name": "MASTER_ADDR=clone"} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, testnet.Star(2, testnet.Unshaped))
			dir := t.TempDir()
			var ranks []*run
			for _, host := range c.Hosts {
				c.setHosts(t, host, "127.0.1.1 clone\n")
			}
			for i := range 4 {
				numbers := fmt.Sprintf("RANK=%d ME=%[1]d LATE=%d WORLD_SIZE=2 MASTER_PORT=29500 BRAID_TIMEOUT=20s", i%2, i/2)
				ranks = append(ranks, c.start(t, c.Hosts[i/2], line(viaSwitch, variables, numbers, asClone(sameNamespace), c.rank(5+i/2, "hold", dir))...))
			}
			together(t, dir, 4, ranks...)
			for i, r := range ranks {
				r.finishes(fmt.Sprintf("%d/2@h0", i%2))
			}
		})
	}
}

// The ranks can only use loopback, so they join only if they find that they share it.
func TestContainersAndUsersOnOneLoopbackAreOneHost(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testnet.Star(2, testnet.Unshaped))
	const variables = "BRAID_KEY_FILE= BRAID_INSECURE=1 BRAID_WORLD_SIZE=3 BRAID_RENDEZVOUS=127.0.0.1:7401 BRAID_TIMEOUT=20s"
	var ranks []*run
	for i, wrapper := range [][]string{
		nil, line("unshare --pid --fork --mount-proc --ipc"),
		{"sh", "-c", `exec 3<"$1"; shift; exec setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/3 "$@"`, "sh"},
	} {
		ranks = append(ranks, c.start(t, c.Hosts[0], line(variables, fmt.Sprint("BRAID_RANK=", i), wrapper, c.rank(1))...))
	}
	for i, r := range ranks {
		r.finishes(fmt.Sprintf("%d/3@h0", i))
	}
}
