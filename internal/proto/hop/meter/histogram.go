package meter

import (
	"math/bits"
	"time"
)

// A histogram has two buckets for each doubling, from 16 µs to a second.
type histogram [32]uint32

const firstBucket = 14 // as a power of two, in nanoseconds

func (h *histogram) add(d time.Duration) {
	n := max(uint64(d), 1<<firstBucket)
	power := bits.Len64(n) - 1
	h[min(2*(power-firstBucket)+int(n>>(power-1)&1), len(h)-1)]++
}

// takeQuartile returns the middle of the bucket that has the lower quartile of so many samples, and empties all.
func (h *histogram) takeQuartile(samples uint64) time.Duration {
	if h == nil || samples == 0 {
		return 0
	}
	i := 0
	for seen := uint64(h[0]); 4*seen < samples && i < len(h)-1; seen += uint64(h[i]) {
		i++
	}
	*h = histogram{}
	return time.Duration(5+i%2*2) << (firstBucket + i/2 - 2)
}
