package allreduce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/rank"
)

// ErrNoSwitch is from a Join with Config.RequireSwitch.
var ErrNoSwitch = errors.New("BRAID_REQUIRE_SWITCH is set, and no switch is in use")

// checkRequiredSwitch refuses at once what no waiting would cure.
func (s *settings) checkRequiredSwitch(plan *plan) error {
	switch {
	case !s.RequireSwitch:
	case !plan.hasSwitch():
		return fmt.Errorf("%w: neither BRAID_SWITCH nor BRAID_SWITCH_MAP names one", ErrNoSwitch)
	case !s.transports.UseSwitches():
		return fmt.Errorf("%w: BRAID_TRANSPORT is %q, which allows none", ErrNoSwitch, s.Transport)
	}
	return nil
}

// insist waits for a switch, if one is required. The setup gives switches only a moment, since a job can take one
// into use later.
func (p *process) insist(ctx context.Context, g *rank.Group) error {
	if !p.RequireSwitch {
		return nil
	}
	patience := min(p.DeadAfter, p.Timeout)
	timeout, tick := time.NewTimer(patience), time.NewTicker(20*time.Millisecond)
	defer timeout.Stop()
	defer tick.Stop()
	for {
		lack := p.switchLack(g)
		if lack == "" {
			return nil
		}
		select {
		case <-tick.C:
		case <-timeout.C:
			return fmt.Errorf("allreduce: %w after %v: %s", ErrNoSwitch, patience, lack)
		case <-ctx.Done():
			return fmt.Errorf("allreduce: %w: %s: %w", ErrNoSwitch, lack, ctx.Err())
		}
	}
}

// switchLack says why no switch is in use, or nothing if one is.
func (p *process) switchLack(g *rank.Group) (lack string) {
	p.loop.Do(func(packet.Time) {
		switch addrs := p.node.KnownSwitches().Addresses(); {
		case g.Switched():
		case len(addrs) == 0:
			lack = "the name of no switch has resolved"
		case p.node.Stats().Switches > 0:
			lack = fmt.Sprintf("this rank is served at %v, but some other ranks are not", addrs)
		default:
			lack = fmt.Sprintf("none at %v serves this rank, and the log has why", addrs)
		}
	})
	return lack
}
