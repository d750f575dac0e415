package ranklist

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFormat(t *testing.T) {
	require.Equal(t, "no rank", Format([]int{}))
	require.Equal(t, "ranks 0-2,4,65534-65535", Format([]uint16{0, 1, 2, 4, 65534, 65535}))
	require.Equal(t, "rank 3", Format([]int{3}))
}
