package launch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/internal/text/hostlist"
)

// A family is the variables that one launcher sets.
type family struct {
	rank, size string
	// translate turns their values into numbers, if they are something else.
	translate func(rank, size string) (string, string)
	// stale reports that the variables are there, but not because this launcher started the process.
	stale func(Process) bool
	// numbersScripts means that a batch script, which is alone, has rank 0 and no size.
	numbersScripts bool
	// describe takes the family's own numbers. It names no Launcher if they are all that there is.
	describe func(Process, Identity) (Launch, error)
}

var own = family{rank: "BRAID_RANK", size: "BRAID_WORLD_SIZE"}

// Inner launchers come first: under `srun torchrun`, Slurm's variables number torchrun's agents. Those that
// start one process on each machine are last.
var families = []family{
	own,
	{rank: "RANK", size: "WORLD_SIZE", describe: torchrun},
	{rank: "HOROVOD_RANK", size: "HOROVOD_SIZE", describe: horovod},
	{rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", describe: openMPI},
	{rank: "MV2_COMM_WORLD_RANK", size: "MV2_COMM_WORLD_SIZE", describe: mvapich},
	{rank: "PMI_RANK", size: "PMI_SIZE", stale: isSlurmsPMI, describe: pmi},
	{rank: "JSM_NAMESPACE_RANK", size: "JSM_NAMESPACE_SIZE", describe: jsrun},
	{rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", describe: flux},
	{rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", numbersScripts: true, describe: srun},
	{rank: "LWS_WORKER_INDEX", size: "LWS_GROUP_SIZE", describe: leaderWorkerSet},
	{rank: "SM_CURRENT_HOST", size: "SM_HOSTS", translate: placeInList, describe: sageMaker},
	{rank: "AWS_BATCH_JOB_NODE_INDEX", size: "AWS_BATCH_JOB_NUM_NODES", describe: awsBatch},
}

// fewer reports whether a variable holds a count below the number of ranks.
func fewer(p Process, name string, id Identity) bool {
	n, err := strconv.Atoi(p.get(name))
	return err == nil && n < id.Size
}

// torchrun's id is "none" unless the user chooses one, so the address of its store is part of the name. The
// count of restarts is not: each agent keeps its own. The store takes MASTER_PORT for TCP only. DeepSpeed sets
// the same variables, but LOCAL_SIZE for LOCAL_WORLD_SIZE.
func torchrun(p Process, id Identity) (Launch, error) {
	run, host, port := p.get("TORCHELASTIC_RUN_ID"), strings.Trim(p.get("MASTER_ADDR"), "[]"), p.get("MASTER_PORT")
	local := "LOCAL_WORLD_SIZE"
	if p.get(local) == "" && p.get("CROSS_SIZE") != "" {
		local = "LOCAL_SIZE"
	}
	l := Launch{Launcher: "torchrun"}
	alias, loopback, allHere := joinName("torchrun", run, port), isLoopback(host), p.get(local) == strconv.Itoa(id.Size)
	switch chosen := run != "" && run != "none"; {
	case !chosen && (host == "" || port == "" && (loopback || allHere)):
		return Launch{}, nil
	case allHere:
		l.Run = OnHost(alias, p.Host)
		return l, nil
	}
	number, err := strconv.ParseUint(cmp.Or(port, "0"), 10, 16)
	if err != nil {
		return Launch{}, fmt.Errorf("MASTER_PORT=%q: want a number up to 65535", port)
	}
	l.Port, l.Keeper, l.Alias = uint16(number), id.Rank == 0, alias
	if loopback {
		l.Run, l.Host = OnHost(alias, p.Host), Localhost // every machine has a localhost
	} else {
		l.Run, l.Host, l.Spread = joinName("torchrun", run, host, port), host, fewer(p, local, id)
	}
	return l, nil
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return addr.IsLoopback() || addr.IsUnspecified() || strings.EqualFold(host, Localhost)
}

// With Gloo, horovodrun serves a store on a port that the kernel chose. With MPI it sets no HOROVOD_RANK.
func horovod(p Process, id Identity) (Launch, error) {
	host := p.get("HOROVOD_GLOO_RENDEZVOUS_ADDR")
	l := Launch{Launcher: "horovodrun", Run: runName("horovod", p.get("HOROVOD_GLOO_RENDEZVOUS_PORT"), host), Spread: fewer(p, "HOROVOD_LOCAL_SIZE", id)}
	if l.Run != "" && isLoopback(host) {
		l.Run = OnHost(l.Run, p.Host)
	}
	return l, nil
}

// Open MPI 5 has mpirun's host name and process id in its namespace. Clones and containers share those, so a
// run on one machine adds the port of its server. Version 4 has only a 16-bit hash of them, but also draws a
// random key for each run.
func openMPI(p Process, id Identity) (Launch, error) {
	name, secret := cmp.Or(p.get("OMPI_MCA_ess_base_jobid"), p.get("PMIX_NAMESPACE")), p.get("OMPI_MCA_orte_precondition_transports")
	if p.get("OMPI_COMM_WORLD_LOCAL_SIZE") == strconv.Itoa(id.Size) {
		secret += p.get("PMIX_SERVER_URI2")
	}
	return Launch{Launcher: "mpirun", Run: runName("openmpi", name, digest(secret)), Spread: fewer(p, "OMPI_COMM_WORLD_LOCAL_SIZE", id)}, nil
}

// mpirun_rsh gives its process id. The host that it names is the next one up in its tree of daemons, and so not
// the same for all ranks: a run on several machines is named only within a batch job.
func mvapich(p Process, id Identity) (Launch, error) {
	l := Launch{Launcher: "mpirun_rsh", Spread: fewer(p, "MV2_COMM_WORLD_LOCAL_SIZE", id)}
	switch run := p.get("MPIRUN_ID"); {
	case run == "":
	case p.get("MV2_COMM_WORLD_LOCAL_SIZE") == strconv.Itoa(id.Size):
		l.Run = OnHost(runName("mvapich", run), p.Host)
	default:
		l.Run = runName("mvapich", cmp.Or(p.get("SLURM_JOB_ID"), p.get("PBS_JOBID"), p.get("LSB_JOBID")), run)
	}
	return l, nil
}

// pmi is MPICH, Intel MPI or Cray's PALS. MPICH puts no name in the environment, and asking over PMI_FD would
// spoil it for the program's own MPI_Init. But the proxy that started this process was told where mpiexec listens.
func pmi(p Process, id Identity) (Launch, error) {
	l := Launch{Launcher: "mpiexec", Spread: fewer(p, "MPI_LOCALNRANKS", id)}
	for _, line := range p.Ancestors() {
		_, args, _ := strings.Cut(line, "hydra_pmi_proxy ")
		words := strings.Fields(args)
		if i := slices.Index(words, "--control-port"); i >= 0 && i+1 < len(words) {
			l.Run = runName("mpich", words[i+1])
			return l, nil
		}
	}
	l.Run = runName("intelmpi", p.get("I_MPI_HYDRA_UUID"))
	if l.Run == "" && p.get("MPI_LOCALNRANKS") == "" && p.get("PALS_RANKID") == p.get("PMI_RANK") {
		l.Run, l.Spread = runName("pals", p.get("PALS_APID")), fewer(p, "PALS_LOCAL_SIZE", id) || fewer(p, "PMI_LOCAL_SIZE", id)
	}
	return l, nil
}

func jsrun(p Process, id Identity) (Launch, error) {
	return Launch{
		Launcher: "jsrun", Run: runName("jsrun", p.get("PMIX_NAMESPACE"), p.get("LSB_JOBID")), Spread: fewer(p, "JSM_NAMESPACE_LOCAL_SIZE", id),
	}, nil
}

// A job's id is unique within one instance of Flux. Its path has the ids of the instances around it.
func flux(p Process, _ Identity) (Launch, error) {
	return Launch{
		Launcher: "flux", Run: runName("flux", cmp.Or(p.get("FLUX_JOB_ID_PATH"), p.get("FLUX_JOB_ID")), p.get("SLURM_JOB_ID")),
		Spread: atLeast(p.get("FLUX_JOB_NNODES"), 2),
	}, nil
}

// The leader's address has the names of the set, the group and the namespace.
func leaderWorkerSet(p Process, id Identity) (Launch, error) {
	host := p.get("LWS_LEADER_ADDRESS")
	return Launch{Launcher: "LeaderWorkerSet", Run: runName("lws", host), Spread: host != "" && id.Size > 1, Host: host, Keeper: id.Rank == 0}, nil
}

func hostsIn(list string) (hosts []string) {
	_ = json.Unmarshal([]byte(list), &hosts) // number refuses a list with no hosts
	slices.Sort(hosts)
	return hosts
}

func placeInList(host, list string) (rank, size string) {
	hosts := hostsIn(list)
	return strconv.Itoa(slices.Index(hosts, host)), strconv.Itoa(len(hosts))
}

// SageMaker calls the hosts of every job algo-1, algo-2 and so on.
func sageMaker(p Process, id Identity) (Launch, error) {
	return Launch{
		Launcher: "SageMaker", Run: runName("sagemaker", p.get("TRAINING_JOB_NAME")), Spread: id.Size > 1,
		Host: hostsIn(p.get("SM_HOSTS"))[0], Keeper: id.Rank == 0,
	}, nil
}

// Each node's id is the job's, then # and its index.
func awsBatch(p Process, id Identity) (Launch, error) {
	job, _, _ := strings.Cut(p.get("AWS_BATCH_JOB_ID"), "#")
	return Launch{Launcher: "AWS Batch", Run: runName("batch", job), Spread: id.Size > 1}, nil
}

// isSlurmsPMI recognises `srun --mpi=pmi2` and `--mpi=cray_shasta`, which set MPICH's variables beside Slurm's
// own. A launcher inside the step that sets them anew leaves its mark too.
func isSlurmsPMI(p Process) bool {
	job, step := p.get("SLURM_JOB_ID"), p.get("SLURM_JOB_ID")+"."+p.get("SLURM_STEP_ID")
	if job == "" || p.get("MPI_LOCALNRANKS") != "" || p.get("FLUX_TASK_RANK") != "" {
		return false
	}
	same := p.get("PMI_RANK") == p.get("SLURM_PROCID") && p.get("PMI_SIZE") == p.get("SLURM_STEP_NUM_TASKS")
	return p.get("PMI_JOBID") == step || p.get("PALS_APID") == step || same
}

// isOutsideStep recognises a batch script that was submitted from a step, and so has that step's variables,
// and the shell that salloc opens.
func isOutsideStep(p Process) bool {
	if p.get("SLURM_PROCID") == "" {
		return false
	}
	for _, line := range p.Ancestors() {
		if strings.HasPrefix(line, "slurmstepd: [") {
			return strings.Contains(line, ".batch") || strings.Contains(line, ".interactive")
		}
	}
	return false
}

// withoutOldStep hides the numbers that Slurm and its MPI plugins gave to a step which this process is not in.
func withoutOldStep(p Process) Process {
	if !isOutsideStep(p) {
		return p
	}
	old := []string{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}
	if slurmsID.MatchString(p.get("PMI_JOBID")) && p.get("MPI_LOCALNRANKS") == "" {
		old = append(old, "PMI_RANK", "PMI_SIZE")
	}
	if slurmsID.MatchString(p.get("PALS_APID")) {
		old = append(old, "PALS_RANKID")
	}
	if strings.HasPrefix(p.get("PMIX_NAMESPACE"), "slurm.pmix.") {
		old = append(old, "PMIX_RANK")
	}
	getenv := p.Getenv
	p.Getenv = func(name string) string {
		if slices.Contains(old, name) {
			return ""
		}
		return getenv(name)
	}
	return p
}

var slurmsID = regexp.MustCompile(`^\d+(\.\d+)?$`)

// A requeued job keeps its id. The step's first node need not have rank 0, nor SLURM_NODEID 0: it has neither
// in some heterogeneous steps.
func srun(p Process, _ Identity) (Launch, error) {
	l := Launch{Launcher: "srun"}
	if job := p.get("SLURM_JOB_ID"); job != "" {
		l.Run = joinName("slurm", p.get("SLURM_CLUSTER_NAME"), job, p.get("SLURM_STEP_ID"), p.get("SLURM_RESTART_COUNT"))
	}
	nodes, err := hostlist.Expand(p.get("SLURM_STEP_NODELIST"))
	if err != nil {
		return Launch{}, fmt.Errorf("SLURM_STEP_NODELIST: %w", err)
	}
	if l.Spread = slices.ContainsFunc(nodes, func(node string) bool { return node != nodes[0] }); l.Spread {
		l.Host, l.Keeper = nodes[0], p.get("SLURMD_NODENAME") == nodes[0] && p.get("SLURM_LOCALID") == "0"
	}
	return l, nil
}
