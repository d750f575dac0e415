package median

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheMiddleTwo(t *testing.T) {
	values := []int{100, 1, 4, 2}
	for count, want := range [][2]int{{0, 0}, {100, 100}, {1, 100}, {4, 4}, {2, 4}} {
		assert.Equal(t, want, [2]int{Low(values[:count]), High(values[:count])}, "of %d values", count)
	}
}
