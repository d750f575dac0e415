package paths

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/compare"
	"github.com/braid-collectives/braid/bench/internal/ncclhost"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// NCCL times NCCL's plugin on a star, under a stand-in for NCCL: its sums beside Gloo's, and one of its connections
// beside one of TCP.
type NCCL struct {
	Setup
	Piece    option.Size `default:"128K" help:"Of each call to the plugin."`
	InFlight int         `default:"8" help:"Calls in flight; NCCL has 8 for each group of channels."`
	Rounds   int         `default:"2" help:"Turns that each contender takes."`
	Cases    []string    `default:"sums,messages" enum:"sums,messages" help:"What to time."`
	Plugin   string      `placeholder:"PATH" help:"libnccl-net-braid.so (default: where 'make lib' puts it, from this program)."`
	Peers    string      `env:"BRAID_PEERS" default:".peers" placeholder:"DIR" help:"Where install-peers.sh put Gloo; otherwise .peers."`
}

// Run plays the scene.
func (n NCCL) Run(ctx context.Context, out io.Writer) error {
	_, flags := n.Piece.Floats("--piece")
	if flags == nil && n.Size%n.Piece != 0 {
		flags = fmt.Errorf("--size: %v is not a whole number of pieces of %v", n.Size, n.Piece)
	}
	plugin, missing := findPlugin(n.Plugin)
	flags = cmp.Or(flags, option.Between("--ranks", n.Ranks, 2, 64), option.Between("--in-flight", n.InFlight, 1, 32),
		option.Between("--rounds", n.Rounds, 1, 1000), missing)
	return n.run(out, true, flags, func(s *stage) error {
		return s.on(ctx, testnet.Star(n.Ranks, n.Rate), func() error {
			program, err := ncclhost.Compile(ctx, s.cluster.Dir)
			if err != nil {
				return err
			}
			return pluginStage{n, s, ncclhost.Host{Program: program, Plugin: plugin, Version: 12}}.play(ctx)
		})
	})
}

func findPlugin(path string) (string, error) {
	if path == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		path = filepath.Join(filepath.Dir(self), "c/lib/libnccl-net-braid.so")
	}
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("no plugin: %w; `make lib` builds it, or name it with --plugin", err)
	}
	return filepath.Abs(path)
}

type pluginStage struct {
	NCCL
	stage *stage
	host  ncclhost.Host
}

func (p pluginStage) play(ctx context.Context) error {
	p.stage.Say("the plugin is called in pieces of %v, with %d in flight", p.Piece, p.InFlight)
	for _, name := range p.Cases {
		play := p.sums
		if name == "messages" {
			play = p.messages
		}
		if err := play(ctx); err != nil {
			return err
		}
	}
	return nil
}

// A timer takes one turn, and returns the times after the warm-up.
type timer func(context.Context) ([]time.Duration, error)

// alternate gives the plugin and its peer, if there is one, a turn in each round.
func (p pluginStage) alternate(ctx context.Context, name string, plugin timer, peerName string, peer timer) error {
	var timings [2]compare.Timing
	for range p.Rounds {
		for i, take := range []timer{plugin, peer} {
			if take == nil {
				continue
			}
			turn, cancel := context.WithTimeoutCause(ctx, p.Patience, fmt.Errorf("it took longer than --patience, %v", p.Patience))
			times, err := take(turn)
			cancel()
			if err != nil {
				return fmt.Errorf("%s: %w", []string{name, peerName}[i], err)
			}
			timings[i].Times = append(timings[i].Times, times...)
		}
	}
	goodput := p.stage.row(name, timings[0])
	if peer != nil {
		p.stage.ratio(name+" / "+peerName, goodput, p.stage.row(peerName, timings[1]))
	}
	return nil
}

func (p pluginStage) sums(ctx context.Context) error {
	s := p.stage
	gloo, err := compare.FindGloo(ctx, s.cluster, p.Peers)
	ring := func(ctx context.Context) ([]time.Duration, error) {
		t, err := compare.Method{Count: s.count, Warmup: p.Warmup, Iters: p.Iters}.Gloo(ctx, s.cluster, gloo)
		return t.Times, err
	}
	if err != nil {
		s.Say("  Gloo MISSING: %v", err)
		ring = nil
	}
	return p.alternate(ctx, "CollNet", func(ctx context.Context) (times []time.Duration, err error) {
		err = s.withAccess(ctx, switched, func(access cluster.Access) error {
			times, err = p.timeHost(ctx, "time-sums", access)
			return err
		})
		return times, err
	}, "Gloo", ring)
}

func (p pluginStage) messages(ctx context.Context) error {
	p.stage.cluster.Ranks = 2
	defer func() { p.stage.cluster.Ranks = p.Ranks }()
	return p.alternate(ctx, "one connection", func(ctx context.Context) ([]time.Duration, error) {
		return p.timeHost(ctx, "time-messages", cluster.Access{})
	}, "one TCP flow", p.timeTCP)
}

// timeHost returns each round's time on its slowest rank.
func (p pluginStage) timeHost(ctx context.Context, scene string, access cluster.Access) ([]time.Duration, error) {
	times := make([]time.Duration, p.Warmup+p.Iters)
	reports := make([]bytes.Buffer, p.stage.cluster.Ranks)
	args := strings.Fields(fmt.Sprintln(scene, int64(p.Size), int64(p.Piece), p.InFlight, len(times)))
	job, err := p.host.Start(p.stage.cluster, access, args, func(rank int, cmd *exec.Cmd) { cmd.Stdout = &reports[rank] })
	if err != nil {
		return nil, err
	}
	defer cluster.KillAll(job.Ranks)
	if err := child.WaitAll(ctx, job.Ranks); err != nil {
		return nil, err
	}
	for rank := range reports {
		lines := strings.Fields(reports[rank].String())
		if len(lines) != len(times) {
			return nil, fmt.Errorf("rank %d reported %d rounds instead of %d", rank, len(lines), len(times))
		}
		for round, line := range lines {
			nanoseconds, err := strconv.ParseInt(line, 10, 64)
			if err != nil {
				return nil, fmt.Errorf("the report of rank %d: %w", rank, err)
			}
			times[round] = max(times[round], time.Duration(nanoseconds))
		}
	}
	return times[p.Warmup:], nil
}

// timeTCP times each transfer from its first write to its last read, on one connection.
func (p pluginStage) timeTCP(ctx context.Context) (times []time.Duration, err error) {
	hosts := p.stage.net.Hosts
	f, err := connectFlow(hosts[0], hosts[1], kernelDefault)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.stop()) }()
	defer context.AfterFunc(ctx, func() { _ = f.receiver.SetDeadline(time.Now()) })()
	src, dst := make([]byte, p.Size), make([]byte, p.Size)
	for range p.Warmup + p.Iters {
		began, written := time.Now(), make(chan error, 1)
		go func() {
			_, err := f.sender.Write(src)
			written <- err
		}()
		if _, err := io.ReadFull(f.receiver, dst); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		times = append(times, time.Since(began))
		if err := <-written; err != nil {
			return nil, err
		}
	}
	return times[p.Warmup:], nil
}
