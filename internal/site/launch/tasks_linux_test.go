package launch

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

const stat = "21 (a) S 1 (b) S 20 19 17 34816 -1 4194368 98 0 0 0 0 0 0 0 20 0 3 0 42135 3133440 380 0 0 0 0 0 0 0 0 6 0\n"

func TestATasksNameMayLookLikeItsFields(t *testing.T) {
	got, ok := parseStat(stat)
	require.True(t, ok)
	require.Equal(t, task{pid: 21, name: "a) S 1 (b", parent: 20, group: 19, session: 17, terminal: true, forked: true, background: true, threads: 3, start: 42135}, got)
}

func FuzzParseStat(f *testing.F) {
	f.Add(stat)
	f.Fuzz(func(t *testing.T, text string) {
		if got, ok := parseStat(text); ok {
			require.Contains(t, text, "("+got.name+")")
		}
	})
}

func TestWhichParentsProveNothing(t *testing.T) {
	shell := task{pid: -20, parent: 1, group: -20, session: -20, start: 5, name: "bash"}
	all := tasks{1: {pid: 1, name: "sh"}, -20: shell, -30: {pid: -30, group: -30, session: -30, name: "tmux: server"}}
	for want, child := range map[string]task{
		"":                 {pid: -40, parent: -20, group: -20, session: -20, start: 9},
		"cannot be seen":   {pid: -40, parent: -20, group: -20, session: -20, start: 4}, // the parent's id has been used again
		"process 1 (sh)":   {pid: -40, parent: 1},
		"(tmux: server)":   {pid: -40, parent: -30, group: -40, session: -40},
		"has a terminal":   {pid: -40, parent: -20, group: -40, session: -40, start: 9, terminal: true},
		"whatever started": {pid: -40, parent: -20, group: -35, session: -35, start: 9},
	} {
		parent, err := all.parentOf(child)
		if want == "" {
			require.Equal(t, shell, parent)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}

func TestANoteLastsAsLongAsItsProcess(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	require.NoError(t, cmd.Start())
	all := listTasks()
	self, child := all[os.Getpid()], all[cmd.Process.Pid]
	note(self, child)
	sweepNotes()
	require.True(t, noted(self, child))
	require.False(t, noted(child, child))
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
	sweepNotes()
	require.False(t, noted(self, child))
}
