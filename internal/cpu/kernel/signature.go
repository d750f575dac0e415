package kernel

import "github.com/braid-collectives/braid/wire"

// Of returns the kernel of a call that reduces.
func (s *Set) Of(sig wire.Signature) *Kernel {
	if sig.Reproducible {
		return s.Reproducible(sig.Type, sig.Op)
	}
	return s.For(sig.Type, sig.Op)
}

// CanReproduce reports whether op on t can be made independent of the order of the ranks' values.
// That is so for every valid pair but Prod on floats.
func CanReproduce(t wire.Type, op wire.Op) bool {
	return op.ValidFor(t) && (op != wire.Prod || !t.Float())
}
