package compare

import (
	"fmt"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/workload"
)

func (o Options) listSizes() (sizes []option.Size, err error) {
	if err := option.Between("--factor", o.Factor, 2, 1<<30); err != nil {
		return nil, err
	}
	for _, r := range o.Ranges {
		sizes = append(sizes, r.Sizes(option.Size(o.Factor), 4)...)
	}
	return sizes, nil
}

func (o Options) checkDivisible(size option.Size) error {
	if c, _ := workload.Named(o.Collective); c.Parted && size%option.Size(4*o.Ranks) != 0 {
		return fmt.Errorf("--sizes: %v is not a whole number of float32 for each of %d ranks", size, o.Ranks)
	}
	if !o.lineup().inPieces() {
		return nil
	}
	_, err := o.Piece.Floats("--piece")
	if err == nil && size%o.Piece != 0 {
		err = fmt.Errorf("--sizes: %v is not a whole number of pieces of %v", size, o.Piece)
	}
	return err
}
