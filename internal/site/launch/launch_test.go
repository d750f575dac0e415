package launch

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

// identify takes the environment as NAME=VALUE, separated by semicolons. UNDER gives an ancestor.
func identify(environment string) (Identity, error) {
	values, ancestors := map[string]string{}, []string{"sh wrapper"}
	for pair := range strings.SplitSeq(environment, ";") {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
		if name == "UNDER" {
			ancestors = append(ancestors, value)
		}
	}
	return Identify(Process{func(name string) string { return values[name] }, func() []string { return ancestors }, 0xab})
}

const (
	step   = "SLURM_PROCID=1;SLURM_STEP_NUM_TASKS=2;SLURM_JOB_ID=77;SLURM_STEP_ID=0;SLURM_STEP_NODELIST=n[08-09];SLURMD_NODENAME=n09;SLURM_LOCALID=0"
	torch  = "RANK=5;WORLD_SIZE=8;TORCHELASTIC_RUN_ID=none;MASTER_ADDR=n08;MASTER_PORT=29500"
	ompi   = "OMPI_COMM_WORLD_RANK=1;OMPI_COMM_WORLD_SIZE=4;PMIX_NAMESPACE=prterun-n-7@1;PMIX_RANK=1"
	hydra  = "PMI_RANK=2;PMI_SIZE=3;UNDER=/opt/my mpi/hydra_pmi_proxy --control-port n08:4242 --rmk user"
	mv2    = "MV2_COMM_WORLD_RANK=1;MV2_COMM_WORLD_SIZE=4;PMI_ID=1;MPIRUN_ID=99"
	nearby = "torchrun-none-29500-00000000000000ab"
)

var (
	ofStep  = Launch{Launcher: "srun", Run: "slurm-77-0", Spread: true, Host: "n08"}
	ofTorch = Launch{Launcher: "torchrun", Run: "torchrun-none-n08-29500", Host: "n08", Port: 29500, Alias: "torchrun-none-29500"}
	alone   = Identity{Size: 1}

	ofLocalhost = Launch{Launcher: "torchrun", Run: nearby, Host: Localhost, Port: 29500, Alias: ofTorch.Alias}
)

