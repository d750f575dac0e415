package allreduce

import (
	"cmp"
	"log/slog"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/stream"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// An endpoint is what the groups of a program share if their settings are alike: a port, the carriers, and one loop
// that drives all their Nodes.
type endpoint struct {
	id      wire.Nonce
	loop    *loop.Loop
	sockets tcp.Pair
	tunnels bool
	streams *stream.Carrier
	memory  endpointMemory
	logs    *logs
	log     *slog.Logger

	releaseHostID func()

	// The rest is guarded by the loop.
	mux       *rank.Mux
	processes map[*rank.Node]*process
	switches  []netip.AddrPort // that any of them knows
	overdue   chan struct{}    // closed once the latest flight recorder that was waited for in vain is written
}

// openEndpoint opens one for a first group. Until that is added, the caller has its logger in logs.
func openEndpoint(s *settings, plan *plan, logs *logs) (*endpoint, error) {
	random := setting.Random()
	e := &endpoint{
		id: wire.Nonce(cmp.Or(random.Uint64(), 1)), tunnels: plan.tunnels(s.transports), logs: logs, log: slog.New(logHandler{logs: logs}),
		processes: map[*rank.Node]*process{},
	}
	if err := e.openSockets(s, plan); err != nil {
		return nil, err
	}
	out := packet.NewOutbox()
	e.mux = rank.NewMux(e.id, s.key, random, out)
	carriers := e.openMemory(s)
	if e.sockets.TCP != nil {
		carriers = append(carriers, e.sockets.TCP)
	}
	e.openStreams(s)
	var err error
	if e.loop, err = loop.Start(e.sockets.UDP, out, e.mux, carriers...); err != nil {
		e.memory.close()
		return nil, err
	}
	e.loop.Attach(e.streams)
	e.loop.TimeWakeups(e.mux.Jitter().Woke)
	e.releaseHostID = udp.HoldHostID()
	return e, nil
}

// add gives a process its Node, which starts to join.
func (e *endpoint) add(p *process, machine rank.Config) {
	e.loop.Do(func(packet.Time) {
		p.node = e.mux.Add(machine)
		p.loop = nodeLoop{e.loop, p.node}
		e.processes[p.node] = p
		e.listSwitches()
	})
}

// remove follows the Close of a process's Node.
func (e *endpoint) remove(p *process) {
	e.loop.Do(func(packet.Time) {
		e.mux.Remove(p.node)
		delete(e.processes, p.node)
		e.listSwitches()
		p.host.meet(nil, 0)
	})
}

// listSwitches follows any change to a Node's. The carriers ask about them for each run.
func (e *endpoint) listSwitches() {
	e.switches = nil
	for node := range e.processes {
		for _, addr := range node.KnownSwitches().Addresses() {
			if !e.isSwitch(addr) {
				e.switches = append(e.switches, addr)
			}
		}
	}
}

func (e *endpoint) isSwitch(addr netip.AddrPort) bool { return slices.Contains(e.switches, addr) }

func (e *endpoint) close() {
	e.loop.Stop()
	e.memory.close()
	e.releaseHostID()
}

// A nodeLoop is an endpoint's loop for calls of one Node, which it then gives a turn.
type nodeLoop struct {
	*loop.Loop
	node *rank.Node
}

func (l nodeLoop) Do(f func(now packet.Time)) {
	l.Loop.Do(func(now packet.Time) {
		l.node.Touch()
		f(now)
	})
}

// Spin ends as soon as another caller wants the loop: the peers may be waiting for just that call, in another group.
func (l nodeLoop) Spin(f func(now packet.Time), done func() bool) {
	l.Loop.Spin(func(now packet.Time) {
		l.node.Touch()
		f(now)
	}, func() bool { return done() || l.Contended() })
}
