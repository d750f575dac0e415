package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

const maxAncestors = 32

// Ancestors returns the command lines of this process's parent, its parent and so on, as far as /proc shows them.
func Ancestors() (lines []string) {
	for pid := os.Getppid(); pid > 0 && len(lines) < maxAncestors; pid = parentOf(pid) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		lines = append(lines, strings.ReplaceAll(string(line), "\x00", " "))
	}
	return lines
}

// parentOf returns 0 if it cannot tell.
func parentOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	number, _, _ := strings.Cut(rest, "\n")
	parent, _ := strconv.Atoi(strings.TrimSpace(number))
	return parent
}
