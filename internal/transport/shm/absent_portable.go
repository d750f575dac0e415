//go:build !linux || portable

package shm

import (
	"context"
	"errors"
	"log/slog"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

// Open fails: there is no memfd or futex here.
func Open(wire.Nonce, *slog.Logger) (*Listener, error) { return nil, errors.New("it needs Linux") }

// None of these is ever made here. They let callers compile.
type (
	Listener struct{ listener }
	Engine   struct{ engine }
	Rings    struct{ rings }
)

type listener interface {
	Attach(context.Context, Config) (*Engine, error)
	Withdraw(wire.Epoch)
	Rings() *Rings
	Close()
}

type engine interface {
	Run(Call) error
	Interrupt()
	Close()
}

type rings interface {
	Meet([]wire.Card, int)
	Open(*poll.Set, func(func(packet.Time))) error
	Read(packet.Time, func(packet.Path, []byte)) bool
	Send(packet.Time, packet.Run) bool
	Flush(packet.Time)
	Doze(packet.Time) packet.Time
	Close()
}
