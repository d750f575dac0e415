//go:build system || peers

package launchtest

import (
	"fmt"
	"testing"

	"github.com/braid-collectives/braid/internal/testing/need"
)

// Nothing outside the namespaces can reach these daemons, so they do without authentication.
const slurmConf = `ClusterName=test
SlurmctldHost=leaf0
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0,requeue_delay=1
SlurmdParameters=config_overrides
MessageTimeout=60
ReturnToService=2
StateSaveLocation=%[1]s/state
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdSpoolDir=%[1]s/spool-%%n
SlurmdPidFile=%[1]s/slurmd-%%n.pid
PartitionName=all Nodes=ALL Default=YES
`

// startSlurm runs the controller on the switch, and makes each host a node.
func (c *cluster) startSlurm(t *testing.T) {
	slurmctld, slurmd := need.Program(t, "slurmctld"), need.Program(t, "slurmd")
	conf := fmt.Sprintf(slurmConf, c.dir)
	for _, host := range c.Hosts {
		conf += fmt.Sprintf("NodeName=%s NodeAddr=%v CPUs=16\n", host.Name, host.Addr)
	}
	c.env = append(c.env, "SLURM_CONF="+c.write(t, "slurm.conf", conf))
	c.write(t, "cgroup.conf", "CgroupPlugin=cgroup/v1\n") // never used, but the default looks for a mount that the nodes lack
	c.start(t, c.Leaves[0], slurmctld, "-D").says("Running as primary controller")
	for _, host := range c.Hosts {
		c.start(t, host, slurmd, "-D").says("slurmd started")
	}
}
