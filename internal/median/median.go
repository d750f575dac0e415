// Package median finds the middle of some values, which it sorts in place.
//
// It is written by hand because gonum's takes only float64, and every trainer would have to link it.
package median

import (
	"cmp"
	"slices"
)

// Middle returns the middle two values, which are the same one if their number is odd, and zero if there are none.
func Middle[T cmp.Ordered](values []T) (low, high T) {
	if len(values) == 0 {
		return low, high
	}
	slices.Sort(values)
	return values[(len(values)-1)/2], values[len(values)/2]
}

// Low is the lower of the middle two.
func Low[T cmp.Ordered](values []T) T {
	low, _ := Middle(values)
	return low
}

// High is the higher of the middle two.
func High[T cmp.Ordered](values []T) T {
	_, high := Middle(values)
	return high
}
