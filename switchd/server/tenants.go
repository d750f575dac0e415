package server

import (
	"errors"
	"log/slog"
	"reflect"
	"sync"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/wire"
)

// tenants follows a directory of keys.
type tenants struct {
	dir      string
	operator wire.Key
	log      *slog.Logger

	mu   sync.Mutex
	keys []join.Credential
	byID map[wire.KeyID][]wire.Key // nil until it is needed
}

func readTenants(cfg Config, operator wire.Key) (t *tenants, err error) {
	t = &tenants{dir: cfg.TenantDir, operator: operator, log: cfg.Logger}
	switch {
	case t.dir == "":
	case cfg.KeyFile == "":
		err = errors.New("tenants need the operator's key too, or anyone could pose as a switch: give --key-file")
	default:
		t.keys, err = keyfile.ReadTenants(t.dir, operator)
	}
	return t, err
}

// withID spares a stranger's connection a MAC for each tenant.
func (t *tenants) withID(id wire.KeyID) []wire.Key {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[wire.KeyID][]wire.Key{}
		for _, c := range t.keys {
			t.byID[c.Key.ID()] = append(t.byID[c.Key.ID()], c.Key)
		}
	}
	return t.byID[id]
}

// ReloadTenants reads Config.TenantDir now, as happens by itself every second. After an error the keys
// are as before.
func (s *Server) ReloadTenants() error {
	t := s.tenants
	if t.dir == "" {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	keys, err := keyfile.ReadTenants(t.dir, t.operator)
	if err != nil || reflect.DeepEqual(keys, t.keys) {
		return err
	}
	t.keys, t.byID = keys, nil
	s.datapath.each(func(now packet.Time, m *relay.Switch) { m.SetTenants(now, keys) })
	t.log.Info("tenants' keys changed", "keys", len(keys))
	return nil
}
