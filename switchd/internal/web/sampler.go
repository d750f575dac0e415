package web

import (
	"context"
	"sync"
	"time"

	"github.com/braid-collectives/braid/switchd/server"
)

const (
	minKeep = 200 * time.Millisecond
	// A sample is kept for so many times as long as it took, which bounds the share of the switch's time that HTTP gets.
	keepFactor = 50
	maxKeep    = 2 * time.Second
)

// A sampler stands between any number of requests and the switch, whose packets wait while it gives its status.
type sampler struct {
	take     func() server.Status
	patience time.Duration

	mu      sync.Mutex
	current *sample
}

type sample struct {
	taken  chan struct{} // closed once the rest is set
	status server.Status
	stale  time.Time
}

// latest returns a status that must not be changed, or nil if the switch gives none in time.
func (s *sampler) latest(ctx context.Context) *server.Status {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	current := s.renew()
	select {
	case <-current.taken:
		return &current.status
	case <-ctx.Done():
		return nil
	}
}

func (s *sampler) renew() *sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || s.current.expired() {
		next := &sample{taken: make(chan struct{})}
		s.current = next
		go func() {
			started := time.Now()
			next.status = s.take()
			next.stale = time.Now().Add(min(max(keepFactor*time.Since(started), minKeep), maxKeep))
			close(next.taken)
		}()
	}
	return s.current
}

func (s *sample) expired() bool {
	select {
	case <-s.taken:
		return time.Now().After(s.stale)
	default:
		return false
	}
}
