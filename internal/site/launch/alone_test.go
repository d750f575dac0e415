package launch

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASignOfOthersIsRefused(t *testing.T) {
	const one = "RANK=0;WORLD_SIZE=1;"
	for environment, variable := range map[string]string{
		"WORLD_SIZE=4":                  "WORLD_SIZE",
		"WORLD_SIZE=4;RANK= ":           "WORLD_SIZE",
		"RANK=2":                        "RANK",
		"RANK=0":                        "RANK",
		"LOCAL_RANK=1":                  "LOCAL_RANK",
		"JOB_COMPLETION_INDEX=0":        "JOB_COMPLETION_INDEX",
		"LWS_GROUP_SIZE=4":              "LWS_GROUP_SIZE",
		"PALS_RANKID=0":                 "PALS_RANKID",
		"PET_NNODES=1:4":                "PET_NNODES",
		"SLURM_PROCID=1;SLURM_NTASKS=4": "SLURM_PROCID",
		"TPU_WORKER_HOSTNAMES=a,b":      "TPU_WORKER_HOSTNAMES",
		`SM_HOSTS=["a","b"]`:            "SM_HOSTS",
		one + ompi:                      "OMPI_COMM_WORLD_SIZE",
		one + step:                      "SLURM_STEP_NUM_TASKS",
		one + "JOB_COMPLETION_INDEX=2":  "JOB_COMPLETION_INDEX",

		`TF_CONFIG={"cluster":{"chief":["a:1"],"worker":["b:1"]}}`: "TF_CONFIG",
	} {
		_, err := identify(environment)
		require.ErrorContains(t, err, variable+"=", environment)
		require.ErrorContains(t, err, "BRAID_WORLD_SIZE=1", environment)

		id, err := identify(environment + ";BRAID_WORLD_SIZE=1;BRAID_RANK=3")
		require.NoError(t, err, environment)
		require.Equal(t, alone, id, environment)
	}
}

func TestWhatALoneProcessMayHave(t *testing.T) {
	for _, environment := range []string{
		"WORLD_SIZE=1", "RANK=-1;LOCAL_RANK=-1", "RANK=captain", "LOCAL_RANK=0;NODE_RANK=0", "MASTER_ADDR=localhost;MASTER_PORT=29500",
		"SLURM_ARRAY_TASK_ID=3;SLURM_PROCID=0", "RANK=0;WORLD_SIZE=1;JOB_COMPLETION_INDEX=0;PET_NNODES=1",
		"OMPI_COMM_WORLD_RANK=0;OMPI_COMM_WORLD_SIZE=1;PMIX_RANK=0", `SM_CURRENT_HOST=algo-1;SM_HOSTS=["algo-1"]`,
		"TF_CONFIG={}", step + ";PMI_RANK=1;PMI_SIZE=2;PMI_JOBID=76;PALS_APID=76.0;PALS_RANKID=1;UNDER=slurmstepd: [77.batch]",
		step + ";PMIX_RANK=1;PMIX_NAMESPACE=slurm.pmix.76.0;UNDER=slurmstepd: [77.batch]",
	} {
		id, err := identify(environment)
		require.NoError(t, err, environment)
		require.Equal(t, 1, id.Size, environment)
	}
}
