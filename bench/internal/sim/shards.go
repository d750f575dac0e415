package sim

import (
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/qos"
	"github.com/braid-collectives/braid/internal/proto/relay"
	"github.com/braid-collectives/braid/wire"
)

// shards is the shards of one switch as one Machine, steered as the kernel steers them.
type shards []*relay.Switch

func (all shards) Receive(now packet.Time, from packet.Path, datagram []byte) {
	_, sender, _ := wire.Peek(datagram)
	if int(sender.Shard) >= len(all) {
		sender.Shard = 0
	}
	all[sender.Shard].Receive(now, from, datagram)
}

func (all shards) Expire(now packet.Time) {
	for _, s := range all {
		s.Expire(now)
	}
}

func (all shards) Transmit(now packet.Time) (more bool) {
	for _, s := range all {
		more = s.Transmit(now) || more
	}
	return more
}

func (all shards) Deadline() packet.Time {
	deadline := packet.Never
	for _, s := range all {
		deadline = min(deadline, s.Deadline())
	}
	return deadline
}

func (all shards) UseStreams(sockets hop.Sockets) {
	for _, s := range all {
		s.UseStreams(func(wire.Key) hop.Sockets { return sockets })
	}
}

func (all shards) AcceptStream(now packet.Time, key wire.Key, from wire.Sender, opening *wire.Opening) *hop.Stream {
	if int(from.Shard) >= len(all) {
		return nil
	}
	return all[from.Shard].AcceptStream(now, key, from, opening)
}

func (all shards) SetPolicy(now packet.Time, policy *qos.Policy) {
	for _, s := range all {
		s.SetPolicy(now, policy)
	}
}

func (all shards) Drain(now packet.Time) {
	for _, s := range all {
		s.Drain(now)
	}
}

// Stats also counts what the further shards remember, so that none can leak unseen.
func (all shards) Stats() relay.Stats {
	sum := all[0].Stats()
	for _, s := range all[1:] {
		further := s.Stats()
		sum.Add(&further)
		sum.Jobs, sum.Ranks = sum.Jobs+further.Jobs, sum.Ranks+further.Ranks
	}
	return sum
}

func (all shards) Close() {
	for _, s := range all {
		s.Close()
	}
}
