// Package shard is what every part of a switch is given: who the switch is, and where its packets go.
package shard

import (
	"log/slog"
	"math/rand/v2"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Self is one shard of a switch. Its fields do not change once the parts have it.
type Self struct {
	ID             wire.Nonce // the same in all shards, and random at each start
	Name           string
	Index, Further uint8 // this shard's number, and how many the switch has beyond the first
	Encrypt        bool
	Out            *packet.Outbox
	Port           *hop.Port
	Drops          *packet.Drops
	Random         *rand.Rand
	Log            *slog.Logger
}

// Sender is how the shard names itself in the packets of a job or a link.
func (s *Self) Sender(token wire.Token) wire.Sender {
	return wire.Sender{Token: token, Rank: s.ID.Tag(), Switch: true, Shard: s.Index}
}

// Tell sends a control packet over a hop, on every rail.
func (s *Self) Tell(h *hop.Hop, m wire.Message) {
	for path := range h.Paths() {
		s.Port.Control(h.Seal, path, wire.AppendControl(s.Out.Tail(), h.Self, m))
	}
}

// New returns a lone shard that logs nothing, with a port of the given buffer.
func New(id wire.Nonce, out *packet.Outbox, buffer int) *Self {
	return &Self{ID: id, Out: out, Port: hop.NewPort(out, buffer), Drops: new(packet.Drops), Log: slog.New(slog.DiscardHandler)}
}
