package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A note is an empty file, whose name says which process is not to join the children of which other.
func notePrefix() string {
	return filepath.Join(noteDir, fmt.Sprintf("braid-refused-%d-%s-", os.Geteuid(), digest(numbering())))
}

func notePath(starter, t task) string {
	return fmt.Sprintf("%s%d-%d-%d", notePrefix(), starter.pid, t.pid, t.start)
}

func note(starter, t task) {
	if f, err := os.OpenFile(notePath(starter, t), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = f.Close()
	}
}

// noted believes only this user's files.
func noted(starter, t task) bool {
	var file syscall.Stat_t
	return syscall.Lstat(notePath(starter, t), &file) == nil && int(file.Uid) == os.Geteuid()
}

// sweepNotes removes those for processes that have ended.
func sweepNotes() {
	paths, _ := filepath.Glob(notePrefix() + "*")
	prefix, all := notePrefix(), listTasks()
	for _, path := range paths {
		var starter, t task
		_, _ = fmt.Sscanf(strings.TrimPrefix(path, prefix), "%d-%d-%d", &starter.pid, &t.pid, &t.start) // any other name goes too
		if now, lives := all[t.pid]; !lives || now.start != t.start {
			_ = os.Remove(path) // another rank may be sweeping too
		}
	}
}
