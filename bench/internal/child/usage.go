package child

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Usage is what a running process has taken from the machine.
type Usage struct {
	Resident, PeakResident int64         // bytes
	CPU                    time.Duration // of all its threads, since it started
}

// Usage measures the process, which must still be running.
func (p *Process) Usage() (Usage, error) {
	usage, err := measure(p.cmd.Process.Pid)
	if err != nil {
		return Usage{}, fmt.Errorf("measuring %s: %w", p.Name, err)
	}
	return usage, nil
}

func measure(pid int) (usage Usage, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return usage, err
	}
	if usage.Resident, err = statusBytes(string(status), "VmRSS"); err != nil {
		return usage, err
	}
	if usage.PeakResident, err = statusBytes(string(status), "VmHWM"); err != nil {
		return usage, err
	}
	usage.CPU, err = CPU(pid)
	return usage, err
}

// CPU is the user and system time of all threads of a process; pid 0 is this one. The clock that
// clock_getcpuclockid(3) names counts nanoseconds; /proc counts ticks, which are too coarse.
func CPU(pid int) (time.Duration, error) {
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return 0, fmt.Errorf("reading the CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(cpu.Nano()), nil
}

func statusBytes(status, field string) (int64, error) {
	_, rest, _ := strings.Cut(status, "\n"+field+":")
	var kibibytes int64
	if _, err := fmt.Sscanf(rest, "%d kB", &kibibytes); err != nil {
		return 0, fmt.Errorf("its status has no %s; it may have ended", field)
	}
	return kibibytes << 10, nil
}
