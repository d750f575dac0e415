package allreduce

import (
	"fmt"
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// NoTimeout, as a timeout, waits for ranks that are alive for as long as they take. Lost ones are still found.
const NoTimeout time.Duration = math.MaxInt64

// forever stands for any longer time, so that sums of deadlines stay far from overflow.
const forever = 10 * 365 * 24 * time.Hour

// SetTimeout replaces Config.Timeout on this rank, for the calls in flight too. Groups that later come of g by Shrink,
// Grow or Split begin with it. A call that times out on one rank fails on all, so raise it on all.
func (g *Group) SetTimeout(d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("allreduce: SetTimeout: %v is not positive; NoTimeout is for no limit", d)
	}
	var err error
	g.process.loop.Do(func(packet.Time) { err = g.inner.SetTimeout(min(d, forever)) })
	return publicError(err)
}

// Timeout is how long this rank's calls now wait for a rank that is alive, or NoTimeout.
func (g *Group) Timeout() (d time.Duration) {
	g.process.loop.Do(func(packet.Time) { d = g.inner.Timeout() })
	if d >= forever {
		return NoTimeout
	}
	return d
}
