package preflight

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/median"
)

const (
	// Sums take turns on the two groups. The first ones let each find its best way.
	warmTurns, timedTurns = 6, 5
	// noise is the share by which the rates of like groups differ.
	noise = 0.1
	// Below minSaving the switch has next to no part in the sums, and is not the cause of any difference.
	minSaving = 0.05
)

// A Gain is the rate of the same sums with the job's switches and without.
type Gain struct {
	Bytes   int     `json:"bytes"` // of each sum
	With    float64 `json:"with_bits_per_second"`
	Without float64 `json:"without_bits_per_second"`
	Saving  float64 `json:"saving"` // of a ring's bytes, by all ranks with their switches
	Gains   bool    `json:"gains"`
	Verdict string  `json:"verdict"` // in words
}

// measureGain is called by all ranks of g. It returns nil if none has a switch, or they cannot do without.
func measureGain(ctx context.Context, g *allreduce.Group, length int, o Options) (*Gain, error) {
	switches := []int{g.Stats().Switches}
	if err := allreduce.Max(ctx, g, switches); err != nil || switches[0] == 0 {
		return nil, err
	}
	plain, err := joinPlain(ctx, g, o)
	if plain == nil {
		return nil, err
	}
	defer func() { _ = plain.Close() }() // all that was to be measured has been

	var times [2][]time.Duration
	var before allreduce.Worth
	values := make([]float32, length/4)
	for turn := range warmTurns + timedTurns {
		if turn == warmTurns {
			times, before = [2][]time.Duration{}, g.Stats().Worth
		}
		for i, group := range []*allreduce.Group{g, plain} {
			took, err := timeSum(ctx, group, values)
			if err != nil {
				return nil, err
			}
			times[i] = append(times[i], took)
		}
	}
	after := g.Stats().Worth
	bytes := []uint64{after.Moved - before.Moved, after.Ring - before.Ring}
	err = allreduce.Sum(ctx, g, bytes)
	rate := func(times []time.Duration) float64 { return 8 * float64(length) / max(median.High(times), 1).Seconds() }
	return &Gain{Bytes: length, With: rate(times[0]), Without: rate(times[1]), Saving: allreduce.Worth{Moved: bytes[0], Ring: bytes[1]}.Saving()}, err
}

// joinPlain makes a group of the same ranks that uses no switch. All get nil if any cannot join it, and an error only if g fails.
func joinPlain(ctx context.Context, g *allreduce.Group, o Options) (*allreduce.Group, error) {
	post := tickets{group: g}
	cfg := allreduce.Config{Rank: g.Rank(), WorldSize: g.Size(), Transport: "direct,tcp", Timeout: 2*o.Patience + 32*o.Trial, Log: "error"}
	plain, _ := allreduce.JoinWith(ctx, cfg, func(_ context.Context, ticket []byte) ([]byte, error) {
		if err := post.exchange(ctx, ticket); err != nil {
			return nil, err
		}
		return post.of(0), nil
	})
	joined := []uint8{0}
	if plain != nil {
		joined[0] = 1
	}
	err := post.exchange(ctx, nil) // in case JoinWith failed before it came to that
	if err == nil {
		err = allreduce.Min(ctx, g, joined)
	}
	if plain != nil && (err != nil || joined[0] == 0) {
		_ = plain.Close()
		plain = nil
	}
	return plain, err
}

// judge says whether the layout gains and, if not, the likeliest reason.
func (g *Gain) judge(nodes []Node) {
	oneHost := !slices.ContainsFunc(nodes, func(n Node) bool { return n.Host != nodes[0].Host })
	ratio := g.With / g.Without
	g.Gains = ratio >= 1+noise && g.Saving >= minSaving && !oneHost
	switch {
	case g.Gains:
		g.Verdict = fmt.Sprintf("this layout gains: sums are %.2f times as fast with the switch", ratio)
	case oneHost:
		g.Verdict = "this layout does not gain: all ranks are on one host, where a job uses shared memory"
	case len(nodes) == 2:
		g.Verdict = "this layout does not gain: two ranks move as much with a switch as without"
	case g.Saving < minSaving:
		g.Verdict = "this layout does not gain: the data goes round the switch, or is not merged there"
	default:
		g.Verdict = "this layout does not gain: the switch saves bytes, but the ranks' links are not the limit"
	}
}
