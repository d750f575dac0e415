package training

import (
	"flag"
	"fmt"
	"slices"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/examples/internal/model"
)

// Options describe a run. All but Text and Save must be the same on every rank.
type Options struct {
	Text, Save   string
	Shape        model.Shape
	Steps, Batch int
	Rate         float64
	Seed         uint64
	Compress     allreduce.Code // of the gradients; empty for the group's
}

// ParseFlags reads the command line, along with any flags that the program has defined itself.
func ParseFlags() (Options, error) {
	var o Options
	flag.StringVar(&o.Text, "text", "", "the text `file` to learn from (default: one that ships with Go)")
	flag.StringVar(&o.Save, "save", "", "have rank 0 write the final weights to this `file`, as little-endian float32")
	flag.IntVar(&o.Steps, "steps", 800, "steps to train for")
	flag.IntVar(&o.Batch, "batch", 256, "examples in a step, over all ranks together")
	flag.IntVar(&o.Shape.Window, "window", 8, "bytes that the model sees before the one that it predicts")
	flag.IntVar(&o.Shape.Embed, "embed", 16, "size of a byte's embedding")
	flag.IntVar(&o.Shape.Hidden, "hidden", 128, "units in the hidden layer")
	flag.Float64Var(&o.Rate, "rate", 0.01, "learning rate of the first step; it falls linearly to zero")
	flag.Uint64Var(&o.Seed, "seed", 1, "seed of the first weights and of the batches")
	flag.StringVar((*string)(&o.Compress), "compress", "", "the `code` of all gradients: none, bf16, int8 or int4 (default: as BRAID_COMPRESS has it)")
	flag.Parse()
	if flag.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q: name a text with -text, or see -help", flag.Arg(0))
	}
	return o, o.check()
}

func (o Options) check() error {
	for _, f := range []struct {
		name        string
		value, most int
	}{
		{"steps", o.Steps, 1 << 30},
		{"batch", o.Batch, 1 << 20},
		{"window", o.Shape.Window, 64},
		{"embed", o.Shape.Embed, 256},
		{"hidden", o.Shape.Hidden, 4096},
	} {
		if f.value < 1 || f.value > f.most {
			return fmt.Errorf("-%s is %d, but must be from 1 to %d", f.name, f.value, f.most)
		}
	}
	if !slices.Contains([]allreduce.Code{"", allreduce.CodeNone, allreduce.CodeBF16, allreduce.CodeInt8, allreduce.CodeInt4}, o.Compress) {
		return fmt.Errorf("-compress is %q, but must be none, bf16, int8 or int4", o.Compress)
	}
	if o.Rate > 0 && o.Rate <= 1 {
		return nil
	}
	return fmt.Errorf("-rate is %g, but must be above 0 and at most 1", o.Rate)
}

// common spells out the options that ranks must have in common.
func (o Options) common() string {
	return fmt.Sprintf("-steps %d -batch %d -window %d -embed %d -hidden %d -rate %g -seed %d -compress %q",
		o.Steps, o.Batch, o.Shape.Window, o.Shape.Embed, o.Shape.Hidden, o.Rate, o.Seed, o.Compress)
}
