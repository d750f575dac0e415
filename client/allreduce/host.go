package allreduce

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/shm"
	"github.com/braid-collectives/braid/wire"
)

// endpointMemory is what an endpoint has in order to share memory with others on its host. Its listener is nil if it has nothing.
type endpointMemory struct {
	listener   *shm.Listener
	unusable   error // why, unless shm is excluded
	rings      *shm.Rings
	neighbours neighbours // guarded by the loop
}

// openMemory opens that, unless it is excluded or cannot work here, and returns its carrier.
func (e *endpoint) openMemory(s *settings) []loop.Carrier {
	m := &e.memory
	if !s.transports.Allows(setting.SHM) {
		return nil
	}
	if m.listener, m.unusable = shm.Open(e.id, e.log); m.unusable != nil {
		return nil
	}
	m.rings = m.listener.Rings()
	return []loop.Carrier{countedRings{m.rings, e}}
}

func (m *endpointMemory) close() {
	if m.listener != nil {
		m.listener.Close()
	}
}

// countedRings count each run that they carry for the process that sent it.
type countedRings struct {
	*shm.Rings
	endpoint *endpoint
}

func (r countedRings) Send(now packet.Time, run packet.Run) bool {
	if !r.Rings.Send(now, run) {
		return false
	}
	_, sender, _ := wire.Peek(run.Bytes) // the rings take nothing that fails
	if p := r.endpoint.processes[r.endpoint.mux.NodeOf(sender.Token)]; p != nil {
		p.host.runs++
	}
	return true
}

// host is a process's use of its endpoint's shared memory.
type host struct {
	*endpointMemory
	starting sync.WaitGroup // until the process has its loop, which may run before that
	backends sync.WaitGroup

	// The rest is guarded by the loop.
	near []wire.Card // the other ranks on this host
	runs uint64
}

// useMemory lets the Machine use shared memory, if the endpoint has any.
func (p *process) useMemory(machine *rank.Config) {
	p.host.endpointMemory = &p.lease.memory
	if p.host.listener != nil {
		machine.Entered = p.entered
	} else if p.host.unusable != nil {
		p.withoutSharedMemory(p.host.unusable)
	}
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
	p.host.meet(cards, g.Rank())
	if len(cards) == 1 || slices.ContainsFunc(cards, func(c wire.Card) bool { return c.Host != cards[0].Host }) {
		return nil
	}
	attaching, stop := context.WithTimeout(context.Background(), p.DeadAfter)
	m := &sharedMemory{process: p, group: g, stopAttaching: stop, work: make(chan *Request, 1)}
	p.host.backends.Go(func() { m.serve(attaching, cards[0].Home()) })
	return m
}

// meet gives the rings the members of the process's latest epoch, or none.
func (h *host) meet(cards []wire.Card, self int) {
	old := h.near
	h.near = nil
	for r, card := range cards {
		if r != self && card.Host == cards[self].Host {
			h.near = append(h.near, card)
		}
	}
	if h.neighbours.replace(old, h.near) {
		all := h.neighbours.cards
		if len(all) > 0 {
			all = append([]wire.Card{{Host: all[0].Host}}, all...) // the first stands for this endpoint
		}
		h.rings.Meet(all, 0)
	}
}

func (h *host) carried() uint64 { return h.runs }
