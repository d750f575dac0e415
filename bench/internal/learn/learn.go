// Package learn runs a trainer on a reference network, with each code and several seeds, and compares what it learns.
package learn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/testnet"
)

// gloo is the contender that is not a code.
const gloo = "gloo"

// Command is the flags of a comparison of trainers.
type Command struct {
	Network    string   `default:"star" enum:"star,wan" help:"star or wan."`
	Ranks      int      `default:"4" help:"Ranks in the job, each on a host of its own."`
	Rate       string   `placeholder:"RATE" help:"Of every link (default: 250mbit on a star, 400mbit on a wan)."`
	Contenders []string `default:"none,int8,int4" enum:"none,bf16,int8,int4,gloo" help:"Braid's codes, through switchd; and gloo, for a trainer in PyTorch."`
	Seeds      []int    `default:"1,2,3,4,5" help:"Each contender trains once with each."`
	Plot       string   `placeholder:"FILE" help:"Draw held-out loss against time, for the first seed, as SVG."`
	Switchd    string   `placeholder:"PATH" help:"The switchd program (default: the one beside this one)."`
	Trainer    []string `arg:"" help:"After --, what each rank runs: bin/train, or python and examples/torch/fashion.py."`
}

func (o Command) network() testnet.Config {
	if o.Network == "wan" {
		return testnet.WAN(o.Ranks, cmp.Or(o.Rate, testnet.WANRate), testnet.RoundTrip)
	}
	return testnet.Star(o.Ranks, cmp.Or(o.Rate, testnet.StarRate))
}

// Run prints a line for each run as it ends, and then a table.
func (o Command) Run(ctx context.Context, out io.Writer) (err error) {
	if len(o.Contenders) == 0 || len(o.Seeds) == 0 {
		return errors.New("--contenders and --seeds cannot be empty")
	}
	if err := option.Between("--ranks", o.Ranks, 2, 254); err != nil {
		return err
	}
	if _, err := exec.LookPath(o.Trainer[0]); err != nil {
		return err
	}
	if o.Switchd, err = cluster.FindSwitchd(o.Switchd); err != nil {
		return err
	}
	c, err := cluster.OnNetwork(ctx, o.network())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	runs := make([][]run, len(o.Contenders))
	for _, seed := range o.Seeds {
		for i, contender := range o.Contenders {
			r, err := o.train(ctx, c, contender, seed)
			if err != nil {
				return fmt.Errorf("%s with seed %d: %w", contender, seed, err)
			}
			runs[i] = append(runs[i], r)
			_, _ = fmt.Fprintf(out, "seed %d, %s: %v\n", seed, contender, r) // the table's write would fail too
		}
	}
	if _, err := io.WriteString(out, o.table(runs)); err != nil || o.Plot == "" {
		return err
	}
	return os.WriteFile(o.Plot, o.draw(runs), 0o666)
}

// storePort is that of PyTorch's own meeting, and free in any new namespace.
const storePort = "7403"

// train runs one job. Its ranks are told who they are both as Braid and as PyTorch expect.
func (o Command) train(ctx context.Context, c *cluster.Cluster, contender string, seed int) (r run, err error) {
	choice := "--compress=" + contender
	if contender == gloo {
		choice = "--backend=gloo"
	}
	args := append(append([]string{}, o.Trainer[1:]...), choice, "--seed="+strconv.Itoa(seed))
	err = c.WithFabric(ctx, o.Switchd, nil, func(f *cluster.Fabric) error {
		ranks, err := c.StartJob(f.Access(), nil, func(rank int, cmd *exec.Cmd) {
			trainer := c.Command(rank, o.Trainer[0], args...)
			cmd.Path, cmd.Args = trainer.Path, trainer.Args
			cmd.Env = append(cmd.Env, "RANK="+strconv.Itoa(rank), "WORLD_SIZE="+strconv.Itoa(c.Ranks), "BRAID_COMPRESS=",
				"MASTER_ADDR="+c.Network.Hosts[0].Addr.String(), "MASTER_PORT="+storePort, "GLOO_SOCKET_IFNAME=eth0", "OMP_NUM_THREADS=1")
			if rank == 0 {
				cmd.Stdout = child.Lines(r.read)
			}
		})
		defer cluster.KillAll(ranks)
		if err != nil {
			return err
		}
		return child.WaitAll(ctx, ranks)
	})
	if err == nil && len(r.curve) == 0 {
		err = errors.New(`rank 0 printed no line like "held-out loss 0.41 after 12.3 s"`)
	}
	return r, err
}
