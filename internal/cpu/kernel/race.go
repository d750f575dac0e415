//go:build race

package kernel

import (
	"runtime"
	"unsafe"
)

// announce tells the race detector, which cannot see into assembly, what a loop is about to touch.
func announce(written, read []byte) {
	if len(written) > 0 {
		runtime.RaceReadRange(unsafe.Pointer(&read[0]), len(read))
		runtime.RaceWriteRange(unsafe.Pointer(&written[0]), len(written))
	}
}
