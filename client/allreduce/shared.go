package allreduce

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/shm"
	"github.com/braid-collectives/braid/wire"
)

// sharing is a process's use of shared memory. Its door is nil if it has none.
type sharing struct {
	door     *shm.Listener
	unusable error // why there is no door, unless shm is excluded
	rings    *shm.Rings
	starting sync.WaitGroup // until the process has its loop, which may run before that
	engines  sync.WaitGroup
}

// share opens the process's door, unless shm is excluded or cannot work here, and returns its carrier.
func (p *process) share(machine *rank.Config) []loop.Carrier {
	if !p.transports.Allows(setting.SHM) {
		return nil
	}
	door, err := shm.Open(machine.Card.Nonce, p.Logger)
	if p.sharing.unusable = err; err != nil {
		p.withoutSharing(err)
		return nil
	}
	p.sharing.door, p.sharing.rings, machine.Entered = door, door.Rings(), p.entered
	return []loop.Carrier{p.sharing.rings}
}

func (p *process) withoutSharing(reason error) {
	level := slog.LevelInfo
	if p.transports.Names(setting.SHM) {
		level = slog.LevelWarn
	}
	p.Logger.Log(context.Background(), level, "shared memory: not used for collectives", "reason", reason)
}

// entered is called as each epoch begins. Ranks of one host get rings to each other, and a group that is all
// on one host gets an engine.
func (p *process) entered(g *rank.Group, cards []wire.Card) rank.Engine {
	p.sharing.rings.Meet(cards, g.Rank())
	if len(cards) == 1 || slices.ContainsFunc(cards, func(c wire.Card) bool { return c.Host != cards[0].Host }) {
		return nil
	}
	e := &engine{process: p, group: g, work: make(chan *rank.Operation, 1)}
	attaching, stop := context.WithTimeout(context.Background(), p.DeadAfter)
	e.stopAttaching = stop
	p.sharing.engines.Go(func() { e.serve(attaching, cards[0].Nonce) })
	return e
}

func (s *sharing) carried() uint64 {
	if s.rings == nil {
		return 0
	}
	return s.rings.Carried()
}

// close follows the Machine's, which has released every engine.
func (s *sharing) close() {
	if s.engines.Wait(); s.door != nil {
		s.door.Close()
	}
}

// An engine runs one group's collectives in shared memory: on the caller's goroutine if that is waiting with
// nothing ahead of it, and otherwise on its own.
type engine struct {
	process       *process
	group         *rank.Group
	core          *shm.Engine
	stopAttaching func()
	work          chan *rank.Operation
	performing    sync.WaitGroup
	released      atomic.Bool
	caller        *rank.Operation // one that its caller offers to perform; guarded by the loop
	unwatched     unwatched       // belongs to whoever performs
}

// unwatched is a blocking call under way whose context nobody watches yet, or zero.
type unwatched struct {
	ctx     context.Context
	group   *Group
	request *Request
}

func (e *engine) serve(attaching context.Context, owner wire.Nonce) {
	p, g := e.process, e.group
	p.sharing.starting.Wait()
	defer p.sharing.door.Withdraw(g.Epoch())
	core, err := p.sharing.door.Attach(attaching, shm.Config{
		Epoch: g.Epoch(), Rank: g.Rank(), Size: g.Size(), Owner: owner, Kernels: p.node.Kernels,
		Progressed: func() { p.loop.Do(g.Progressed) }, Lingering: e.watch,
	})
	if err != nil && !e.released.Load() {
		p.withoutSharing(err)
	}
	e.core = core
	p.loop.Do(func(now packet.Time) { g.Attached(now, err == nil) })
	for op := range e.work {
		e.perform(op)
	}
	if e.performing.Wait(); err == nil {
		core.Close()
	}
}

func (e *engine) perform(op *rank.Operation) {
	defer e.performing.Done()
	var unlike []wire.Call
	err := e.core.Run(shm.Call{Signature: op.Signature, Dst: op.Dst, Src: op.Src})
	e.unwatched = unwatched{}
	if mismatch, ok := errors.AsType[*shm.MismatchError](err); ok {
		unlike = mismatch.Calls
	}
	e.process.loop.Do(func(now packet.Time) { e.group.Performed(now, unlike) })
}

func (e *engine) watch() {
	if u := e.unwatched; u.request != nil {
		u.group.watch(u.ctx, u.request)
		e.unwatched = unwatched{}
	}
}

// Perform implements rank.Engine.
func (e *engine) Perform(op *rank.Operation) {
	if e.performing.Add(1); op == e.caller {
		e.caller = nil
	} else {
		e.work <- op
	}
}

// Interrupt implements rank.Engine.
func (e *engine) Interrupt() { e.core.Interrupt() }

// Release implements rank.Engine.
func (e *engine) Release() {
	e.released.Store(true)
	e.stopAttaching()
	close(e.work)
}

// engineFor returns the engine that is likely to get a call, or nil.
func (g *Group) engineFor(c call) *engine {
	if e, ok := g.inner.Engine().(*engine); ok && c.signature.Collective < wire.Send && !e.released.Load() {
		return e
	}
	return nil
}

// spareRequests serve blocking calls, which in shared memory take little longer than allocating one.
var spareRequests = sync.Pool{New: func() any {
	r := new(Request)
	r.op.Done = r.finish
	return r
}}

// call is Group.call. With nothing ahead of it, it wakes no goroutine, and watches ctx only if it takes a while.
func (e *engine) call(ctx context.Context, g *Group, c call) error {
	r, lent := spareRequests.Get().(*Request), false
	*r = Request{op: rank.Operation{Signature: c.signature, Dst: c.dst, Src: c.src, Done: r.op.Done}}
	e.process.loop.Do(func(now packet.Time) {
		e.caller = &r.op
		g.begin(ctx, now, r)
		if lent, e.caller = e.caller == nil, nil; !lent && !r.finished {
			r.done = make(chan struct{})
			g.watch(ctx, r)
		}
	})
	if lent {
		e.unwatched = unwatched{ctx, g, r}
		e.perform(&r.op)
	} else if r.done != nil {
		return r.Wait()
	}
	err := r.err
	if r.unwatch == nil { // or a cancellation may still be on its way to r
		spareRequests.Put(r)
	}
	return err
}
