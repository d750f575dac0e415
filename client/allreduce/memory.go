package allreduce

import (
	"context"
	"errors"
	"sync"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/transport/shm"
	"github.com/braid-collectives/braid/wire"
)

// sharedMemory is the backend of a group that is all on one host. It performs a collective on the caller's goroutine
// if that is waiting with nothing ahead of it, and otherwise on its own.
//
// Calls may come before the ranks have agreed to use it. So each is started in the Machine, which numbers it, and
// which performs it with packets if they do not agree.
type sharedMemory struct {
	process       *process
	group         *rank.Group
	engine        *shm.Engine
	stopAttaching func()
	work          chan *Request
	performing    sync.WaitGroup
	unwatched     unwatched // belongs to whoever performs

	// The rest is guarded by the loop.
	used, released bool
	busy           bool
	spare          *Request // of a blocking call that succeeded, and that nothing refers to
	waiting        packet.Queue[*Request]
}

// unwatched is a blocking call under way whose context nobody watches yet, or zero.
type unwatched struct {
	ctx     context.Context
	group   *Group
	request *Request
}

// serve attaches to the memory of the group's rank 0, and then performs calls until it is released.
func (m *sharedMemory) serve(attaching context.Context, owner wire.Nonce) {
	p, g := m.process, m.group
	p.host.starting.Wait()
	defer p.host.listener.Withdraw(g.Epoch())
	engine, err := p.host.listener.Attach(attaching, shm.Config{
		Epoch: g.Epoch(), Rank: g.Rank(), Size: g.Size(), Owner: owner, Kernels: p.node.Kernels, Stay: p.off.Migrate,
		Progressed: func() { p.loop.Do(g.Progressed) }, Lingering: m.watch,
	})
	if err != nil && !errors.Is(attaching.Err(), context.Canceled) {
		p.withoutSharedMemory(err)
	}
	m.engine = engine
	p.loop.Do(func(now packet.Time) { g.Attached(now, err == nil) })
	for r := range m.work {
		_ = m.perform(r) // r has it too
	}
	m.performing.Wait()
	if err == nil {
		engine.Close()
	}
}

// Use implements rank.Memory.
func (m *sharedMemory) Use() {
	m.used = true
	m.next()
}

// Release implements rank.Memory.
func (m *sharedMemory) Release() {
	m.released, m.waiting = true, packet.Queue[*Request]{}
	m.stopAttaching()
	close(m.work)
}

func (m *sharedMemory) start(ctx context.Context, g *Group, c call) *Request {
	r := newRequest(c)
	m.process.loop.Do(func(now packet.Time) {
		g.begin(ctx, now, r)
		m.enqueue(ctx, g, r)
	})
	return r
}

// call wakes no goroutine if nothing is ahead of it, and watches ctx only if it takes a while.
func (m *sharedMemory) call(ctx context.Context, g *Group, c call) error {
	var r *Request
	var free, mine bool
	m.process.loop.Hold(func(now packet.Time) {
		if m.released {
			return
		}
		free = m.used && !m.busy
		if !free {
			r = newRequest(c)
			g.begin(ctx, now, r)
			m.enqueue(ctx, g, r)
			return
		}
		r = m.takeSpare()
		r.op.Signature, r.op.Dst, r.op.Src, r.op.Parts = c.signature, c.dst, c.src, c.parts
		g.begin(ctx, now, r)
		if !r.finished {
			m.take(r)
			mine = true
		}
	})
	if mine {
		m.unwatched = unwatched{ctx, g, r}
		return m.perform(r)
	}
	m.attend()
	switch {
	case r == nil:
		return packets{}.call(ctx, g, c)
	case free:
		return r.err
	}
	return r.Wait()
}

// takeSpare returns a Request for a blocking call, which in shared memory takes little longer than allocating one.
func (m *sharedMemory) takeSpare() *Request {
	r := m.spare
	if r == nil {
		r = new(Request)
		r.op.Done = r.finish
	}
	m.spare, r.finished = nil, false
	return r
}

func (m *sharedMemory) enqueue(ctx context.Context, g *Group, r *Request) {
	g.watch(ctx, r)
	if !r.finished && !m.released {
		m.waiting.Push(r)
		m.next()
	}
}

// next gives the oldest call that waits to the goroutine, if that is free.
func (m *sharedMemory) next() {
	for m.used && !m.busy && m.waiting.Len() > 0 {
		if r := m.waiting.Pop(); !r.finished {
			m.take(r)
			m.work <- r
		}
	}
}

// take gives the engine a call's buffers. If the group fails the call now, it only ends when they are back.
func (m *sharedMemory) take(r *Request) {
	m.busy, r.engine = true, m.engine
	m.performing.Add(1)
}

func (m *sharedMemory) perform(r *Request) error {
	defer m.performing.Done()
	var unlike []wire.Call
	signature := r.op.Signature
	signature.Waived = signature.Code != wire.NoCode // no code pays here, but unlike ones are still a mismatch
	err := m.engine.Run(shm.Call{Signature: signature, Dst: r.op.Dst, Src: r.op.Src, Parts: r.op.Parts})
	m.unwatched = unwatched{}
	if mismatch, ok := errors.AsType[*shm.MismatchError](err); ok {
		unlike = mismatch.Calls
	}
	var usable bool
	m.process.loop.Hold(func(now packet.Time) {
		m.busy, r.engine = false, nil
		m.group.Performed(now, unlike)
		if !r.finished { // it has failed meanwhile, and has its error
			r.finish(nil)
		}
		err = r.err
		if err == nil && r.done == nil && r.unwatch == nil { // or a cancellation may still be on its way to r
			m.spare = r
		}
		m.next()
		usable = m.group.Usable()
	})
	if !usable {
		m.attend()
	}
	return err
}

// attend makes up for a Hold: it tells the peers if the group has broken, and sets the timer of a call that may time out.
func (m *sharedMemory) attend() { m.process.loop.Do(func(packet.Time) {}) }

func (m *sharedMemory) watch() {
	if u := m.unwatched; u.request != nil {
		m.unwatched = unwatched{}
		m.process.loop.Do(func(packet.Time) { u.group.watch(u.ctx, u.request) })
	}
}
