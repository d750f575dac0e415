package allreduce

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/shm"
	"github.com/braid-collectives/braid/wire"
)

// host is what a process has in order to share memory with others on its host. Its listener is nil if it has nothing.
type host struct {
	listener *shm.Listener
	unusable error // why, unless shm is excluded
	rings    *shm.Rings
	starting sync.WaitGroup // until the process has its loop, which may run before that
	backends sync.WaitGroup
}

// openHost lets the Machine use shared memory, unless that is excluded or cannot work here, and returns its carrier.
func (p *process) openHost(machine *rank.Config) []loop.Carrier {
	if !p.transports.Allows(setting.SHM) {
		return nil
	}
	listener, err := shm.Open(machine.Card.Nonce, p.Logger)
	if err != nil {
		p.host.unusable = err
		p.withoutSharedMemory(err)
		return nil
	}
	p.host.listener, p.host.rings = listener, listener.Rings()
	machine.Entered = p.entered
	return []loop.Carrier{p.host.rings}
}

func (p *process) withoutSharedMemory(reason error) {
	level := slog.LevelInfo
	if p.transports.Names(setting.SHM) {
		level = slog.LevelWarn
	}
	p.Logger.Log(context.Background(), level, "shared memory: not used for collectives", "reason", reason)
}

// entered is called as each epoch begins. Ranks of one host get rings to each other, and a group that is all
// on one host is offered shared memory for its collectives.
func (p *process) entered(g *rank.Group, cards []wire.Card) rank.Memory {
	p.host.rings.Meet(cards, g.Rank())
	if len(cards) == 1 || slices.ContainsFunc(cards, func(c wire.Card) bool { return c.Host != cards[0].Host }) {
		return nil
	}
	attaching, stop := context.WithTimeout(context.Background(), p.DeadAfter)
	m := &sharedMemory{process: p, group: g, stopAttaching: stop, work: make(chan *Request, 1)}
	p.host.backends.Go(func() { m.serve(attaching, cards[0].Nonce) })
	return m
}

func (h *host) carried() uint64 {
	if h.rings == nil {
		return 0
	}
	return h.rings.Carried()
}

// close follows the Machine's, which has released every backend.
func (h *host) close() {
	h.backends.Wait()
	if h.listener != nil {
		h.listener.Close()
	}
}
