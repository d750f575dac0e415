package kernel

import "github.com/braid-collectives/braid/wire"

// Fold brings a partial, wide or raw, into sum: as its new value if first, else combined with what it holds.
func (k *Kernel) Fold(sum, partial []byte, wide, first bool) {
	switch {
	case first && wide:
		copy(sum, partial[:len(sum)])
	case first:
		k.Load(sum, partial)
	case wide:
		k.Merge(sum, partial)
	default:
		k.MergeRaw(sum, partial)
	}
}

// Fold is Kernel.Fold for one block of a partial as it travels, which may be coded.
func (s *Set) Fold(sig wire.Signature, sum, partial []byte, wide, first bool) {
	code := sig.Coding()
	if wide {
		code = code.Wider()
	}
	switch {
	case code == wire.NoCode:
		s.Of(sig).Fold(sum, partial, wide, first)
	case first:
		s.Codec(code).Decode(sum, partial)
	default:
		s.Codec(code).Add(sum, partial)
	}
}
