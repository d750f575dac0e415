//go:build !linux

package fanout

import (
	"errors"
	"log/slog"
	"net/netip"

	"github.com/braid-collectives/braid/internal/transport/udp"
)

// Fanout exists only on Linux.
type Fanout struct{}

// Open always fails.
func Open(netip.AddrPort, int, *slog.Logger) (*Fanout, error) {
	return nil, errors.New("fan-out in the kernel needs Linux")
}

// Sender returns no Cloner.
func (*Fanout) Sender(int, func() (sent, resent uint64), ...uint16) udp.Cloner { return nil }

// Cloned is always 0.
func (*Fanout) Cloned() uint64 { return 0 }

// Close has nothing to release.
func (*Fanout) Close() {}
