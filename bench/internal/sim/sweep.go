package sim

import (
	"fmt"
	"runtime"
	"sync"
)

// Violation is a promise broken under a seed.
type Violation struct {
	Seed uint64
	Err  error
}

func (v *Violation) Error() string {
	return fmt.Sprintf("seed %d: %v\n\treplay it with: go run ./bench/braid-sim --first %d --seeds 1 --verbose", v.Seed, v.Err, v.Seed)
}

// Sweep runs n seeds from first on every core. It stops at a violation, and returns that of the lowest seed.
func Sweep(first, n uint64) (Counts, *Violation) {
	var (
		mu      sync.Mutex
		total   = Counts{}
		next    = first
		failure *Violation
		workers sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for failure == nil && next-first < n {
				seed := next
				next++
				mu.Unlock()
				counts, err := Run(Generate(seed), nil)
				mu.Lock()
				total.add(counts)
				if err != nil && (failure == nil || seed < failure.Seed) {
					failure = &Violation{seed, err}
				}
			}
		})
	}
	workers.Wait()
	return total, failure
}
