//go:build !purego && !race

package crc

import (
	"fmt"
	"testing"
)

func TestEveryWidthAgrees(t *testing.T) {
	best := vectorBytes
	t.Cleanup(func() { vectorBytes = best })
	for _, vectorBytes = range []int{0, 32, 64} {
		t.Run(fmt.Sprint(vectorBytes), func(t *testing.T) {
			if vectorBytes > best {
				t.Skip("this CPU lacks VPCLMULQDQ at that width")
			}
			agree(t)
		})
	}
}
