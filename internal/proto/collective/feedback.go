package collective

import (
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/wire"
)

// A Feedback is what rounding has left out of one tensor's coded sums so far, which goes into the next. An operation
// changes Errors only as it succeeds, and only if it was coded and all that this rank saw of it was finite.
type Feedback struct {
	// Errors has a little-endian float32 for each element of Src.
	Errors []byte

	next   []byte // takes the place of Errors; an operation writes every element
	spoilt bool
}

// NewFeedback returns that of a tensor with so many elements, before its first sum.
func NewFeedback(elements int) *Feedback {
	return &Feedback{Errors: make([]byte, 4*elements), next: make([]byte, 4*elements)}
}

// see looks at some values of the operation.
func (f *Feedback) see(t wire.Type, values []byte) {
	f.spoilt = f.spoilt || !kernel.Finite(t, values)
}

func (f *Feedback) commit() {
	if !f.spoilt {
		f.Errors, f.next = f.next, f.Errors
	}
}
