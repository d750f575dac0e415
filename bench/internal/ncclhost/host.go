// Package ncclhost builds and runs a stand-in for NCCL, which loads a network plugin and calls it as NCCL's proxy does.
// It needs no GPU. Its source is in host/, where main.c lists its scenes.
package ncclhost

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
)

//go:embed host
var source embed.FS

// A Host is the program, and what it is to load.
type Host struct {
	Program, Plugin string
	Version         int // of the net and CollNet tables
}

// Compile builds the program in dir with the system's cc, and returns its path.
func Compile(ctx context.Context, dir string) (string, error) {
	if err := os.CopyFS(dir, source); err != nil {
		return "", err
	}
	files, _ := fs.Glob(source, "host/*.c") // the pattern is well formed
	program := filepath.Join(dir, "nccl-host")
	flags := []string{"-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program}
	cmd := exec.CommandContext(ctx, "cc", slices.Concat(flags, files, []string{"-ldl", "-lm"})...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the stand-in for NCCL with cc: %w: %s", err, out)
	}
	return program, nil
}

// A Job is the running ranks of one scene.
type Job struct {
	Ranks []*child.Process
	Dir   string // where they meet, and look for signals
}

// Start plays a scene on a cluster's ranks. Each command is passed to adjust before it starts.
func (h Host) Start(c *cluster.Cluster, access cluster.Access, scene []string, adjust func(rank int, cmd *exec.Cmd)) (*Job, error) {
	dir, err := os.MkdirTemp(c.Dir, "nccl-")
	if err != nil {
		return nil, err
	}
	ranks, err := c.StartRanks(func(rank int) *exec.Cmd {
		args := []string{h.Plugin, strconv.Itoa(h.Version), dir, strconv.Itoa(rank), strconv.Itoa(c.Ranks)}
		cmd := c.Command(rank, h.Program, append(args, scene...)...)
		cmd.Env = append(os.Environ(), "BRAID_KEY_FILE="+c.KeyFile(), "BRAID_INSECURE=", "BRAID_SWITCH=")
		if access.Via != nil {
			cmd.Env = append(cmd.Env, "BRAID_SWITCH="+access.Via(rank))
		}
		cmd.Env = append(cmd.Env, access.Env...)
		adjust(rank, cmd)
		return cmd
	})
	return &Job{ranks, dir}, err
}
