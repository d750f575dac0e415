package loop

import "time"

const pulseEvery = 100 * time.Millisecond

// pulse keeps one of Go's own timers pending until done is closed. A Loop has none otherwise.
//
// When Go 1.26 stops the world, as its collector does, it can miss a goroutine that is just entering a system call or
// returning to C. If that one then stays away, all others stand still until the runtime's monitor has woken twice. The
// monitor sleeps until the next timer, or else for a minute, and by then the peers have taken this process for dead.
func pulse(done <-chan struct{}) {
	ticker := time.NewTicker(pulseEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-done:
			return
		}
	}
}
