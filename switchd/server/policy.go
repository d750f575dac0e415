package server

import (
	"log/slog"
	"reflect"
	"sync"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/site/qosfile"
)

// policy follows a policy file.
type policy struct {
	path string
	log  *slog.Logger

	mu           sync.Mutex
	inUse, found *qos.Policy // the latter at the last look
}

// ReloadQoS reads Config.QoSFile now, as happens by itself when it changes. Jobs are not disturbed, and after
// an error the policy is as before.
func (s *Server) ReloadQoS() error { return s.reloadPolicy(false) }

// reloadPolicy can wait for a second look to find the same, since half a file may be a sound one.
func (s *Server) reloadPolicy(twice bool) error {
	p := s.policy
	p.mu.Lock()
	defer p.mu.Unlock()
	found, err := qosfile.Load(p.path)
	steady := !twice || reflect.DeepEqual(found, p.found)
	p.found = found
	if err != nil || !steady || reflect.DeepEqual(found, p.inUse) {
		return err
	}
	p.inUse = found
	s.datapath.each(func(now packet.Time, m *relay.Switch) { m.SetPolicy(now, found) })
	p.log.Info("policy changed", "file", p.path)
	return nil
}
