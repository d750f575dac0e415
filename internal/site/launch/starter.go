package launch

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// settling bounds the wait for a process that is busy to show what it is going to wait for.
const settling = 2 * time.Second

var (
	// Wrappers run one command, and stay while it runs.
	wrappers = []string{"timeout", "gtimeout", "time", "sudo", "su", "runuser", "strace", "ltrace", "flock"}
	shells   = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "busybox"}
	// Servers start processes for anybody who asks, or adopt orphans.
	servers = []string{
		"systemd", "init", "launchd", "sshd", "sshd-session", "tmux", "screen", "cron", "crond", "atd", "supervisord", "runsv",
		"tini", "tini-static", "docker-init", "dumb-init", "catatonit", "conmon", "containerd-shim",
	}
)

func (t task) isOneOf(names []string) bool {
	name, _, _ := strings.Cut(t.name, ":") // as in "tmux: server"
	return slices.Contains(names, name) || slices.Contains(names, filepath.Base(programOf(t)))
}

func (t task) String() string { return fmt.Sprintf("process %d (%s)", t.pid, t.name) }

// A descent leads from the process that starts the ranks of a launch to one of them.
type descent struct {
	starter task
	head    task // the starter's child that is the rank or wraps it; or the starter, if that is the rank
}

// findStarter climbs from a rank past all that can only be wrapping it. Ranks that come to the same process were
// started by it. One that stops too soon meets nobody, whereas one that climbed too far could meet strangers, so
// it climbs only on evidence. The error says why no process will do.
func findStarter(all tasks, self task, own claim) (descent, error) {
	if all.startsOthers(self, task{}, own) {
		return descent{self, self}, nil
	}
	head := self
	for range maxAncestors {
		parent, err := all.parentOf(head)
		if err != nil {
			return descent{}, err
		}
		if !all.wraps(parent, head, own) {
			return descent{parent, head}, nil
		}
		head = parent
	}
	return descent{}, fmt.Errorf("it is under more than %d wrappers", maxAncestors)
}

// parentOf refuses a parent that processes may share without being of one launch.
func (all tasks) parentOf(t task) (task, error) {
	parent, seen := all[t.parent]
	_, leaderLives := all[t.group]
	switch {
	case !seen || parent.start > t.start:
		return task{}, fmt.Errorf("the parent of %v cannot be seen", t)
	case t.pid == t.session && t.terminal:
		return task{}, fmt.Errorf("%v has a terminal to itself, and starts no other rank", t)
	case parent.pid == 1 || parent.isOneOf(servers):
		return task{}, fmt.Errorf("%v is the parent of unrelated processes", parent)
	case t.session != parent.session && t.pid != t.session, t.group != parent.group && !leaderLives && !t.terminal:
		return task{}, fmt.Errorf("whatever started %v has ended", t)
	}
	return parent, nil
}

// wraps reports whether a parent is there for one rank only.
func (all tasks) wraps(parent, child task, own claim) bool {
	switch s := claimOf(parent); {
	case s.size > 0 && s != own, all.startsOthers(parent, child, own):
		return false
	case s == own, parent.isOneOf(wrappers):
		return true
	case child.background && !parent.background:
		return false // a script that starts a rank in the background may have started others, which have died
	}
	return waitsOnlyFor(parent, child)
}

// startsOthers reports whether a process has a child, besides the one given, that is another rank or may become
// one. A shell may turn into the last command of its script, and leave that its earlier ones as children.
func (all tasks) startsOthers(t, besides task, own claim) bool {
	return slices.ContainsFunc(all.commands(t), func(c task) bool {
		if c.pid == besides.pid || c.dead {
			return false
		}
		other := slices.ContainsFunc(all.chain(c), func(d task) bool {
			s := claimOf(d)
			return !s.apart && s.size == own.size && s.rank != own.rank && s != claimOf(t)
		})
		return other || c.forked && claimOf(c) != own && programOf(c) != programOf(t) && c.isOneOf(shells)
	})
}

// waitsOnlyFor reports whether a process can do nothing, and so start no other rank, until its child has ended.
func waitsOnlyFor(parent, child task) bool {
	for began := time.Now(); parent.threads == 1 && time.Since(began) < settling; time.Sleep(2 * time.Millisecond) {
		before := blockingOf(parent)
		others := slices.ContainsFunc(listTasks().commands(parent), func(c task) bool {
			feeds := pipeOf(c, 1) != "" && pipeOf(c, 1) == pipeOf(child, 0)
			return c.pid != child.pid && !feeds
		})
		if others {
			return false
		}
		if !before.running && blockingOf(parent) == before {
			return before.forChild
		}
	}
	return false
}
