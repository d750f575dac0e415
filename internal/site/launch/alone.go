package launch

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// Variables that show a process to be one of several, though they do not make a group.
var (
	// An index of 0 counts too, unless a launcher says that there is only one process.
	indexes = []string{"PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "JOB_COMPLETION_INDEX", "VC_TASK_INDEX"}
	// These are often 0 in the environment of a lone process.
	offsets = []string{"LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "PET_NODE_RANK", "TPU_WORKER_ID", "SKYPILOT_NODE_RANK"}
	counts  = []string{
		"LOCAL_WORLD_SIZE", "PET_NNODES", "PET_NPROC_PER_NODE", "PALS_LOCAL_SIZE", "MPIRUN_NPROCS", "SM_HOST_COUNT", "SKYPILOT_NUM_NODES",
	}
	lists    = []string{"TPU_WORKER_HOSTNAMES"}
	clusters = []string{"TF_CONFIG", "CLUSTER_SPEC"}
)

// checkAlone refuses a process that has no group, or one of its own, if anything says that it has peers. Each of
// them would take itself for the whole job, and succeed with sums of one.
func checkAlone(p Process, live []family) error {
	const advice = "set BRAID_RANK and BRAID_WORLD_SIZE, or BRAID_WORLD_SIZE=1 to run alone on purpose"
	one := sizeOfOne(p, live)
	name := signOfOthers(p, live, one != "")
	switch {
	case name == "":
		return nil
	case one != "":
		return fmt.Errorf("%s says that this process is alone, but %s=%.80q that it is one of several: unset the one that is left over, or %s",
			one, name, p.get(name), advice)
	}
	return fmt.Errorf("the launcher sets %s but does not say how many ranks there are, or which this is (%[1]s=%.80q): %s", name, p.get(name), advice)
}

// sizeOfOne returns a variable which says that there is only one rank.
func sizeOfOne(p Process, live []family) string {
	for _, f := range live {
		if _, size := f.texts(p); size == "1" {
			return f.size
		}
	}
	return ""
}

// signOfOthers returns a variable which says that there are other processes, or may be.
func signOfOthers(p Process, live []family, toldOne bool) string {
	lowest := 0
	if toldOne {
		lowest = 1
	}
	for _, f := range live {
		switch rank, size := f.texts(p); {
		case atLeast(size, 2):
			return f.size
		case atLeast(rank, 1), atLeast(rank, lowest) && !f.numbersScripts:
			return f.rank
		}
	}
	for _, kind := range []struct {
		names []string
		shows func(value string) bool
	}{
		{indexes, func(v string) bool { return atLeast(v, lowest) }},
		{offsets, func(v string) bool { return atLeast(v, 1) }},
		{counts, func(v string) bool { return atLeast(v[strings.LastIndex(v, ":")+1:], 2) }}, // torchrun takes MIN:MAX
		{lists, func(v string) bool { return strings.Contains(v, ",") && !strings.Contains(v, " ") }},
		{clusters, func(v string) bool { return tasksIn(v) > 1 }},
	} {
		for _, name := range kind.names {
			if kind.shows(p.get(name)) {
				return name
			}
		}
	}
	return ""
}

func atLeast(text string, least int) bool {
	n, err := strconv.ParseFloat(text, 64)
	return err == nil && n >= float64(least)
}

// tasksIn counts the addresses in TensorFlow's description of a cluster.
func tasksIn(text string) (n int) {
	var config struct{ Cluster map[string][]string }
	_ = json.Unmarshal([]byte(text), &config) // what cannot be read shows nothing
	for _, tasks := range config.Cluster {
		n += len(tasks)
	}
	return n
}
