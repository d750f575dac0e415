//go:build arm64 && !purego

package kernel

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBestIsNEON(t *testing.T) {
	require.Equal(t, "neon", Best().Name())
	require.Equal(t, "scalar", Scalar().Name())
}