var launches = map[string]Identity{
	"":                              alone,
	step + ";BRAID_WORLD_SIZE=1":    alone,
	"SLURM_PROCID=0;SLURM_NTASKS=8": alone,

	"RANK=5;WORLD_SIZE=8;BRAID_RANK= 65535;BRAID_WORLD_SIZE=65536\r": {65535, 65536, Launch{}},

	step: {1, 2, ofStep},
	step + ";UNDER=slurmstepd: [77.0];UNDER=slurmstepd: [77.batch]": {1, 2, ofStep},
	step + ";UNDER=slurmstepd: [78.batch]":                          alone,
	step + ";UNDER=slurmstepd: [77.interactive]":                    alone,
	step + ";PMI_RANK=1;PMI_SIZE=2;PMI_JOBID=77.0":                  {1, 2, ofStep},
	step + ";PMIX_RANK=1":                                           {1, 2, ofStep},
	step + ";BRAID_RANK=0;BRAID_WORLD_SIZE=2":                       {0, 2, ofStep},
	step + ";BRAID_RANK=0;BRAID_WORLD_SIZE=3":                       {0, 3, Launch{}},
	step + ";RANK=1;WORLD_SIZE=2":                                   {1, 2, ofStep},
	step + ";SLURMD_NODENAME=n08":                                   {1, 2, Launch{"srun", "slurm-77-0", true, "n08", 0, true, ""}},
	step + ";SLURMD_NODENAME=n08;SLURM_LOCALID=1":                   {1, 2, ofStep},

	step + ";SLURM_STEP_NODELIST=n09;SLURM_CLUSTER_NAME=c;SLURM_RESTART_COUNT=2": {1, 2, Launch{Launcher: "srun", Run: "slurm-c-77-0-2"}},

	torch:                                   {5, 8, ofTorch},
	step + ";" + torch:                      {5, 8, ofTorch},
	ompi + ";" + torch:                      {5, 8, ofTorch},
	torch + ";TORCHELASTIC_RESTART_COUNT=1": {5, 8, ofTorch},
	torch + ";RANK=0;LOCAL_WORLD_SIZE=4":    {0, 8, Launch{"torchrun", ofTorch.Run, true, "n08", 29500, true, ofTorch.Alias}},
	torch + ";LOCAL_WORLD_SIZE=8":           {5, 8, Launch{Launcher: "torchrun", Run: nearby}},
	torch + ";MASTER_ADDR=localhost":        {5, 8, ofLocalhost},
	torch + ";MASTER_ADDR=[::1]":            {5, 8, ofLocalhost},

	step + ";" + ompi:                      {1, 4, Launch{Launcher: "mpirun", Run: "openmpi-prterun-n-7@1"}},
	ompi + ";OMPI_COMM_WORLD_LOCAL_SIZE=2": {1, 4, Launch{Launcher: "mpirun", Run: "openmpi-prterun-n-7@1", Spread: true}},

	step + ";" + hydra:              {2, 3, Launch{Launcher: "mpiexec", Run: "mpich-n08:4242"}},
	hydra + ";MPI_LOCALNRANKS=1":    {2, 3, Launch{Launcher: "mpiexec", Run: "mpich-n08:4242", Spread: true}},
	step + ";PMI_RANK=2;PMI_SIZE=3": {2, 3, Launch{Launcher: "mpiexec"}},

	step + ";PMI_RANK=1;PMI_SIZE=2;PMI_JOBID=77;PALS_APID=77.0;PALS_RANKID=1": {1, 2, ofStep},
	step + ";PMI_RANK=1;PMI_SIZE=2;MPI_LOCALNRANKS=1;I_MPI_HYDRA_UUID=1b56":   {1, 2, Launch{Launcher: "mpiexec", Run: "intelmpi-1b56", Spread: true}},
	step + ";WORLD_SIZE=16": {1, 2, ofStep},

	"PMI_RANK=1;PMI_SIZE=2":                         {1, 2, Launch{Launcher: "mpiexec"}},
	"RANK=1;WORLD_SIZE=2;MASTER_ADDR=localhost":     {1, 2, Launch{}},
	"RANK=1;WORLD_SIZE=2;TORCHELASTIC_RUN_ID=none":  {1, 2, Launch{}},
	"OMPI_COMM_WORLD_RANK=1;OMPI_COMM_WORLD_SIZE=2": {1, 2, Launch{Launcher: "mpirun"}},
	"SLURM_PROCID=1;SLURM_STEP_NUM_TASKS=2":         {1, 2, Launch{Launcher: "srun"}},

	torch + ";LOCAL_SIZE=8;CROSS_SIZE=1":                   {5, 8, Launch{Launcher: "torchrun", Run: nearby}},
	hydra + ";MV2_COMM_WORLD_RANK=2;MV2_COMM_WORLD_SIZE=3": {2, 3, Launch{Launcher: "mpiexec", Run: "mpich-n08:4242"}},
	mv2 + ";MV2_COMM_WORLD_LOCAL_SIZE=4":                   {1, 4, Launch{Launcher: "mpirun_rsh", Run: "mvapich-99-00000000000000ab"}},
	mv2 + ";MV2_COMM_WORLD_LOCAL_SIZE=2":                   {1, 4, Launch{Launcher: "mpirun_rsh", Spread: true}},
	mv2 + ";MV2_COMM_WORLD_LOCAL_SIZE=2;PBS_JOBID=7.pbs":   {1, 4, Launch{Launcher: "mpirun_rsh", Run: "mvapich-7.pbs-99", Spread: true}},

	"PMI_RANK=1;PMI_SIZE=4;PALS_RANKID=1;PALS_APID=c0de;PALS_LOCAL_SIZE=2": {1, 4, Launch{Launcher: "mpiexec", Run: "pals-c0de", Spread: true}},

	"PMI_RANK=1;PMI_SIZE=2;FLUX_TASK_RANK=1;FLUX_JOB_SIZE=2;FLUX_JOB_ID=f2;FLUX_JOB_ID_PATH=/f1/f2": {1, 2, Launch{Launcher: "flux", Run: "flux-/f1/f2"}},

	"JSM_NAMESPACE_RANK=1;JSM_NAMESPACE_SIZE=2;PMIX_NAMESPACE=3;LSB_JOBID=77": {1, 2, Launch{Launcher: "jsrun", Run: "jsrun-3-77"}},

	"HOROVOD_RANK=1;HOROVOD_SIZE=2;HOROVOD_GLOO_RENDEZVOUS_ADDR=n08;HOROVOD_GLOO_RENDEZVOUS_PORT=42": {1, 2, Launch{Launcher: "horovodrun", Run: "horovod-42-n08"}},

	"LWS_WORKER_INDEX=0;LWS_GROUP_SIZE=2;LWS_LEADER_ADDRESS=a-0.a.ns": {0, 2, Launch{"LeaderWorkerSet", "lws-a-0.a.ns", true, "a-0.a.ns", 0, true, ""}},

	`SM_CURRENT_HOST=algo-2;SM_HOSTS=["algo-2","algo-1"];TRAINING_JOB_NAME=t`: {1, 2, Launch{"SageMaker", "sagemaker-t", true, "algo-1", 0, false, ""}},

	"AWS_BATCH_JOB_NODE_INDEX=1;AWS_BATCH_JOB_NUM_NODES=2;AWS_BATCH_JOB_ID=c0de#1": {1, 2, Launch{Launcher: "AWS Batch", Run: "batch-c0de", Spread: true}},
}

