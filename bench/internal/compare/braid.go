package compare

import (
	"context"
	"os/exec"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
)

// RankCommand is the command of this program that must run a Rank.
const RankCommand = "compare-rank"

// encryptFlag is the same for a Rank and for switchd, which must agree.
const encryptFlag = "--encrypt"

func braidRunner(access cluster.Access) runner {
	return func(ctx context.Context, c *cluster.Cluster, t turn) error {
		access := access // each turn's own: twins share a runner
		if t.topology != "" {
			access.Named, access.Env = true, []string{"BRAID_TOPOLOGY=" + t.topology}
		}
		if t.variant.socketBuffer != "" {
			access.Env = append(access.Env, "BRAID_SOCKET_BUFFER="+t.variant.socketBuffer)
		}
		ranks, err := c.StartJob(access, slices.Concat([]string{RankCommand}, t.variant.flags, t.args()), func(rank int, cmd *exec.Cmd) {
			if t.variant.python != nil {
				t.variant.python.inPython(c, t, rank, cmd)
			}
		})
		defer cluster.KillAll(ranks)
		if err != nil {
			return err
		}
		return child.WaitAll(ctx, ranks)
	}
}

// A tally is the counters of each leaf and spine by name, added up over turns.
type tally map[string]cluster.Counters

// conditions are those under which a contender's data goes through the switches.
type conditions struct {
	transport string  // BRAID_TRANSPORT, if not the environment's
	loss      float64 // percent
}

// A switchd is the program, and the flags that the user has added to it.
type switchd struct{ path, flags string }

// through runs the switches only for the length of a turn, so that they are absent from the others'.
func (s switchd) through(via conditions) runner {
	run := func(ctx context.Context, c *cluster.Cluster, t turn) error {
		flags := append(strings.Fields(s.flags), metricsFlag)
		if slices.Contains(t.variant.flags, encryptFlag) {
			flags = append(flags, encryptFlag)
		}
		if t.variant.socketBuffer != "" {
			flags = append(flags, "--socket-buffer="+t.variant.socketBuffer)
		}
		return c.WithFabric(ctx, s.path, flags, func(f *cluster.Fabric) error {
			access := f.Access()
			access.Transport = via.transport
			t.variant.flags = slices.Concat(t.variant.flags, meterFlags(f))
			if err := braidRunner(access)(ctx, c, t); err != nil {
				return err
			}
			return t.switches.stopAndAdd(f)
		})
	}
	if via.loss > 0 {
		return underLoss(via.loss, run)
	}
	return run
}

func (t tally) stopAndAdd(f *cluster.Fabric) error {
	for _, node := range f.Nodes() {
		counted, err := f.Stop(node)
		if err != nil {
			return err
		}
		sum := t[node.Name]
		t[node.Name] = cluster.Counters{Partials: sum.Partials + counted.Partials, Merged: sum.Merged + counted.Merged}
	}
	return nil
}
