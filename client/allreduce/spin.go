package allreduce

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Spin keeps the calling thread busy with a small operation's packets, as the blocking calls do, until it has ended or
// limit has passed. That saves the wake-ups of Wait, which are half of such an operation's time. It returns at once for
// one of more than 256 KiB, or in shared memory, and may do so when the group is busy: follow it with Wait or Done.
func (r *Request) Spin(limit time.Duration) {
	if r.small == nil || limit <= 0 {
		return
	}
	began := time.Now()
	r.small.process.loop.Spin(func(packet.Time) {}, func() bool { return r.finished || time.Since(began) >= limit })
}
