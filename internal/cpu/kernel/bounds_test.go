//go:build unix

package kernel

import (
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/wire"
)

// island returns a page between two that fault when touched.
func island(t *testing.T) []byte {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(pages)) })
	require.NoError(t, unix.Mprotect(pages[size:2*size], unix.PROT_READ|unix.PROT_WRITE))
	return pages[size : 2*size]
}

// Guard bytes show stray writes; only a fault shows a stray read.
func TestNothingOutsideTheSlicesIsRead(t *testing.T) {
	dst, src := island(t), island(t)
	eachKernel(t, supported, func(t *testing.T, k *Kernel, typ wire.Type, _ wire.Op) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		for _, c := range calls(typ) {
			for count := range longest / typ.WideSize() {
				d, s := count*c.dst.Size(), count*c.src.Size()
				require.NotPanics(t, func() {
					c.run(k, dst[:d], src[:s])
					c.run(k, dst[len(dst)-d:], src[len(src)-s:])
				}, "%s of %d elements", c.name, count)
			}
		}
	})
}
