//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// pin keeps the calling goroutine, and the processes that it starts, on one core.
func pin() error {
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return fmt.Errorf("list the cores: %w", err)
	}
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	one.Set(core)
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		return fmt.Errorf("pin to core %d: %w", core, err)
	}
	return nil
}

// sharedOnes returns memory full of float32 ones, for both sides to use until the process ends.
// With a buffer each, where their pages happened to lie would show in the ratio.
func sharedOnes() (*os.File, []byte, error) {
	fd, err := unix.MemfdCreate("addbench", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, fmt.Errorf("create shared memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	if err := file.Truncate(mapped); err != nil {
		return nil, nil, err
	}
	memory, err := unix.Mmap(fd, 0, mapped, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, nil, fmt.Errorf("map %d bytes: %w", mapped, err)
	}
	for i := 0; i < len(memory); i += 4 {
		binary.LittleEndian.PutUint32(memory[i:], math.Float32bits(1))
	}
	return file, memory, nil
}
