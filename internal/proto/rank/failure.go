package rank

import (
	"errors"
	"fmt"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/wire"
)

// Errors other than a Failure and member.ErrNoMajority.
var (
	ErrClosed   = errors.New("the group is closed, or has been replaced by Shrink or Grow")
	ErrBusy     = errors.New("operations are still in flight: wait for them first")
	ErrExcluded = errors.New("the other ranks have gone on without this one")
)

// Failure is the error of a broken group.
type Failure struct {
	wire.Fault
	Cards    []wire.Card        // by rank
	Verdicts []faulttol.Verdict // on a hang, if the judges had reached any
}

func (f *Failure) Error() string { return fmt.Sprintf("broken group: %+v", f.Fault) }
