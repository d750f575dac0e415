// Package prefetch asks the processor for memory that will soon be used. That changes no result, and is done only on amd64.
//
// A window of packets does not fit a core's cache, and each is too short for the processor to see a stream in it.
// Without a hint every packet waits out its own misses.
package prefetch

import "unsafe"

// Ahead is how many small values in advance a loop should fetch.
const Ahead = 4

// Bytes fetches a slice.
func Bytes(b []byte) { lines(unsafe.Pointer(unsafe.SliceData(b)), uintptr(len(b))) }

// Value fetches what p points to, if anything.
func Value[T any](p *T) {
	if p != nil {
		lines(unsafe.Pointer(p), unsafe.Sizeof(*p))
	}
}
