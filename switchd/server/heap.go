package server

import (
	"runtime/debug"

	"github.com/braid-collectives/braid/internal/proto/relay/budget"
)

// collector makes a heap that the Server owns keep little garbage, and returns its relay.Config.Collect.
func collector(cfg Config) func(done func()) {
	if !cfg.OwnsHeap {
		return nil
	}
	debug.SetGCPercent(budget.HeapSlack)
	return func(done func()) {
		go func() {
			debug.FreeOSMemory()
			done()
		}()
	}
}
