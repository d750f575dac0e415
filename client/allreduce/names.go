package allreduce

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/braid-collectives/braid/internal/transport/descriptor"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// A name that does not resolve is tried again: its machine, or its Kubernetes service, may still be starting.
const (
	firstLookUp = 50 * time.Millisecond
	lastLookUp  = 2 * time.Second
	// nameGrace is how long Join waits for a name when the ranks can meet without it.
	nameGrace = 2 * time.Second
)

// A name is a host:port from the settings.
type name struct {
	source, text string
	rendezvous   bool
	endpoint     udp.Endpoint // with no address until it has resolved
	err          error
}

func (n *name) resolved() bool { return len(n.endpoint.Addrs) > 0 }

// A resolver turns names into addresses that this process may use.
type resolver struct {
	resolve      func(context.Context, string) (udp.Endpoint, error)
	mayLeaveHost bool
	usesSwitches bool
	timeout      time.Duration
	log          *slog.Logger
}

func (s *settings) resolver() resolver {
	return resolver{resolve: s.lookUp, mayLeaveHost: s.mayLeaveHost(), usesSwitches: s.transports.UseSwitches(), timeout: s.Timeout, log: s.Logger}
}

// lookUp tries a name once, and returns an error only if trying again would not help.
func (r resolver) lookUp(ctx context.Context, n *name) error {
	e, err := r.resolve(ctx, n.text)
	if _, absent := errors.AsType[*net.DNSError](err); absent {
		if n.err == nil || ctx.Err() == nil {
			n.err = about(n.source, descriptor.Explain(err))
		}
		return nil
	}
	switch {
	case err != nil:
	case e.Addrs[0].Port() == 0:
		err = fmt.Errorf("%q has port 0, which nobody can be reached on", n.text)
	case !r.mayLeaveHost && !e.Dialable().Loopback():
		err = fmt.Errorf("%q is not a loopback address, and %w", n.text, errNoKey)
	case n.rendezvous && e.Addrs[0].Addr().IsUnspecified():
		err = fmt.Errorf("%q does not say where rank 0 is: give its host's name or address", n.text)
	default:
		n.endpoint, n.err = e, nil
	}
	return about(n.source, err)
}

var errNoKey = errors.New("there is no key: set BRAID_KEY_FILE, or BRAID_INSECURE=1 on a network that you trust")

// await returns once all names have resolved or, after a grace, once the ranks can meet.
func (r resolver) await(ctx context.Context, names []name, canMeet bool) error {
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	began, reportAt := time.Now(), firstReport
	grace := min(nameGrace, r.timeout/2)
	if canMeet && !r.usesSwitches {
		grace = 0 // nothing would be sent to those addresses
	}
	for pause := firstLookUp; ; pause = min(2*pause, lastLookUp) {
		var missing error
		for i := range names {
			if n := &names[i]; !n.resolved() {
				if err := r.lookUp(limited, n); err != nil {
					return err
				}
				missing = errors.Join(missing, n.err)
				canMeet = canMeet || n.resolved()
			}
		}
		switch waited := time.Since(began); {
		case missing == nil:
			return nil
		case canMeet && waited >= grace:
			r.log.Warn("joining without an address for now", "why", missing)
			return nil
		case waited >= reportAt:
			r.log.Warn("joining: still waiting for an address", "why", missing, "waited", waited.Round(time.Second))
			reportAt += min(3*reportAt, lastReport)
		}
		if !sleep(limited, pause) {
			return unresolved(ctx, missing, time.Since(began))
		}
	}
}

func unresolved(ctx context.Context, missing error, waited time.Duration) error {
	late := &TimeoutError{detail: fmt.Sprintf("gave up joining after %v: %v", waited.Round(100*time.Millisecond), missing)}
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", late, ctx.Err())
	}
	return late
}

// sleep reports whether it lasted the whole time.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
