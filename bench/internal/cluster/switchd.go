package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/child"
)

// FindSwitchd returns the switchd program at path or, if that is empty, the one beside this program.
func FindSwitchd(path string) (string, error) {
	if path == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		path = filepath.Join(filepath.Dir(self), "switchd")
	}
	found, err := exec.LookPath(path)
	if err != nil {
		return "", fmt.Errorf("no switchd: %w; `make build` puts it beside braid-bench, or name it with --switchd", err)
	}
	return found, nil
}

// A Switch is a running switchd.
type Switch struct {
	*child.Process
	Addr string
}

// StartSwitch starts switchd and waits until it listens. Every switch that it starts has the address of
// the first, so only one runs at a time.
func (c *Cluster) StartSwitch(ctx context.Context, program string) (*Switch, error) {
	command := exec.Command
	if c.Network != nil {
		command = c.Network.Leaves[0].Command
	}
	s, err := c.startSwitch(ctx, "switchd", command(program, "--listen", c.switchAddr.String()))
	if err == nil {
		c.switchAddr = netip.MustParseAddrPort(s.Addr)
	}
	return s, err
}

func (c *Cluster) startSwitch(ctx context.Context, name string, cmd *exec.Cmd) (*Switch, error) {
	cmd.Args = append(cmd.Args, "--key-file", c.KeyFile())
	p, line, err := c.StartReady(ctx, name, cmd, "")
	if err != nil {
		return nil, err
	}
	addr, err := netip.ParseAddrPort(strings.TrimPrefix(line, "listening on "))
	if err != nil {
		return nil, fmt.Errorf("%s printed %q instead of the address that it listens on", name, line)
	}
	return &Switch{p, addr.String()}, nil
}

// Stop drains the switch. It is an error if it had ended already, or does not end cleanly.
func (s *Switch) Stop() error {
	if err := s.Running(); err != nil {
		return err
	}
	return s.Terminate(patience)
}
