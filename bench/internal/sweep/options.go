// Package sweep measures one collective over a range of sizes, with the flags and columns of nccl-tests.
package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

// Options are the flags of a sweep.
type Options struct {
	MinBytes     option.Size    `short:"b" name:"minbytes" default:"8" help:"First size; K, M and G are powers of 1024."`
	MaxBytes     option.Size    `short:"e" name:"maxbytes" default:"64M" help:"Last size."`
	StepFactor   *int64         `short:"f" name:"stepfactor" xor:"step" placeholder:"2" help:"Multiply the size by this."`
	StepBytes    *option.Size   `short:"i" name:"stepbytes" xor:"step" placeholder:"SIZE" help:"Add this to the size instead."`
	Iters        int            `short:"n" name:"iters" default:"20" help:"Timed iterations."`
	Warmup       int            `short:"w" name:"warmup_iters" default:"5" help:"Iterations before those."`
	Batch        int            `short:"m" name:"agg_iters" default:"1" help:"Operations, back to back, in an iteration."`
	Check        int            `short:"c" name:"check" default:"1" help:"Untimed iterations afterwards. Every iteration is checked, whatever this is."`
	Type         string         `short:"d" name:"datatype" default:"float" help:"int8 to int64, uint8 to uint64, half, bfloat16, float, double or all."`
	Op           string         `short:"o" name:"op" default:"sum" help:"sum, prod, max, min, avg or all."`
	Root         string         `short:"r" name:"root" default:"0" help:"Root, where the collective has one: a rank, or all."`
	JSON         string         `short:"J" name:"output_file" placeholder:"FILE" help:"Also write the results to this file, as JSON."`
	Collective   string         `default:"allreduce" help:"allreduce, broadcast, allgather, reduce-scatter, reduce, gather, scatter, alltoall, sendrecv or broadcast-bytes."`
	Mode         workload.Mode  `default:"blocking" enum:"blocking,async,fused" help:"How the -m operations of an iteration are issued: blocking, async or fused."`
	Percentiles  bool           `help:"Add p90 and p99 of the times to the table; they need -n 10 and -n 100."`
	Reproducible bool           `help:"Make float sums independent of order, as BRAID_REPRODUCIBLE does."`
	Compress     allreduce.Code `env:"BRAID_COMPRESS" placeholder:"CODE" help:"Send float sums of 64 KiB and more as bf16, int8 or int4, and show their error."`
}

// A plan is options that have been understood.
type plan struct {
	Options
	collective workload.Collective
	calls      []workload.Call
	sizes      []int64
}

const (
	maxSizes = 100_000
	maxIters = 1_000_000
	maxRanks = 1 << 16
)

func (o Options) plan(ranks int) (p plan, err error) {
	o.Compress = allreduce.Code(strings.ToLower(strings.TrimSpace(string(o.Compress))))
	p.Options = o
	err = cmp.Or(option.Between("-n", o.Iters, 1, maxIters), option.Between("-w", o.Warmup, 0, maxIters),
		option.Between("-m", o.Batch, 1, maxIters), option.Between("-c", o.Check, 0, maxIters))
	if err != nil {
		return p, err
	}
	if p.collective, err = parseCollective(o.Collective); err != nil {
		return p, err
	}
	switch {
	case o.Mode == workload.Fused && p.collective.Name != workload.AllReduce:
		return p, fmt.Errorf("--mode fused is for allreduce, not %s", o.Collective)
	case ranks == 1 && o.Collective == "sendrecv":
		return p, errors.New("--collective sendrecv needs two ranks or more")
	}
	if p.calls, err = o.listCalls(p.collective, ranks); err != nil {
		return p, err
	}
	if err := p.checkCode(); err != nil {
		return p, err
	}
	p.sizes, err = o.listSizes()
	return p, err
}

func (o Options) code() allreduce.Code { return cmp.Or(o.Compress, allreduce.CodeNone) }

func (p plan) checkCode() error {
	for _, call := range p.calls {
		switch {
		case !call.Coded():
		case !slices.Contains([]allreduce.Code{allreduce.CodeBF16, allreduce.CodeInt8, allreduce.CodeInt4}, call.Code):
			return fmt.Errorf("--compress: %q is not one of none, bf16, int8 and int4", p.Compress)
		case call.Type != wire.Float32 || call.Op != wire.Sum && call.Op != wire.Avg || p.Reproducible:
			return errors.New("--compress, or BRAID_COMPRESS, is for reductions of -d float by -o sum or avg, without --reproducible")
		}
	}
	return nil
}

// fits reports whether this machine can hold the two buffers of that many ranks.
func (p plan) fits(localRanks int) error {
	return workload.CheckFits(p.sizes[len(p.sizes)-1], int64(p.Batch), 2, int64(localRanks))
}

func (o Options) listCalls(collective workload.Collective, ranks int) (calls []workload.Call, err error) {
	types, typeErr := parseTypes(o.Type)
	ops, opErr := parseOps(o.Op)
	roots, rootErr := parseRoots(o.Root, ranks)
	if err := cmp.Or(typeErr, opErr, rootErr); err != nil {
		return nil, err
	}
	if !collective.Reduces {
		ops = []wire.Op{0}
	}
	if !collective.Rooted {
		roots = []int{-1}
	}
	for _, t := range types {
		for _, op := range ops {
			if op != 0 && (!op.ValidFor(t) || o.Reproducible && !kernel.CanReproduce(t, op)) {
				continue
			}
			for _, root := range roots {
				calls = append(calls, workload.Call{Type: t, Op: op, Root: root, Mode: o.Mode, Code: o.Compress})
			}
		}
	}
	if calls == nil && o.Op == opName(wire.Prod) {
		return nil, fmt.Errorf("-o prod on %s cannot be --reproducible", o.Type)
	}
	if calls == nil {
		return nil, fmt.Errorf("-o %s is defined for floats only, and -d is %s", o.Op, o.Type)
	}
	return calls, nil
}

func (o Options) listSizes() ([]int64, error) {
	factor, step, last := int64(2), int64(0), int64(o.MaxBytes)
	switch {
	case o.MinBytes > o.MaxBytes:
		return nil, fmt.Errorf("the first size (-b %v) is above the last (-e %v)", o.MinBytes, o.MaxBytes)
	case o.StepBytes != nil:
		factor, step = 1, int64(*o.StepBytes)
		if step < 1 {
			return nil, errors.New("-i must be at least 1 byte")
		}
	case o.StepFactor != nil:
		if factor = *o.StepFactor; factor < 2 {
			return nil, fmt.Errorf("-f must be at least 2, not %d; for a single size, give it to both -b and -e", factor)
		}
	}
	sizes := []int64{int64(o.MinBytes)}
	for size := sizes[0]; size < last && step <= last && size <= (last-step)/factor; {
		if len(sizes) == maxSizes {
			return nil, fmt.Errorf("-b, -e and -i make more than %d sizes; take a larger step", maxSizes)
		}
		size = max(size*factor+step, 1)
		sizes = append(sizes, size)
	}
	return sizes, nil
}
