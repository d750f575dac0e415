//go:build unix

package kernel

import (
	"math/rand/v2"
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

func TestCodecsReadNothingOutsideTheirSlices(t *testing.T) {
	values, coded := island(t), island(t)
	eachCodec(t, func(t *testing.T, c *Codec, _ *rand.Rand) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		run := func(values, coded []byte) {
			for i := 0; i < len(values); i += 4 {
				putFloat(values[i:], float32(i))
			}
			c.Encode(coded, values, Nearest)
			for _, d := range decodings {
				d.run(c, values, coded)
			}
		}
		for count := range 2*wire.CodeGroup + 1 {
			v, n := 4*count, c.code.Len(count)
			require.NotPanics(t, func() {
				run(values[:v], coded[:n])
				run(values[len(values)-v:], coded[len(coded)-n:])
			}, "%d values", count)
		}
	})
}
