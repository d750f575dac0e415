package cores

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// Machine lists the processors that this process can give away. Under a container's CPU quota they are no more than
// the quota, which is what the Go runtime allows itself.
func Machine() (Set, error) {
	if os.Getenv("GOMAXPROCS") != "" {
		return nil, errors.New("GOMAXPROCS is set, and would not follow the cores that a process is given: unset it")
	}
	if _, err := exec.LookPath("taskset"); err != nil {
		return nil, fmt.Errorf("giving cores to a process takes taskset, from util-linux: %w", err)
	}
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		return nil, fmt.Errorf("reading this process's CPU affinity: %w", err)
	}
	var all Set
	for cpu := 0; len(all) < mask.Count(); cpu++ {
		if mask.IsSet(cpu) {
			all = append(all, cpu)
		}
	}
	return wholeCoresFirst(all, siblings)[:min(len(all), runtime.GOMAXPROCS(0))], nil
}

// siblings is the same text for the hardware threads of one core, and empty if the kernel does not say.
func siblings(cpu int) string {
	text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
	return string(text)
}

// wholeCoresFirst puts a core's further hardware threads last, so that they are dealt only when every core is in use.
func wholeCoresFirst(all Set, coreOf func(cpu int) string) Set {
	var first, further Set
	seen := map[string]bool{}
	for _, cpu := range all {
		core := coreOf(cpu)
		if seen[core] {
			further = append(further, cpu)
		} else {
			first = append(first, cpu)
		}
		seen[core] = true
	}
	return slices.Concat(first, further)
}
