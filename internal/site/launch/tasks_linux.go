package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// noteDir is in memory, and is there even in a container whose root is read-only.
const noteDir = "/dev/shm"

const forkedWithoutExec = 0x40 // PF_FORKNOEXEC

func readProc(pid int, file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // the process may have ended, or be another user's
	return string(text)
}

func linkInProc(pid int, file string) string {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", pid, file))
	return target
}

// Ancestors returns the command lines of this process's parent, its parent and so on, as far as /proc shows them.
func Ancestors() (lines []string) {
	for pid := os.Getppid(); pid > 0 && len(lines) < maxAncestors; {
		lines = append(lines, strings.ReplaceAll(readProc(pid, "cmdline"), "\x00", " "))
		t, _ := parseStat(readProc(pid, "stat")) // one that cannot be read has no parent
		pid = t.parent
	}
	return lines
}

func listTasks() tasks {
	all := tasks{}
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return all // /proc is missing, or numbers the processes of another namespace
	}
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		// An emulator such as qemu-user makes up its own process's stat, but not that of its first thread.
		if t, ok := parseStat(readProc(pid, "task/"+e.Name()+"/stat")); ok {
			all[pid] = t
		}
	}
	return all
}

// parseStat reads /proc/PID/stat. The name in it may have any bytes.
func parseStat(text string) (task, bool) {
	pid, rest, _ := strings.Cut(text, " (")
	end := strings.LastIndex(rest, ") ")
	if end < 0 {
		return task{}, false
	}
	fields := append([]string{"", pid, rest[:end]}, strings.Fields(rest[end+1:])...) // numbered as in proc(5)
	if len(fields) <= 33 {
		return task{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(fields[i])
		return n
	}
	ignored, _ := strconv.ParseUint(fields[33], 10, 64)
	return task{
		pid: number(1), name: fields[2], dead: fields[3] == "Z" || fields[3] == "X", parent: number(4), group: number(5), session: number(6),
		terminal: number(7) != 0, forked: number(9)&forkedWithoutExec != 0, threads: number(20), start: uint64(number(22)),
		background: ignored&(1<<(syscall.SIGINT-1)) != 0,
	}, true
}

func blockingOf(t task) blocking {
	status, call := readProc(t.pid, "status"), readProc(t.pid, "wchan")
	_, wakings, _ := strings.Cut(status, "\nvoluntary_ctxt_switches:")
	return blocking{
		running:  strings.Contains(status, "\nState:\tR") || strings.Contains(status, "\nState:\tD"),
		forChild: strings.HasPrefix(call, "do_wait") || strings.Contains(call, "sigsuspend"), wakings: wakings,
	}
}

func environmentOf(t task) []string { return strings.Split(readProc(t.pid, "environ"), "\x00") }

func argumentsOf(t task) []string { return strings.Split(readProc(t.pid, "cmdline"), "\x00") }

func programOf(t task) string { return linkInProc(t.pid, "exe") }

// pipeOf names the pipe that a descriptor leads to, if it leads to one.
func pipeOf(t task, fd int) string {
	if target := linkInProc(t.pid, fmt.Sprint("fd/", fd)); strings.HasPrefix(target, "pipe:") {
		return target
	}
	return ""
}

// numbering names the namespace in which process ids are unique.
func numbering() string { return linkInProc(os.Getpid(), "ns/pid") }
