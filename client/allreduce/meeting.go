package allreduce

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/site/launch"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/local"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

const (
	firstTend = 2 * time.Millisecond
	lastTend  = 200 * time.Millisecond
	// portGrace lets an earlier run of the job finish with the rendezvous port.
	portGrace = time.Second
)

// A meeting keeps up this process's part of the meeting point, where that is not a switch: it posts or
// reads the card on the local socket, and serves the rendezvous address. Both move with rank 0.
type meeting struct {
	*settings
	plan      *plan
	card      *wire.Card              // this process's
	withAgent func(func(*join.Agent)) // holds the loop meanwhile
	began     time.Time
	fail      func(error)

	kin       *launch.Kin // while this process is joining a job that has no name
	post      *local.Post
	directory *loop.Loop

	changed chan struct{}
	quit    context.CancelFunc
	running sync.WaitGroup
}

func startMeeting(p *process, plan *plan, fail func(error)) *meeting {
	ctx, quit := context.WithCancel(context.Background())
	m := &meeting{settings: p.settings, plan: plan, card: &p.node.Card, began: time.Now(), fail: fail, changed: make(chan struct{}, 1), quit: quit}
	m.withAgent = func(use func(*join.Agent)) { p.loop.Do(func(packet.Time) { use(p.node.Agent()) }) }
	if plan.meet == nil {
		m.kin = plan.kin
		m.running.Go(func() { m.keep(ctx) })
	}
	m.running.Go(func() { p.followNames(ctx, plan) })
	return m
}

// review makes the meeting look at its role again, after the membership has changed.
func (m *meeting) review() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *meeting) stop() {
	m.quit()
	m.running.Wait()
	m.leaveKin()
	if m.post != nil {
		m.post.Close()
	}
	if m.directory != nil {
		m.directory.Stop()
	}
}

func (m *meeting) keep(ctx context.Context) {
	for pause := firstTend; ; pause = min(2*pause, lastTend) {
		var again <-chan time.Time
		if unfinished, err := m.tend(); err != nil {
			m.fail(err)
			return
		} else if unfinished {
			again = time.After(pause)
		}
		select {
		case <-again:
		case <-m.changed:
		case <-ctx.Done():
			return
		}
	}
}

// tend does what this process's role asks for now, and reports whether something is to be tried again.
func (m *meeting) tend() (unfinished bool, err error) {
	var role join.Role
	m.withAgent(func(a *join.Agent) { role = a.Role() })
	for _, tend := range []func(join.Role) (bool, error){m.tendKin, m.tendLocal, m.tendRendezvous} {
		again, err := tend(role)
		if err != nil {
			return false, err
		}
		unfinished = unfinished || again
	}
	return unfinished, nil
}

// tendKin ends a wait for ranks that have been refused.
func (m *meeting) tendKin(role join.Role) (unfinished bool, err error) {
	if m.kin == nil || !role.Seeking {
		m.leaveKin()
		return false, nil
	}
	return true, m.kin.Check()
}

func (m *meeting) leaveKin() {
	if m.kin != nil {
		m.kin.Done()
		m.kin = nil
	}
}

func (m *meeting) tendLocal(role join.Role) (unfinished bool, err error) {
	if !m.plan.local {
		return false, nil
	}
	name := m.naming().local()
	if role.Owner && m.post == nil {
		m.post, err = local.Open(name, m.card)
		taken := errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EWOULDBLOCK) // whoever has it is found below
		if err != nil && !taken && role.Seeking {
			return false, fmt.Errorf("cannot open the socket at which this machine's ranks meet: %w", err)
		}
	} else if !role.Owner && m.post != nil {
		m.post.Close()
		m.post = nil
	}
	if m.post != nil || !role.Seeking {
		return role.Owner && m.post == nil, nil
	}
	var owner *wire.Card
	if owner, err = local.Find(name); err == nil {
		m.withAgent(func(a *join.Agent) { a.Found(owner) })
	}
	return true, err
}

// tendRendezvous serves the rendezvous address if this process owns the job. A replacement tries too: it may
// have been started where the old rank 0 ran, and then the new one, elsewhere, can only be found through it.
func (m *meeting) tendRendezvous(role join.Role) (unfinished bool, err error) {
	if m.plan.rendezvous == nil {
		return false, nil
	}
	serves := role.Owner || role.Seeking && m.Replacement
	if m.plan.launched {
		serves = m.launch.Keeper && (role.Owner || role.Seeking)
	}
	if m.directory != nil || !serves {
		return false, nil
	}
	m.directory, err = m.serveRendezvous()
	switch inUse := errors.Is(err, syscall.EADDRINUSE); {
	case err == nil || !role.Seeking || m.Replacement:
		return err != nil, nil
	case inUse && (time.Since(m.began) < portGrace || m.served()):
		return true, nil
	case m.plan.launched && (len(m.plan.switches) > 0 || m.launch.Host == launch.Localhost):
		return true, nil // the ranks may meet without it
	case m.plan.launched:
		return false, fmt.Errorf("cannot meet where %s implies: %w: set BRAID_RENDEZVOUS or BRAID_SWITCH", m.launch.Launcher, err)
	case !inUse:
		return false, fmt.Errorf("BRAID_RENDEZVOUS must be an address of rank 0's machine: %w: behind NAT, give rank 0 that address as BRAID_ADVERTISE", err)
	}
	return false, fmt.Errorf("BRAID_RENDEZVOUS: %w: choose a port that no other program has", err)
}

// serveRendezvous starts the directory at the rendezvous address, on TCP too where it can.
func (m *meeting) serveRendezvous() (*loop.Loop, error) {
	addr := m.plan.rendezvous.Bind(m.mayLeaveHost())
	conn, err := udp.Listen(addr, udp.Options{Buffer: m.SocketBuffer, Log: m.Logger})
	if err != nil {
		return nil, err
	}
	var carriers []loop.Carrier
	if m.transports.Allows(setting.TCP) {
		switch c, err := tcp.Listen(m.plan.rendezvousOverTCP(conn.Addr()), tcp.Options{Key: m.key, Log: m.Logger, Directory: true}); {
		case err == nil:
			carriers = append(carriers, c)
		case m.transports.OnlyTCP():
			conn.Close()
			return nil, err
		default:
			m.Logger.Info("the rendezvous takes UDP alone", "why", err)
		}
	}
	out := packet.NewOutbox()
	return loop.Start(conn, out, join.NewRendezvous(m.key, setting.Random(), out), carriers...)
}

// served reports whether some directory answers, so that the ranks can meet without this process's.
func (m *meeting) served() (yes bool) {
	directories := m.plan.directories()
	if m.plan.rendezvousOnly {
		directories = m.plan.rendezvous.Addrs
	}
	m.withAgent(func(a *join.Agent) { yes = a.Heard(directories) })
	return yes
}
