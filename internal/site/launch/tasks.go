package launch

import (
	"os"
	"slices"
	"strings"
)

// maxAncestors bounds a walk up or down the tree of processes.
const maxAncestors = 32

// A task is a process of this machine.
type task struct {
	pid, parent, group, session int
	start                       uint64 // with pid, tells it from every other since boot
	name                        string
	threads                     int
	terminal                    bool // its session has one
	forked                      bool // it still runs the program that it was forked from, as a subshell does
	background                  bool // it ignores SIGINT, as a command does that a script has put in the background
	dead                        bool
}

// A blocking is what a task is blocked in.
type blocking struct {
	running  bool
	forChild bool   // only a child's end, or a signal, will wake it
	wakings  string // differs after every waking
}

// tasks is a snapshot of the processes that can be seen, by process id.
type tasks map[int]task

func (all tasks) children(parent task) (found []task) {
	for _, t := range all {
		if t.parent == parent.pid {
			found = append(found, t)
		}
	}
	slices.SortFunc(found, func(a, b task) int { return a.pid - b.pid })
	return found
}

// commands returns a task's children, less those that only filter another's output, as tee does.
func (all tasks) commands(parent task) []task {
	children, written := all.children(parent), map[string]int{}
	for _, c := range children {
		written[pipeOf(c, 1)], written[pipeOf(c, 2)] = c.pid, c.pid
	}
	self := programOf(all[os.Getpid()])
	return slices.DeleteFunc(children, func(c task) bool {
		input := pipeOf(c, 0)
		writer, piped := written[input]
		return input != "" && piped && writer != c.pid && (programOf(c) != self || c.forked)
	})
}

// chain returns a task, its child if it has just one, and so on.
func (all tasks) chain(head task) []task {
	chain := []task{head}
	for len(chain) < maxAncestors {
		next := all.commands(chain[len(chain)-1])
		if len(next) != 1 {
			break
		}
		chain = append(chain, next[0])
	}
	return chain
}

// A claim is the rank and size that a task's first environment gives it.
type claim struct {
	rank, size int  // size is 0 if it gives none
	apart      bool // it is not in a job that is known by its parent
}

func claimOf(t task) claim {
	variables := map[string]string{}
	for _, pair := range environmentOf(t) {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	p := Process{Getenv: func(name string) string { return variables[name] }, Ancestors: func() []string { return nil }}
	s := claim{apart: p.get("BRAID_JOB")+p.get("BRAID_RENDEZVOUS") != "" || p.get("BRAID_REPLACEMENT") == "1"}
	if id, err := Identify(p); err == nil && id.Size > 1 && id.Run == "" {
		s.rank, s.size = id.Rank, id.Size
	}
	return s
}
