package server

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
)

// Crowd does what the first shard's loop does when it has been busy.
func (s *Server) Crowd() { s.datapath.shards[0].loop.Do(s.datapath.shards[0].machine.Crowd) }

// StatusAfter runs the first shard's timers through so much time in which nothing arrives. The Server is of no use afterwards.
func (s *Server) StatusAfter(d time.Duration) (status Status) {
	first := s.datapath.shards[0]
	first.do(func(now packet.Time, m *relay.Switch) {
		for at := now; at <= now+d; at += time.Second {
			m.Expire(at)
			first.out.Drain(func(packet.Path, []byte) {})
		}
		status = describe(now+d, m.View())
	})
	return status
}
