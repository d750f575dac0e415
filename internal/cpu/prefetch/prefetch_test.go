package prefetch

import (
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Callers give hints of memory that is not theirs to read, such as what follows a tensor.
func TestHintsReadNothing(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	forbidden, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(forbidden)) }()
	require.Panics(t, func() { t.Log(forbidden[0]) })
	require.NotPanics(t, func() {
		for _, b := range [][]byte{nil, forbidden, forbidden[1:2], forbidden[len(forbidden):]} {
			Bytes(b)
		}
		Value(&forbidden[1])
		Value((*int)(nil))
	})
}
