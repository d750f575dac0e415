// Package preflight tries the paths that a job will use, before it starts.
//
// It runs as the job's ranks, with their settings, and measures with the library itself: in each round the ranks
// pair off, and each pair joins as a group of two. So it meets the firewalls, interfaces and keys that the job would,
// and a pair that fails leaves the others going.
package preflight

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/faulttol"
)

const maxPaths = 1 << 20

// Options say how long to measure.
type Options struct {
	Rounds   int           // the most partners for each rank; 0 for all
	Trial    time.Duration // transfers grow until one takes this long
	Patience time.Duration // for a partner to answer
}

// A Report is what was measured, and what follows from it.
type Report struct {
	Verdicts []faulttol.Verdict `json:"verdicts"`
	Nodes    []Node             `json:"nodes"`                     // by rank
	Rate     float64            `json:"allreduce_bits_per_second"` // of all ranks together, through their switches
	Datagram int                `json:"datagram"`                  // likewise
	Gain     *Gain              `json:"gain,omitempty"`            // nil with no switch, or where ranks cannot do without
}

// A Node is one rank.
type Node struct {
	Name     string `json:"name"`
	Host     string `json:"host"`   // equal where ranks share a loopback interface
	Buffer   int    `json:"buffer"` // bytes of datagrams that a socket holds
	Given    int    `json:"switches_given"`
	Switches int    `json:"switches_used"`
	Paths    []Path `json:"paths"`
}

// Measure is called by all ranks of g, each with what it knows of itself. Rank 0 gets the Report, without verdicts.
func Measure(ctx context.Context, g *allreduce.Group, self Node, o Options) (*Report, error) {
	rounds := g.Size() - 1 + g.Size()%2
	if o.Rounds > 0 {
		rounds = min(rounds, o.Rounds)
	}
	if rounds*g.Size() > maxPaths {
		return nil, fmt.Errorf("%d ranks have more than %d paths: give --rounds %d or fewer", g.Size(), maxPaths, maxPaths/g.Size())
	}
	for round := range rounds {
		path, err := tryPartner(ctx, g, partner(g.Rank(), round, g.Size()), o)
		if err != nil {
			return nil, err
		}
		if path != nil {
			self.Paths = append(self.Paths, *path)
		}
	}
	slices.SortFunc(self.Paths, func(a, b Path) int { return a.To - b.To })
	rate, length, err := timeSums(ctx, g, o.Trial)
	if err != nil {
		return nil, err
	}
	gain, err := measureGain(ctx, g, min(2*length, lastTrial), o)
	if err != nil {
		return nil, err
	}
	stats := g.Stats()
	self.Switches = stats.Switches
	nodes, err := gather(ctx, g, self)
	return &Report{Nodes: nodes, Rate: rate, Datagram: stats.Datagram, Gain: gain}, err
}

// gather gives rank 0 all nodes. Broadcasts can go through switches, where a Gather would need every direct path.
func gather(ctx context.Context, g *allreduce.Group, self Node) ([]Node, error) {
	own, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	var nodes []Node
	for rank := range g.Size() {
		text, err := allreduce.BroadcastBytes(ctx, g, own, rank)
		if err == nil && g.Rank() == 0 {
			nodes = append(nodes, Node{})
			err = json.Unmarshal(text, &nodes[rank])
		}
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}
