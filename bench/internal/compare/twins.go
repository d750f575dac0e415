package compare

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/braid-collectives/braid/bench/internal/cluster"
)

// These follow the name of the contender that a twin is a copy of.
const (
	interleaved = ", interleaved"
	lossy       = ", lossy"
	stock       = ", stock"
)

// stockBuffer is the net.core.rmem_max and wmem_max of an untuned kernel. Those belong to the whole machine,
// but a process that asks for this much gets just what they would leave it.
const stockBuffer = "212992"

// withTwins follows each contender with copies of it that run under one other condition each.
func (o Options) withTwins(contenders []*contender) (all []*contender) {
	for _, c := range contenders {
		twin := func(suffix, about string) *contender {
			t := *c
			t.name, t.about = c.name+suffix, "the same, "+about
			t.series = make([]series, len(o.Sizes))
			t.switches = maps.Clone(c.switches)
			all = append(all, &t)
			return &t
		}
		all = append(all, c)
		if o.Interleaved {
			twin(interleaved, "with neighbouring ranks far apart").interleaved = true
		}
		if o.Loss > 0 && o.layout().isLong() {
			twin(lossy, fmt.Sprintf("losing %v%% of UDP and TCP at every node", o.Loss)).run = underLoss(o.Loss, c.run)
		}
		if o.StockBuffers && !c.isPeer() {
			twin(stock, "with socket buffers of "+stockBuffer+" bytes").variant.socketBuffer = stockBuffer
		}
	}
	return all
}

func underLoss(percent float64, run runner) runner {
	return func(ctx context.Context, c *cluster.Cluster, t turn) (err error) {
		defer func() { err = errors.Join(err, c.Network.SetLoss(0)) }()
		if err := c.Network.SetLoss(percent); err != nil {
			return err
		}
		return run(ctx, c, t)
	}
}

// twinRatios set each lossy or stock twin against its original.
func twinRatios(contenders []*contender) (all []ratio) {
	for _, c := range contenders {
		all = append(all, ratio{c.name + lossy, []string{c.name}, c.name}, ratio{c.name + stock, []string{c.name}, c.name})
	}
	return all
}