func TestLaunchers(t *testing.T) {
	for environment, want := range launches {
		got, err := identify(environment)
		require.NoError(t, err, environment)
		require.Equal(t, want, got, environment)
	}
}

func TestRunsThatDifferLateHaveDifferentNames(t *testing.T) {
	for _, environment := range []string{
		torch + ";TORCHELASTIC_RUN_ID=" + strings.Repeat("é", 200),
		ompi + ";OMPI_MCA_ess_base_jobid=9;OMPI_MCA_orte_precondition_transports=secret",
		ompi + ";OMPI_COMM_WORLD_LOCAL_SIZE=4;PMIX_SERVER_URI2=tcp4://127.0.0.1:4242",
	} {
		a, _ := identify(environment + "a")
		b, _ := identify(environment + "b")
		require.NotEqual(t, a.Run, b.Run)
		require.NotContains(t, a.Run, "secret")
	}
}

func TestErrorsNameTheVariable(t *testing.T) {
	for environment, want := range map[string]string{
		"BRAID_RANK=0":                        "only one of BRAID_RANK and BRAID_WORLD_SIZE",
		step + ";BRAID_WORLD_SIZE=2":          "only one of BRAID_RANK and BRAID_WORLD_SIZE",
		"BRAID_RANK=0;BRAID_WORLD_SIZE=0":     `BRAID_WORLD_SIZE="0"`,
		"BRAID_RANK=0;BRAID_WORLD_SIZE=65537": "from 1 to 65536",
		"RANK=0;WORLD_SIZE=four":              `WORLD_SIZE="four"`,
		"RANK=4;WORLD_SIZE=4":                 `RANK="4": want a number from 0 to 3`,
		"PMI_RANK=-1;PMI_SIZE=4":              `PMI_RANK="-1"`,
		"PMI_ID=1;PMI_PORT=n08:4242":          "sets PMI_ID but does not say how many ranks",
		"PMIX_RANK=0":                         "sets PMIX_RANK but does not say how many ranks",
		"SM_CURRENT_HOST=a;SM_HOSTS=a,b":      `SM_HOSTS="a,b"`,
		torch + ";MASTER_PORT=http":           `MASTER_PORT="http"`,
		step + ";SLURM_STEP_NODELIST=n[1":     "SLURM_STEP_NODELIST: ",
	} {
		_, err := identify(environment)
		require.ErrorContains(t, err, want, environment)
	}
}

func TestAncestorsBeginWithTheParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this system has no /proc")
	}
	if os.Getppid() > 0 {
		require.Equal(t, strings.Join(argumentsOf(task{pid: os.Getppid()}), " "), Ancestors()[0])
	}
}

func FuzzIdentify(f *testing.F) {
	for environment := range launches {
		f.Add(environment)
	}
	f.Fuzz(func(t *testing.T, environment string) {
		if id, err := identify(environment); err == nil {
			require.True(t, 0 <= id.Rank && id.Rank < id.Size && id.Size <= wire.MaxRanks, id)
			require.Equal(t, printable.Text(id.Run, wire.MaxJob), id.Run)
		}
	})
}
