package tcp

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
)

// withMemory returns a quota with memory for so many connections, and what it has last been granted.
func withMemory(connections int, files uint64) (q quota, granted *int) {
	granted = new(int)
	fits := func(n int) bool {
		*granted = min(n, connections)
		return n <= connections
	}
	return newQuota(&Options{Fits: fits, Log: slog.New(slog.DiscardHandler)}, files), granted
}

func TestALackOfMemoryLowersTheLimitForAsLongAsItLasts(t *testing.T) {
	q, _ := withMemory(3, 1024)
	q.update(2)
	require.False(t, q.full(2))
	q.update(3)
	require.True(t, q.full(3))
	require.NoError(t, q.shortage, "descriptors are not what is short")
	q.update(2)
	require.False(t, q.full(255))
}

func TestALackOfDescriptorsIsReported(t *testing.T) {
	q, _ := withMemory(1000, 1024)
	require.False(t, q.full(255))
	require.NoError(t, q.shortage)
	require.True(t, q.full(256))
	require.Error(t, q.shortage)
}

func TestBacklogsGrowOnlyIntoMemoryThatIsGranted(t *testing.T) {
	q, granted := withMemory(10, 1024)
	q.update(1)
	require.True(t, q.resize(8*connectionBytes))
	require.False(t, q.resize(1))
	require.Equal(t, 8*connectionBytes, q.held)
	require.True(t, q.resize(-8*connectionBytes))
	require.Equal(t, 2, *granted, "all is given back but for this connection and the next")
}
