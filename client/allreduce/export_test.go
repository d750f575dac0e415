package allreduce

import (
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
)

// ChooseWaysBy takes the choice from rank 0's measurements, in the groups that follow g by Shrink or Grow.
func (g *Group) ChooseWaysBy(propose func() steer.Way) {
	g.process.loop.Do(func(packet.Time) { g.process.node.Propose = propose })
}

// StreamsLost counts the streams that ended before their hop, or never connected.
func (g *Group) StreamsLost() (n uint64) {
	g.process.loop.Do(func(packet.Time) { n = g.process.node.Stats().Hops.StreamsLost })
	return n
}

// SharesEndpointWith reports whether two groups have the same sockets.
func (g *Group) SharesEndpointWith(other *Group) bool {
	return g.process.lease.endpoint == other.process.lease.endpoint
}
