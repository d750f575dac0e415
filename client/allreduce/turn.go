package allreduce

import (
	"cmp"
	"context"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// A turn is closed once a call that could not start at once has started all of its operations. Until then
// later calls wait in line, which keeps the order of operations that of the calls.
type turn chan struct{}

// inTurn runs start after all earlier calls have started and before any later one, without blocking.
func (g *Group) inTurn(ctx context.Context, start func() *Request) *Request {
	r, mine := &Request{done: make(chan struct{})}, make(turn)
	ahead := g.lastTurn.Swap(&mine)
	go func() {
		if ahead != nil {
			stop := context.AfterFunc(ctx, func() { g.Abort(context.Cause(ctx)) })
			<-*ahead
			stop()
		}
		started := start()
		g.lastTurn.CompareAndSwap(&mine, nil)
		close(mine)
		err := started.Wait()
		g.process.loop.Do(func(packet.Time) { // r may be cancelled meanwhile
			r.err = cmp.Or(r.err, err)
			r.finish(nil)
		})
	}()
	return r
}
