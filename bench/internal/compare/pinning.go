package compare

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/braid-collectives/braid/bench/internal/cores"
	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/results"
)

// Pinning is the flags that give cores to processes.
type Pinning struct {
	RankCores    int  `placeholder:"N" help:"Give each rank of every contender N cores of its own."`
	SwitchdCores int  `placeholder:"N" help:"Give each switchd N cores of its own."`
	ShareCores   bool `help:"Where the machine has too few cores for those, let them overlap."`
}

func (p Pinning) pins() bool { return p.RankCores != 0 || p.SwitchdCores != 0 }

func (p Pinning) divide(ranks, switches int) (cores.Plan, error) {
	err := cmp.Or(option.Between("--rank-cores", p.RankCores, 0, 1024), option.Between("--switchd-cores", p.SwitchdCores, 0, 1024))
	switch {
	case err != nil:
		return cores.Plan{}, err
	case p.ShareCores && !p.pins():
		return cores.Plan{}, errors.New("--share-cores goes with --rank-cores or --switchd-cores")
	case p.SwitchdCores > 0 && switches == 0:
		return cores.Plan{}, errors.New("--switchd-cores has no effect: none of the contenders runs switchd")
	case !p.pins():
		return cores.Plan{}, nil
	}
	machine, err := cores.Machine()
	if err != nil {
		return cores.Plan{}, err
	}
	plan, err := cores.Divide(machine, cores.Demand{Processes: ranks, Each: p.RankCores}, cores.Demand{Processes: switches, Each: p.SwitchdCores}, p.ShareCores)
	if err != nil {
		return plan, fmt.Errorf("--rank-cores %d, --switchd-cores %d: %w", p.RankCores, p.SwitchdCores, err)
	}
	return plan, nil
}

func (p Pinning) export(plan cores.Plan) *results.Cores {
	if !p.pins() {
		return nil
	}
	return &results.Cores{Rank: p.RankCores, Switchd: p.SwitchdCores, Shared: plan.Shared, Description: plan.String()}
}
