package launch

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

var noteDir = os.TempDir()

// From sys/proc.h.
const (
	zombie      = 5
	hasTerminal = 0x2
	hasExecuted = 0x4000
)

func listTasks() tasks {
	all := tasks{}
	list, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range list {
		p, e := &list[i].Proc, &list[i].Eproc
		session, _ := unix.Getsid(int(p.P_pid))
		all[int(p.P_pid)] = task{
			pid: int(p.P_pid), parent: int(e.Ppid), group: int(e.Pgid), session: session, start: uint64(p.P_starttime.Nano()),
			name: unix.ByteSliceToString(p.P_comm[:]), terminal: p.P_flag&hasTerminal != 0, forked: p.P_flag&hasExecuted == 0, dead: p.P_stat == zombie,
		}
	}
	return all
}

// Ancestors returns none, since there is no /proc.
func Ancestors() []string { return nil }

func blockingOf(task) blocking { return blocking{} }

// environmentOf has the arguments too, which kern.procargs2 gives first.
func environmentOf(t task) []string {
	text, _ := unix.SysctlRaw("kern.procargs2", t.pid)
	return strings.Split(string(text), "\x00")
}

func argumentsOf(task) []string { return os.Args }

func programOf(t task) string { return t.name }

func pipeOf(task, int) string { return "" }

func numbering() string { return "" }
