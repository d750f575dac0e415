package sim

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// callerMemory gives each call pages of its own, and takes away all access to them when the call returns. Any later
// read or write is then a fault, whatever would have become of the bytes: encrypted, resent or added to a sum.
type callerMemory struct {
	regions [][]byte
}

// take returns so many zero bytes.
func (m *callerMemory) take(n int) []byte {
	region, err := unix.Mmap(-1, 0, max(n, 1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		panic("mapping a call's buffers: " + err.Error())
	}
	m.regions = append(m.regions, region)
	return region
}

// revoke is given what take returned.
func revoke(region []byte) {
	if err := unix.Mprotect(region, unix.PROT_NONE); err != nil {
		panic("protecting a call's buffers: " + err.Error())
	}
}

// caused reports whether a panic is a fault in one of the regions. Only under debug.SetPanicOnFault is a fault a panic.
func (m *callerMemory) caused(panicked any) bool {
	fault, ok := panicked.(interface{ Addr() uintptr })
	return ok && m.has(fault.Addr())
}

// holds reports whether some bytes are a caller's.
func (m *callerMemory) holds(b []byte) bool { return m.has(uintptr(unsafe.Pointer(&b[0]))) }

func (m *callerMemory) has(addr uintptr) bool {
	for _, region := range m.regions {
		if addr-uintptr(unsafe.Pointer(&region[0])) < uintptr(len(region)) {
			return true
		}
	}
	return false
}

func (m *callerMemory) free() {
	for _, region := range m.regions {
		_ = unix.Munmap(region)
	}
	m.regions = nil
}
