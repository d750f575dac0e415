package allreduce

import (
	"context"
	"fmt"
	"math"

	"github.com/braid-collectives/braid/wire"
)

// maxBytes is the longest that BroadcastBytes allocates.
const maxBytes = 1 << 36

// BroadcastBytes returns the root's data on every rank. Only the root need know its length: the others'
// data is not used. It counts as two operations, and carries up to 64 GiB.
func BroadcastBytes(ctx context.Context, g *Group, data []byte, root int) ([]byte, error) {
	if err := StartBroadcastBytes(ctx, g, &data, root).Wait(); err != nil {
		return nil, err
	}
	return data, nil
}

// StartBroadcastBytes is BroadcastBytes without the wait. On the other ranks it sets *data to a new slice.
func StartBroadcastBytes(ctx context.Context, g *Group, data *[]byte, root int) *Request {
	length := []uint64{uint64(len(*data))}
	first := broadcast(g, length, root).tagged(wire.TagBroadcastBytes)
	if first.err != nil {
		return refused(first.err)
	}
	return g.inTurn(ctx, func() *Request {
		if err := g.startNow(ctx, first).Wait(); err != nil {
			return refused(err)
		}
		if length[0] > min(maxBytes, math.MaxInt) {
			err := fmt.Errorf("allreduce: BroadcastBytes: %d bytes from rank %d are over the limit of 64 GiB", length[0], root)
			g.Abort(err)
			return refused(err)
		}
		if g.Rank() != root {
			*data = make([]byte, length[0])
		}
		return g.startNow(ctx, broadcast(g, *data, root))
	})
}
