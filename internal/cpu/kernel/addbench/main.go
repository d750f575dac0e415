//go:build linux

// Command addbench compares the float32 sum kernel with a C loop compiled at -O3 -march=native.
//
//	go run ./internal/cpu/kernel/addbench
//
// The two take turns on one core and the same memory. Speeds are medians, in bytes of src a second.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/median"
	"github.com/braid-collectives/braid/wire"
)

const (
	largest = 64 << 20
	// Half a page keeps loads from src clear of the stores to dst that share their low address bits.
	srcOffset = largest + 2048
	mapped    = srcOffset + largest

	turns     = 101
	turnBytes = 64 << 20 // about a millisecond in cache, so that few turns are interrupted
)

// A workload is a pass over consecutive blocks, with one call for each.
type workload struct {
	name          string
	bytes, blocks int
}

func (w workload) passes() int { return turnBytes / (w.bytes * w.blocks) }

var workloads = []workload{
	{"one block", 1408, 1},
	{"batch of blocks", 1408, 44},
	{"jumbo block", 8900, 1},
	{"in cache", 256 << 10, 1},
	{"out of cache", largest, 1},
}

func main() {
	cc, err := exec.LookPath("cc")
	if err != nil {
		fmt.Println("addbench: skipped: there is no C compiler to compare with:", err)
		return
	}
	if err := run(cc); err != nil {
		fmt.Fprintln(os.Stderr, "addbench:", err)
		os.Exit(1)
	}
}

func run(cc string) (err error) {
	dir, err := os.MkdirTemp("", "addbench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := pin(); err != nil {
		return err
	}
	file, memory, err := sharedOnes()
	if err != nil {
		return err
	}
	c, err := startPeer(cc, dir, file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close()) }()
	fmt.Printf("%-15s %10s %12s %8s %6s\n", "workload", "bytes/call", kernel.Best().Name()+" GB/s", "C GB/s", "ratio")
	for _, w := range workloads {
		ours, theirs, err := compare(c, memory, w)
		if err != nil {
			return err
		}
		fmt.Printf("%-15s %10d %12.1f %8.1f %6.2f\n", w.name, w.bytes, ours, theirs, ours/theirs)
	}
	return nil
}

// compare returns the median speeds of the kernel and of C, in GB/s.
func compare(c *peer, memory []byte, w workload) (ours, theirs float64, err error) {
	var ourTimes, theirTimes [turns]time.Duration
	for i := range turns {
		ourTimes[i] = timeKernel(memory, w)
		if theirTimes[i], err = c.time(w); err != nil {
			return 0, 0, err
		}
	}
	bytes := float64(w.passes() * w.blocks * w.bytes)
	return bytes / float64(median.Low(ourTimes[:])), bytes / float64(median.Low(theirTimes[:])), nil
}

func timeKernel(memory []byte, w workload) time.Duration {
	k := kernel.Best().For(wire.Float32, wire.Sum)
	start := time.Now()
	for range w.passes() {
		for at := 0; at < w.blocks*w.bytes; at += w.bytes {
			k.Merge(memory[at:][:w.bytes], memory[srcOffset+at:][:w.bytes])
		}
	}
	return time.Since(start)
}
