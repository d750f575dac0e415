package relay

import (
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// identity is what a Switch has in common with the other shards at its address, and its place among them.
type identity struct {
	id             wire.Nonce
	shard, further uint8
	budget         *budget
}

// NewShards returns a Switch for each outbox. They are one switch to the outside, and each may have a core of its own.
//
// A shard has its own sessions, slots and routes, and links only to the shards of its number. The fabric is thus
// so many planes, and no packet changes plane. Ranks choose one for each stripe, as they choose within a pool.
// Only the first shard is a directory, reports to judges, and logs below the debug level.
func NewShards(cfg Config, outs []*packet.Outbox) []*Switch {
	who := identity{id: wire.Nonce(cfg.Random.Uint64()), further: uint8(len(outs) - 1), budget: new(budget)}
	secret, shards := seed(cfg.Random), make([]*Switch, len(outs))
	for i, out := range outs {
		own := cfg
		own.Random, who.shard = rand.New(rand.NewChaCha8(seed(cfg.Random))), uint8(i)
		if i > 0 {
			own.Reports, own.Log = false, slog.New(slog.DiscardHandler)
		}
		if i > 0 && cfg.Log.Enabled(nil, slog.LevelDebug) { //nolint:staticcheck // slog takes a nil context, and protocol logic has none
			own.Log = cfg.Log.With("shard", i)
		}
		shards[i] = newShard(own, who, rand.New(rand.NewChaCha8(secret)), out)
	}
	return shards
}

func seed(random *rand.Rand) (s [32]byte) {
	for i := 0; i < len(s); i += 8 {
		binary.LittleEndian.PutUint64(s[i:], random.Uint64())
	}
	return s
}

// Crowd tells the first shard that its core is busy. It asks the jobs that are sending to use all shards from now
// on. Until then they keep to one, whose batches are longer and whose windows are alone on their links.
func (s *Switch) Crowd(now packet.Time) {
	s.now = now
	for _, j := range s.sortedJobs() {
		if j.crowded || !j.carried || j.members == nil || s.Spread {
			continue
		}
		j.crowded = true
		s.Log.Info("job asked to use all shards", "job", j.name, "shards", s.further+1)
		for _, m := range j.members {
			if m != nil {
				s.sendRoster(j, m)
			}
		}
	}
}

// AddTo counts this further shard's traffic into the Status of the first, and into the Stats that gave its counters.
func (s *Switch) AddTo(now packet.Time, status *Status, all *Stats) {
	own := s.Stats()
	all.Add(&own)
	status.count(all, s.Memory)
	status.Shards = append(status.Shards, ShardStatus{Partials: own.Partials, Results: own.Results})
	for _, l := range s.links {
		if i := slices.IndexFunc(status.Links, func(m LinkStatus) bool { return m.Address == l.hop.Path.Remote.String() }); i >= 0 {
			status.Links[i].add(hopStatus(now, l.hop))
		}
	}
	byTag := map[string]*job{}
	for _, j := range s.jobs {
		byTag[j.token.Tag()] = j
	}
	for i := range status.Jobs {
		if j := byTag[status.Jobs[i].Tag]; j != nil {
			status.Jobs[i].add(now, j)
		}
	}
}

func (status *JobStatus) add(now packet.Time, j *job) {
	status.Partials, status.Forwarded = status.Partials+j.partials, status.Forwarded+j.forwarded
	for i := range status.Members {
		if m := j.member(wire.Rank(status.Members[i].Rank)); m != nil {
			status.Members[i].add(hopStatus(now, m.hop))
		}
	}
}

func (h *HopStatus) add(other HopStatus) {
	h.Sent, h.Received, h.Resent = h.Sent+other.Sent, h.Received+other.Received, h.Resent+other.Resent
	h.Waiting, h.Queue = h.Waiting+other.Waiting, max(h.Queue, other.Queue)
}
