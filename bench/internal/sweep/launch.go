package sweep

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/switchd/server"
)

// A Launch is a whole job on this machine.
type Launch struct {
	Ranks  int
	Switch bool     // serve them from a switch inside this process
	Args   []string // make this program call RunRank with the same options
}

const maxLocalRanks = 1024

// Run starts the ranks and waits for them.
func (l Launch) Run(ctx context.Context, options Options, out io.Writer) (err error) {
	if err := l.check(options); err != nil {
		return err
	}
	c, err := cluster.Loopback(l.Ranks)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	via := ""
	if l.Switch {
		var s *server.Server
		if s, err = server.Listen(server.Config{Listen: "127.0.0.1:0", KeyFile: c.KeyFile()}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, s.Close()) }()
		via = s.Addr().String()
	}
	ranks, err := c.StartJob(cluster.Through(via), l.Args, func(rank int, cmd *exec.Cmd) {
		cmd.Stderr = os.Stderr
		if rank == 0 {
			cmd.Stdout = out
		}
	})
	if err != nil {
		return err
	}
	if err = child.WaitAll(ctx, ranks); err != nil && ctx.Err() == nil {
		// Rank 0 may still be writing the report that explains another's failure.
		select {
		case <-ranks[0].Done():
		case <-time.After(2 * time.Second):
		}
	}
	return err
}

func (l Launch) check(options Options) error {
	if err := option.Between("--ranks", l.Ranks, 1, maxLocalRanks); err != nil {
		return err
	}
	p, err := options.plan(l.Ranks)
	if err != nil {
		return err
	}
	return p.fits(l.Ranks)
}
