package shm

import (
	"errors"
	"fmt"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// Config says which Engine of a group this is.
type Config struct {
	Epoch      wire.Epoch
	Rank, Size int
	Owner      wire.Nonce // rank 0's, which makes the memory
	Kernels    *kernel.Set
	Stay       bool // the thread is never moved to another core
	// Progressed is called now and then during a long Run, while all ranks are moving.
	Progressed func()
	// Lingering is called before a Run sleeps or works on much data, and so may be worth interrupting.
	Lingering func()
}

// A Call is one collective. A buffer that this rank has no use for may be nil.
type Call struct {
	wire.Signature
	Dst, Src []byte
	Parts    *collective.Parts // of an Uneven signature
}

// errInterrupted is what Run returns after Interrupt.
var errInterrupted = errors.New("shm: interrupted")

// MismatchError means that ranks made unlike calls. Nothing of them was added together.
type MismatchError struct{ Calls []wire.Call }

func (e *MismatchError) Error() string { return fmt.Sprintf("shm: unlike calls: %v", e.Calls) }
