package kernel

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
