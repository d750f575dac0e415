//go:build !linux

package xdp

import (
	"errors"
	"log/slog"
	"net/netip"

	"github.com/braid-collectives/braid/internal/transport/loop"
)

// Open fails: only Linux has AF_XDP.
func Open([]string, netip.AddrPort, *slog.Logger, ...uint16) (loop.Carrier, error) {
	return nil, errors.New("xdp: only Linux has AF_XDP: leave out --xdp")
}
