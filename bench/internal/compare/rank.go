package compare

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/wire"
)

// Rank is Braid's side of a turn.
type Rank struct {
	Dir        string   `arg:""`
	Stride     int      `arg:""` // unused: this rank makes the pattern itself
	Collective string   `arg:""`
	Shapes     []string `arg:""`

	BFloat16     bool `name:"bfloat16"` // two for each float32
	Reproducible bool
	Compress     allreduce.Code `default:"none"`
	Encrypt      bool
	Piece        int // if positive, each tensor is cut into pieces of so many elements
	Mode         workload.Mode

	SwitchPIDs    []int    `name:"switch-pid"`
	SwitchMetrics []string // URLs
}

// Run joins the job that the environment describes, and writes this rank's report.
func (r Rank) Run(ctx context.Context) (err error) {
	collective, ok := workload.Named(r.Collective)
	if !ok {
		return fmt.Errorf("%q is not a collective", r.Collective)
	}
	call := workload.Call{Type: wire.Float32, Op: wire.Sum, Mode: r.Mode, Code: r.Compress}
	if r.BFloat16 {
		call.Type = wire.BFloat16
	}
	g, err := allreduce.Join(ctx, allreduce.Config{Reproducible: r.Reproducible, Encrypt: r.Encrypt, Compress: r.Compress})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	p := player{Rank: r, group: g, element: call.Type.Size(), work: collective.New(g, call, new(workload.Memory))}
	if g.Rank() == 0 {
		p.meter = meter{pids: r.SwitchPIDs, urls: r.SwitchMetrics}
	}
	return p.play(ctx)
}

// A player is a Rank that has joined.
type player struct {
	Rank
	group   *allreduce.Group
	element int // bytes
	work    workload.Workload
	meter   meter // of no switches, except on rank 0
	round   int
	report  []byte
}

func (p *player) play(ctx context.Context) error {
	for _, text := range p.Shapes {
		if err := p.playShape(ctx, text); err != nil {
			return err
		}
	}
	return errors.Join(p.meter.write(p.Dir), os.WriteFile(reportFile(p.Dir, p.group.Rank()), p.report, 0o600))
}

func (p *player) playShape(ctx context.Context, text string) error {
	shape := workload.Shape{InPlace: true}
	var rounds int
	if _, err := fmt.Sscanf(text, "%d:%d:%d", &shape.Count, &shape.Batch, &rounds); err != nil {
		return fmt.Errorf("%q is not COUNT:BATCH:ROUNDS", text)
	}
	counted := hasIntake(shape) && len(p.SwitchMetrics) > 0
	shape.Count = shape.Count * 4 / p.element
	if p.Piece > 0 {
		shape.Count, shape.Batch = p.Piece, shape.Batch*shape.Count/p.Piece
	}
	if !counted {
		return p.playRounds(ctx, shape, rounds)
	}
	if err := p.countIntake(ctx); err != nil {
		return err
	}
	if err := p.playRounds(ctx, shape, rounds); err != nil {
		return err
	}
	return p.countIntake(ctx)
}

func (p *player) playRounds(ctx context.Context, shape workload.Shape, rounds int) (err error) {
	for i := 0; i < rounds && err == nil; i++ {
		err = p.playRound(ctx, shape)
	}
	return err
}

// countIntake holds all ranks between two sizes, while rank 0 asks the switches.
func (p *player) countIntake(ctx context.Context) error {
	if err := p.meter.countIntake(ctx); err != nil {
		return err
	}
	return p.group.Barrier(ctx)
}

func (p *player) playRound(ctx context.Context, shape workload.Shape) error {
	before := p.group.Stats()
	sample, err := workload.Time(ctx, p.meter.around(p.group.Barrier), p.work, shape, p.round)
	after := p.group.Stats()
	p.round++
	p.report = fmt.Append(p.report, record{
		elapsed: sample.Elapsed, cpu: sample.CPU, wrong: sample.Wrong, accuracy: sample.Accuracy,
		contributions: after.Contributions - before.Contributions, partials: after.Partials - before.Partials,
	})
	return err
}
