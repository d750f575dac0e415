// Package option holds what the flags of braid-bench's commands have in common.
package option

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/braid-collectives/braid/internal/text/quantity"
)

// A Size is a number of bytes that is written with a unit.
type Size int64

// UnmarshalText reads a size such as 8 or 64M.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := quantity.ParseBytes(string(text))
	*s = Size(n)
	return err
}

// String uses the largest unit that loses nothing.
func (s Size) String() string {
	unit := 0
	units := [...]string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; s != 0 && s%1024 == 0 && unit < len(units)-1; unit++ {
		s /= 1024
	}
	return strconv.FormatInt(int64(s), 10) + units[unit]
}

// Floats is the number of float32 in the size. The flag's name is for the error.
func (s Size) Floats(flag string) (int, error) {
	if s < 4 || s%4 != 0 {
		return 0, fmt.Errorf("%s: %v is not a positive multiple of 4 bytes, the size of a float32", flag, s)
	}
	return int(s / 4), nil
}

// Between returns an error that names the flag unless low <= value <= high.
func Between[T cmp.Ordered](flag string, value, low, high T) error {
	if value >= low && value <= high {
		return nil
	}
	return fmt.Errorf("%s must be from %v to %v, not %v", flag, low, high, value)
}
