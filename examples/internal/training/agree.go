package training

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
)

// gather returns the row of every rank. Each fills its own part of a table of zeros, and they add those up.
func gather(ctx context.Context, g *allreduce.Group, row ...uint64) ([][]uint64, error) {
	table := make([]uint64, g.Size()*len(row))
	copy(table[g.Rank()*len(row):], row)
	if err := allreduce.Sum(ctx, g, table); err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(table, len(row))), nil
}

// A member is what one rank tells the others before they train together.
type member struct {
	rank, steps              int
	textBytes, text, options uint64 // the last two are digests
}

func (t *Trainer) census(ctx context.Context, g *allreduce.Group) ([]member, error) {
	rows, err := gather(ctx, g, uint64(t.state.steps), uint64(len(t.text)), digest(t.text), digest([]byte(t.options.common())))
	if err != nil {
		return nil, err
	}
	members := make([]member, len(rows))
	for rank, row := range rows {
		members[rank] = member{rank: rank, steps: int(row[0]), textBytes: row[1], text: row[2], options: row[3]}
	}
	return members, nil
}

// Agree is collective, and comes before the first step in every group. It checks that the ranks have
// one text and one set of options, and gives all of them the state of whoever is furthest on: the
// last allreduce of a broken group may have succeeded on some ranks only, and a newcomer is at step 0.
//
// A newcomer that does not fit is the only one to be told so. The others see it leave, and can shrink.
// If Agree fails, the trainer is as it was before.
func (t *Trainer) Agree(ctx context.Context, g *allreduce.Group) error {
	members, err := t.census(ctx, g)
	if err != nil {
		return err
	}
	ahead := slices.MaxFunc(members, func(a, b member) int { return a.steps - b.steps }) // the lowest such rank
	for _, m := range members {
		if newcomer := m.steps == 0 && ahead.steps > 0; newcomer && m.rank != g.Rank() {
			continue
		}
		if err := t.compare(ahead, m); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(members, func(m member) bool { return m.steps < ahead.steps }) {
		return nil
	}
	// A failed broadcast leaves its buffer undefined, and this rank's state may be the last good one.
	values := slices.Clone(t.state.values)
	if err := allreduce.Broadcast(ctx, g, values, ahead.rank); err != nil {
		return err
	}
	t.state = state{steps: ahead.steps, values: values}
	return nil
}

func (t *Trainer) compare(a, b member) error {
	switch {
	case a.text != b.text:
		return fmt.Errorf("ranks %d and %d read different texts, of %d and %d bytes; this rank read %s",
			a.rank, b.rank, a.textBytes, b.textBytes, t.options.Text)
	case a.options != b.options:
		return fmt.Errorf("ranks %d and %d were given different options; this rank has %s", a.rank, b.rank, t.options.common())
	}
	return nil
}

// Withdraw tries for a moment to tell the other ranks why this one cannot start, since they would wait
// minutes for it to join. A replacement says nothing: the job is running, and better off not knowing.
func Withdraw(ctx context.Context, reason error) {
	switch strings.ToLower(strings.TrimSpace(os.Getenv("BRAID_REPLACEMENT"))) {
	case "", "0", "false", "no", "off":
	default:
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if g, err := allreduce.Join(ctx, allreduce.Config{}); err == nil {
		g.Abort(reason)
		_ = g.Close() // the reason is the error to report
	}
}
