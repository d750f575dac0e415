package sim

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	if testing.Short() { // for the race detector, which has only the sweep's workers to watch
		_, violation := Sweep(1, 20)
		require.Nil(t, violation, "%v", violation)
		return
	}
	counts, violation := Sweep(1, 600)
	require.Nil(t, violation, "%v", violation)

	// A run in which nothing went wrong would prove nothing.
	happened := []string{
		"packet lost", "packet duplicated", "packet reordered", "packet corrupted", "packet delayed", "packet replayed",
		"packet resent by a hop", "packet repaired end to end", "packet diverted by a switch", "packet detoured by a switch",
		"block merged by a switch", "block declined by a switch", "switch given up by a rank", "link given up by a switch",
		"error: lost", "error: left", "error: late", "error: mismatch", "error: aborted", "error: no majority", "error: excluded",
		"regrouped", "second fault during Shrink", "replacement admitted", "result checked",
		"packet marked", "QP replaced", "data on a second rail",
		"packet too long for its path", "packet cut up by a rank", "packet cut up by a switch",
		"result made by a switch", "packet shared by a switch", "packet shared by a rank", "block merged by a further shard",
		"result checked of more than a shipped window", "result checked of a job on one host",
		"frame sent on a stream by a rank", "frame sent on a stream by a switch", "stream lost by a rank", "stream lost by a switch",
		"frame sent in segments by a rank", "frame sent in segments by a switch", "segment sent", "result read in place",
		sitesFound, "site without a switch of its own",
		"packet on a long path with jitter", "connection refused", string(reset), string(blackholed), string(corrupted),
		"result checked of a call that asks for bf16", "result checked of a call that asks for int8",
		"result checked of a call that asks for int4", "feedback checked",
	}
	for _, kind := range hostKinds {
		happened = append(happened, "whole host: "+string(kind))
	}
	for _, kind := range slices.Concat(switchKinds, linkKinds, pathKinds, mtuKinds, rankKinds) {
		happened = append(happened, string(kind))
	}
	for kind := wire.AllReduce; kind <= wire.Recv; kind++ {
		happened = append(happened, "checked: "+kind.String())
	}
	for op := wire.Sum; op <= wire.LastOp; op++ {
		happened = append(happened, "checked: "+op.String())
	}
	for _, kind := range []string{"AllGatherV", "GatherV", "ScatterV", "AllToAllV", "any rank", "any tag"} {
		happened = append(happened, "checked: "+kind)
	}
	for _, name := range happened {
		require.Positive(t, counts[name], name)
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(40) {
		if seed == 4 && testing.Short() {
			break
		}
		first, _ := Run(Generate(seed), nil)
		again, _ := Run(Generate(seed), nil)
		require.Equal(t, first, again, "seed %d", seed)
	}
}

func TestLargeJobsWhoseSetsTravelAsRuns(t *testing.T) {
	for _, ranks := range []int{70, 520} {
		if ranks > 100 && testing.Short() {
			continue
		}
		s := calm(ranks)
		s.Operations = 1
		s.OnlyAllReduce = true // the others have a stripe for each rank, and would take minutes
		s.Switches, s.Memory, s.Geometry.Datagram, s.Weather.Reorder = 1, 1<<20, 256, 0.3
		counts, err := Run(s, nil)
		require.NoError(t, err)
		require.Equal(t, ranks*s.Operations, counts["result checked"])
		require.Positive(t, counts["block merged by a switch"])
	}
}

func TestNobodyWaitsForRanksThatMergedElsewhere(t *testing.T) {
	for switches := range 2 {
		s := calm(9)
		s.Switches, s.Memory, s.Operations = switches, 1<<20, 40
		s.Places = []Place{{1, 1}, {2, 2}, {3, 1}, {1, 1}, {2, 2}, {0, 2}, {1, 1}, {3, 1}, {0, 0}}
		counts, err := Run(s, nil)
		require.NoError(t, err)
		require.Positive(t, counts["block merged by a delegate"])
		require.Equal(t, switches > 0, counts["block merged by a switch"] > 0)
		require.Zero(t, counts["block sent on by a timer"]+counts["packet repaired end to end"])
	}
}
