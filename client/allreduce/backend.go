package allreduce

import (
	"context"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A backend performs a group's calls, over packets or in shared memory. A call goes down to it once, and its answer
// comes up once, in Request.finish.
type backend interface {
	// start begins a call, and returns at once.
	start(ctx context.Context, g *Group, c call) *Request
	// call returns when it has ended.
	call(ctx context.Context, g *Group, c call) error
}

// backendFor returns shared memory for a collective, if the group has been offered that.
func (g *Group) backendFor(c call) backend {
	if g.memory == nil || c.isMessage() {
		return packets{}
	}
	return g.memory
}

// smallCall is the most bytes for which a caller polls rather than sleeps.
const smallCall = 256 << 10

// packets is the backend in which the Machine does all the work.
type packets struct{}

func (packets) start(ctx context.Context, g *Group, c call) *Request {
	r := newRequest(c)
	if c.signature.Collective == wire.Recv {
		r.group = g
	}
	if r.op.Length() <= smallCall {
		r.small = g
	}
	g.process.loop.Do(func(now packet.Time) {
		g.begin(ctx, now, r)
		g.watch(ctx, r)
	})
	return r
}

func (p packets) call(ctx context.Context, g *Group, c call) error {
	return p.perform(ctx, g, c).Wait()
}

// perform returns the Request of a call that has ended, or has been cancelled.
func (packets) perform(ctx context.Context, g *Group, c call) *Request {
	r := newRequest(c)
	long := r.op.Length() > smallCall
	g.process.loop.Spin(func(now packet.Time) { g.begin(ctx, now, r) }, func() bool {
		return r.finished || long || ctx.Err() != nil
	})
	select {
	case <-r.done:
	case <-ctx.Done():
		g.cancel(ctx, r)
	}
	return r
}
