package server

import (
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/tcp"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// backlogShare is the part of the memory limit that may wait to be sent through tunnels.
const backlogShare = 16

// bindPair takes the switch's port: for TCP too, if that can be had, to answer Lookups and take tunnels there.
func bindPair(cfg Config, off setting.Disabled, t *tenants) (tcp.Pair, error) {
	listen := func() (*udp.Conn, error) { return bind(cfg, cfg.KeyFile != "" || cfg.Insecure, off) }
	sockets, err := tcp.ListenPair(listen, tcp.Options{
		Key: t.operator, OtherKeys: t.withID, Log: cfg.Logger, Directory: true,
		Hub: &tcp.Hub{Backlog: int(cfg.Memory / backlogShare), Sealed: cfg.Encrypt},
	})
	if sockets.NoTCP != nil {
		cfg.Logger.Warn("ranks that have no UDP cannot use this switch", "error", sockets.NoTCP)
	}
	return sockets, err
}

func carriers(sockets tcp.Pair) []loop.Carrier {
	if sockets.TCP == nil {
		return nil
	}
	return []loop.Carrier{sockets.TCP}
}
