package relay

import (
	"encoding/binary"
	"log/slog"
	"math/rand/v2"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/wire"
)

// NewShards returns a Switch for each outbox. They are one switch to the outside, and each may have a core of its own,
// but all must be given one clock.
//
// A shard has its own sessions, slots and routes, and links only to the shards of its number. The fabric is thus
// so many planes, and no packet changes plane. Ranks choose one for each stripe, as they choose within a pool.
// Only the first shard is a directory, reports to judges, and logs below the debug level.
func NewShards(cfg Config, outs []*packet.Outbox) []*Switch {
	id := wire.Nonce(cfg.Random.Uint64())
	secret := seed(cfg.Random)
	shared, egresses := new(budget.Budget), new(hop.Common)
	shards := make([]*Switch, len(outs))
	for i, out := range outs {
		own := cfg
		own.Random = rand.New(rand.NewChaCha8(seed(cfg.Random)))
		if i > 0 {
			own.Reports = false
			own.Log = slog.New(slog.DiscardHandler)
		}
		if i > 0 && cfg.Log.Enabled(nil, slog.LevelDebug) { //nolint:staticcheck // slog takes a nil context, and protocol logic has none
			own.Log = cfg.Log.With("shard", i)
		}
		self := shard.New(id, out, cfg.Buffer)
		self.Index, self.Further = uint8(i), uint8(len(outs)-1)
		self.Port.Join(egresses, self.Index)
		shards[i] = newShard(own, self, shared, rand.New(rand.NewChaCha8(secret)))
	}
	return shards
}

func seed(random *rand.Rand) (s [32]byte) {
	for i := 0; i < len(s); i += 8 {
		binary.LittleEndian.PutUint64(s[i:], random.Uint64())
	}
	return s
}
