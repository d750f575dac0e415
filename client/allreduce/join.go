package allreduce

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/internal/transport/descriptor"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// The log says whom Join is waiting for after firstReport, and then ever more rarely.
const (
	firstReport = time.Second
	lastReport  = time.Minute
)

// A process is one rank of one job, through all the groups that Shrink and Grow make of it: a Node on an endpoint.
type process struct {
	*settings
	lease   *lease
	sockets tcp.Pair // the endpoint's
	node    *rank.Node
	loop    nodeLoop
	meeting *meeting
	host    host
	dialler dialler
	saved   chan struct{} // closed once the flight recorder is written; guarded by the loop
}

type outcome struct {
	group *rank.Group
	err   error
}

// Join waits until all ranks of the job have called it, and returns their group. Ranks and switches may
// start in any order. The context governs Join alone, not the group.
//
// If some rank has not come by the context's deadline or the Timeout, the error is a *TimeoutError that names it.
func Join(ctx context.Context, cfg Config) (*Group, error) { return JoinWith(ctx, cfg, nil) }

// JoinWith is Join for ranks that find each other through meet, and not at a switch, at a rendezvous or by
// the job's name. Switches still carry their data. With a nil meet it is Join.
func JoinWith(ctx context.Context, cfg Config, meet MeetFunc) (*Group, error) {
	if err := checkDescriptors(); err != nil {
		return nil, err
	}
	release := udp.HoldHostID() // a job's name may have it too
	defer release()
	s, plan, err := cfg.prepare(ctx, meet)
	if _, late := errors.AsType[*TimeoutError](err); late {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("allreduce: %w", descriptor.Explain(err))
	}
	return s.join(ctx, plan, nil)
}

// join is also how Split makes a subgroup, from a copy of the settings and the plan, and its parent's lease.
func (s *settings) join(ctx context.Context, plan *plan, parent *lease) (*Group, error) {
	var interfaces udp.Interfaces
	err := cmp.Or(s.checkRequiredSwitch(plan), s.chooseKey(plan))
	if err == nil {
		interfaces, err = udp.ListInterfaces()
	}
	if err == nil {
		err = s.addressing.checkInterfaces(interfaces, s.mayLeaveHost(), s.standIns.sourceOf("BRAID_INTERFACES"), s.Logger)
	}
	if err != nil {
		return nil, fmt.Errorf("allreduce: %w", descriptor.Explain(err))
	}
	ticket, err := s.awaitTicket(ctx, plan.meet)
	if err != nil {
		return nil, descriptor.Explain(err)
	}
	nonce := wire.Nonce(setting.Random().Uint64())
	lease, err := takeLease(s, plan, s.naming().jobID(plan, ticket.ownerOr(nonce)), parent)
	if err != nil {
		return nil, fmt.Errorf("allreduce: %w", descriptor.Explain(err))
	}
	joined := make(chan outcome, 3) // room for the Machine's, the meeting's and the tcp carrier's
	p := startProcess(s, lease, plan, s.machine(nonce, plan, interfaces, lease.sockets.UDP), joined)
	var inner *rank.Group
	if err = p.passTicket(ctx, plan.meet, ticket); err == nil {
		stop := p.followTickets(ctx, plan.meet)
		inner, err = p.await(ctx, joined)
		stop()
	}
	if err == nil {
		err = p.insist(ctx, inner)
	}
	if err == nil {
		err = p.announce(inner, plan)
	}
	if err != nil {
		err = p.explain(err)
		_ = p.close()
		return nil, err
	}
	return p.newGroup(inner), nil
}

func (cfg Config) prepare(ctx context.Context, meet MeetFunc) (*settings, *plan, error) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return nil, nil, errors.New("this machine is big-endian, and tensors travel little-endian")
	}
	s, err := cfg.settle(meet)
	if err != nil {
		return nil, nil, err
	}
	s.standIns.log(s.Logger)
	plan, err := s.plan(ctx, meet)
	return s, plan, err
}

func startProcess(s *settings, l *lease, plan *plan, machine rank.Config, joined chan<- outcome) *process {
	p := &process{settings: s, lease: l, sockets: l.sockets}
	fail := func(err error) { joined <- outcome{nil, err} }
	machine.Joined = func(g *rank.Group, err error) {
		p.dialler.sought = nil
		joined <- outcome{g, err}
	}
	p.diagnose(&machine)
	p.useMemory(&machine)
	p.useTCP(plan, &machine, fail)
	p.useWays(&machine)
	p.host.starting.Add(1)
	defer p.host.starting.Done()
	l.add(p, machine)
	p.meeting = startMeeting(p, plan, fail)
	return p
}

func (s *settings) machine(nonce wire.Nonce, plan *plan, interfaces udp.Interfaces, conn *udp.Conn) rank.Config {
	cfg := rank.Config{
		Config: join.Config{
			Job: s.Job, Names: s.naming().at(plan), Rank: wire.Rank(s.Rank), Size: s.WorldSize, Replacement: s.Replacement,
			Directories: plan.directories(), Places: plan.places(), Key: s.key, Encrypt: s.Encrypt, Random: setting.Random(),
			Card: wire.Card{
				Nonce: nonce, Host: udp.HostID(), Leaf: topology.LeafID(s.place.Leaf), Name: printable.Text(s.place.Node, wire.MaxName),
				Rails: s.addressing.rails(interfaces, conn.Addr(), plan.directories()),
			},
		},
		Kernels: kernel.Best(), Buffer: conn.Buffer(), Overflows: conn.Overflows, Level: uint8(s.ServiceLevel), QPs: s.QPs, Timeout: s.Timeout, DeadAfter: s.DeadAfter, Log: s.Logger,
		StaticQPs: s.StaticQPs, MinStripes: s.MinStripes, SwitchOnly: !s.transports.Allows(setting.Direct),
	}
	if plan.meet != nil {
		cfg.Directories, cfg.Vouched = nil, true
	}
	if s.off.SIMD {
		cfg.Kernels = kernel.Scalar()
	}
	for i := 0; s.transports.UseSwitches() && i < len(plan.switches); i++ {
		cfg.Switches = append(cfg.Switches, interfaces.Towards(plan.switches[i]))
	}
	s.Logger.Debug("joining", "rank", s.Rank, "size", s.WorldSize, "rails", cfg.Card.Rails)
	return cfg
}

func (p *process) await(ctx context.Context, joined <-chan outcome) (*rank.Group, error) {
	began, pause := time.Now(), firstReport
	timeout, report := time.NewTimer(p.Timeout), time.NewTimer(pause)
	defer timeout.Stop()
	defer report.Stop()
	for {
		select {
		case o := <-joined:
			if o.err != nil {
				return nil, p.joinError(o.err)
			}
			return o.group, nil
		case <-report.C:
			_, words, _ := p.progress()
			p.Logger.Warn("joining: "+words, "waited", time.Since(began).Round(time.Second))
			pause = min(3*pause, lastReport)
			report.Reset(pause)
		case <-timeout.C:
			return nil, p.late(began)
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", p.late(began), ctx.Err())
		}
	}
}

// close leaves the job, and frees all that the process holds: its endpoint too, if it is the last there.
func (p *process) close() error {
	p.meeting.stop()
	left := make(chan error, 1)
	p.loop.Do(func(now packet.Time) { p.node.Close(now, func(err error) { left <- err }) })
	err := <-left
	p.host.backends.Wait() // the Node has released them all
	p.lease.remove(p)
	p.lease.release()
	return publicError(err)
}
