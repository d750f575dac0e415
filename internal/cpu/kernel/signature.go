package kernel

import "github.com/braid-collectives/braid/wire"

// Of returns the kernel of a call that reduces.
func (s *Set) Of(sig wire.Signature) *Kernel {
	if sig.Reproducible {
		return s.Reproducible(sig.Type, sig.Op)
	}
	return s.For(sig.Type, sig.Op)
}
