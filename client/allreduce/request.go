package allreduce

import (
	"cmp"
	"context"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/shm"
	"github.com/braid-collectives/braid/wire"
)

// Request is an operation that has been started.
type Request struct {
	done  chan struct{} // nil while its caller performs it
	err   error         // set before done is closed
	group *Group        // of a Recv, which may be withdrawn
	small *Group        // of an operation in packets that is short enough to spin for

	// The rest is guarded by the loop.
	op       collective.Operation
	engine   *shm.Engine // that has its buffers, if one does
	feedback *Feedback   // that it has taken
	finished bool
	unwatch  func() bool // stops watching the context
}

// Done is closed when the operation has ended, and its buffers are the caller's again.
func (r *Request) Done() <-chan struct{} { return r.done }

// Wait waits until the operation has ended, and returns its error. It may be called more than once.
func (r *Request) Wait() error {
	<-r.done
	return r.err
}

// WaitAll waits until all the operations have ended, and returns the error of the first in the list that has one.
func WaitAll(requests ...*Request) error {
	var first error
	for _, r := range requests {
		first = cmp.Or(first, r.Wait())
	}
	return first
}

func refused(err error) *Request {
	r := &Request{done: make(chan struct{}), err: err}
	r.finish(nil)
	return r
}

func newRequest(c call) *Request {
	r := &Request{done: make(chan struct{}), feedback: c.feedback}
	r.op = collective.Operation{Signature: c.signature, Dst: c.dst, Src: c.src, Parts: c.parts, Peer: c.peer, Match: c.match, Done: r.finish}
	if c.feedback != nil && c.signature.Code != wire.NoCode {
		r.op.Feedback = c.feedback.inner
	}
	return r
}

// finish ends the operation, with the first error that it was given.
func (r *Request) finish(err error) {
	if r.err == nil {
		r.err = publicError(err)
	}
	if r.engine != nil {
		r.engine.Interrupt() // whoever runs it calls finish again
		return
	}
	if r.unwatch != nil {
		r.unwatch()
	}
	r.finished = true
	r.op.Dst, r.op.Src, r.op.Parts, r.op.Feedback = nil, nil, nil, nil
	if r.feedback != nil {
		r.feedback.release()
		r.feedback = nil
	}
	if r.done != nil {
		close(r.done)
	}
}

// begin starts r, unless its context has ended already.
func (g *Group) begin(ctx context.Context, now packet.Time, r *Request) {
	if r.err = ctx.Err(); r.err != nil {
		g.inner.Abort(now, context.Cause(ctx).Error())
		r.finish(nil)
		return
	}
	g.inner.Start(now, &r.op)
}

// watch cancels r, which has begun, if its context ends first.
func (g *Group) watch(ctx context.Context, r *Request) {
	if ctx.Done() != nil && !r.finished {
		r.unwatch = context.AfterFunc(ctx, func() { g.cancel(ctx, r) })
	}
}

// cancel ends r with its context's error. The peers cannot finish it without this rank, so the group breaks.
func (g *Group) cancel(ctx context.Context, r *Request) {
	g.process.loop.Do(func(now packet.Time) {
		if !r.finished {
			r.err = ctx.Err()
			g.inner.Abort(now, context.Cause(ctx).Error())
		}
	})
}

// held reports whether c must wait for its turn.
func (g *Group) held(c call) bool {
	return !c.isMessage() && g.lastTurn.Load() != nil
}

func (g *Group) start(ctx context.Context, c call) *Request {
	switch {
	case c.err != nil:
		return refused(c.err)
	case g.held(c):
		return g.inTurn(ctx, func() *Request { return g.startNow(ctx, c) })
	}
	return g.startNow(ctx, c)
}

func (g *Group) startNow(ctx context.Context, c call) *Request {
	return g.backendFor(c).start(ctx, g, c)
}

func (g *Group) call(ctx context.Context, c call) error {
	if c.err != nil || g.held(c) {
		return g.start(ctx, c).Wait()
	}
	return g.backendFor(c).call(ctx, g, c)
}
