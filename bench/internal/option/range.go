package option

import (
	"fmt"
	"strings"
)

// A Range is one size, or all from a first to a last.
type Range struct{ First, Last Size }

// UnmarshalText reads 1M or 8..64M.
func (r *Range) UnmarshalText(text []byte) error {
	first, last, found := strings.Cut(string(text), "..")
	if !found {
		last = first
	}
	if err := r.First.UnmarshalText([]byte(first)); err != nil {
		return err
	}
	if err := r.Last.UnmarshalText([]byte(last)); err != nil {
		return err
	}
	if r.First > r.Last {
		return fmt.Errorf("the range %s runs backwards", text)
	}
	return nil
}

// Sizes lists both ends, and between them every power of a factor of at least 2, rounded down to a
// multiple of unit.
func (r Range) Sizes(factor, unit Size) []Size {
	sizes := []Size{r.First}
	add := func(size Size) {
		if size > sizes[len(sizes)-1] {
			sizes = append(sizes, size)
		}
	}
	for power := Size(1); power <= r.Last/factor; {
		power *= factor
		add(power / unit * unit)
	}
	add(r.Last)
	return sizes
}
