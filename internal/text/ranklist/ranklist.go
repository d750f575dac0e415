// Package ranklist writes lists of ranks as ranges.
package ranklist

import (
	"fmt"
	"strings"
)

// Ranges cuts an ascending list into runs of consecutive ranks, as first and last.
func Ranges[R ~uint16 | ~int](ranks []R) [][2]R {
	var out [][2]R
	for _, r := range ranks {
		if n := len(out); n > 0 && out[n-1][1]+1 == r {
			out[n-1][1] = r
		} else {
			out = append(out, [2]R{r, r})
		}
	}
	return out
}

// Format writes an ascending list for people: "rank 3", or "ranks 0-2,4-7".
func Format[R ~uint16 | ~int](ranks []R) string {
	switch len(ranks) {
	case 0:
		return "no rank"
	case 1:
		return fmt.Sprintf("rank %d", ranks[0])
	}
	var parts []string
	for _, r := range Ranges(ranks) {
		if r[0] == r[1] {
			parts = append(parts, fmt.Sprint(r[0]))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", r[0], r[1]))
		}
	}
	return "ranks " + strings.Join(parts, ",")
}
