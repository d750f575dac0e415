package shm

import "unsafe"

// cacheLine keeps words that different ranks write apart, also from the prefetcher that takes lines in pairs.
const cacheLine = 128

// at gives shared memory as a T, which has no pointers.
func at[T any](memory []byte, offset int) *T {
	var t T
	return (*T)(unsafe.Pointer(unsafe.SliceData(memory[offset : offset+int(unsafe.Sizeof(t))])))
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// piece is the i-th run of width bytes in buf: shorter at its end, and empty beyond.
func piece(buf []byte, i, width int) []byte {
	rest := buf[min(i*width, len(buf)):]
	return rest[:min(width, len(rest))]
}

func ceil(n, unit int) int { return (n + unit - 1) / unit }

func roundUp(n, unit int) int { return ceil(n, unit) * unit }
