package training

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/braid-collectives/braid/client/allreduce"
)

// Describe says in one line what is being trained, and on what.
func (t *Trainer) Describe(g *allreduce.Group) string {
	return fmt.Sprintf("training %d weights on %s (%d bytes); ranks: %d, switches: %d",
		len(t.state.weights()), t.options.Text, len(t.text), g.Size(), g.Stats().Switches)
}

// A Report is the outcome of a run. All ranks get the same one.
type Report struct {
	firstLoss, lastLoss     float32
	computing, reducing     time.Duration // means over the ranks
	contributions, partials uint64        // sums over the ranks
	coded, summed           uint64        // bytes of gradients, likewise
	heldOut                 float64       // the loss; zero if the text is too short to have any
	checksums               []uint64
	sample                  string
}

// Report is collective, and gathers what each rank has to say about the run.
func (t *Trainer) Report(ctx context.Context, g *allreduce.Group) (Report, error) {
	stats := g.Stats()
	rows, err := gather(ctx, g, t.Checksum(), uint64(t.computing), uint64(t.reducing), stats.Contributions, stats.Partials,
		stats.Codes.Coded(), t.summed, math.Float64bits(t.heldOutShare(g.Rank(), g.Size())))
	if err != nil {
		return Report{}, err
	}
	r := Report{firstLoss: t.state.firstLoss(), lastLoss: t.state.lastLoss(), sample: t.sample()}
	for _, row := range rows {
		r.checksums = append(r.checksums, row[0])
		r.computing += time.Duration(row[1]) / time.Duration(len(rows))
		r.reducing += time.Duration(row[2]) / time.Duration(len(rows))
		r.contributions += row[3]
		r.partials += row[4]
		r.coded += row[5]
		r.summed += row[6]
		r.heldOut += math.Float64frombits(row[7])
	}
	return r, nil
}

// sample returns one line of generated text. The model can emit any byte, also ones that a terminal obeys.
func (t *Trainer) sample() string {
	o := t.options
	raw := t.model.Generate(t.state.weights(), t.text[:o.Shape.Window], 200, o.Seed)
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.Join(strings.Fields(string(raw)), " "))
}

// Err returns an error unless all ranks hold identical weights.
func (r Report) Err() error {
	if rank := slices.IndexFunc(r.checksums, func(c uint64) bool { return c != r.checksums[0] }); rank >= 0 {
		return fmt.Errorf("ranks 0 and %d ended with different weights: checksums %016x and %016x", rank, r.checksums[0], r.checksums[rank])
	}
	return nil
}

func (r Report) String() string {
	lines := []string{
		fmt.Sprintf("loss       %.3f at first, %.3f at last (nats a byte)", r.firstLoss, r.lastLoss),
		"held-out   " + r.judging(),
		fmt.Sprintf("time       %v computing, %v in allreduce (a rank's mean, with its waits for the others)",
			r.computing.Round(time.Millisecond), r.reducing.Round(time.Millisecond)),
		"switches   " + r.merging(),
		fmt.Sprintf("code       carried %.1f%% of the gradients' bytes", 100*float64(r.coded)/float64(max(r.summed, 1))),
	}
	for rank, checksum := range r.checksums {
		lines = append(lines, fmt.Sprintf("rank %-5d weights %016x", rank, checksum))
	}
	return strings.Join(append(lines, "sample     "+r.sample), "\n")
}

func (r Report) judging() string {
	if r.heldOut == 0 {
		return "nothing: the text is too short"
	}
	return fmt.Sprintf("loss %.4f after %.1f s, on the end of the text", r.heldOut, (r.computing + r.reducing).Seconds())
}

func (r Report) merging() string {
	if r.contributions <= r.partials {
		return "merged nothing"
	}
	return fmt.Sprintf("merged %d blocks into %d: %.0f%% fewer for the ranks to receive and add",
		r.contributions, r.partials, 100*float64(r.contributions-r.partials)/float64(r.contributions))
}
