package preflight

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/text/printable"
)

// partner pairs ranks off as in a round-robin tournament. It returns the size for a rank that sits the round out.
func partner(rank, round, size int) int {
	last := size - 1 + size%2
	if rank == last {
		return round * (last + 1) / 2 % last
	}
	if other := (round + last - rank) % last; other != rank {
		return other
	}
	return last
}

// tryPartner returns an error only if the whole group has failed.
func tryPartner(ctx context.Context, g *allreduce.Group, other int, o Options) (*Path, error) {
	if err := g.Barrier(ctx); err != nil {
		return nil, err
	}
	post := tickets{group: g}
	if other == g.Size() {
		return nil, post.exchange(ctx, nil)
	}
	cfg := allreduce.Config{WorldSize: 2, Transport: "direct", Timeout: o.Patience, DeadAfter: o.Patience, Log: "error"}
	if g.Rank() > other {
		cfg.Rank = 1
	}
	path := &Path{To: other}
	pair, err := allreduce.JoinWith(ctx, cfg, func(_ context.Context, ticket []byte) ([]byte, error) {
		if err := post.exchange(ctx, ticket); err != nil {
			return nil, err
		}
		return post.of(other), nil
	})
	if err == nil {
		err = path.measure(ctx, pair, o.Trial)
		_ = pair.Close() // all that was to be measured has been
	}
	if err != nil {
		*path = Path{To: other, Error: describe(err, o.Patience)}
	}
	return path, post.exchange(ctx, nil) // in case JoinWith failed before it came to that
}

// describe leaves out the texts that name ranks by their numbers in the pair.
func describe(err error, patience time.Duration) string {
	if len(Blamed(err)) > 0 {
		return fmt.Sprintf("no answer over UDP for %v", patience)
	}
	return printable.Text(err.Error(), maxlen.Reason)
}

// Blamed returns the ranks that an error says are lost or late.
func Blamed(err error) []int {
	if lost, ok := errors.AsType[*allreduce.RankLostError](err); ok {
		return lost.Ranks
	}
	if late, ok := errors.AsType[*allreduce.TimeoutError](err); ok {
		return late.Ranks
	}
	return nil
}

// tickets is one round's exchange of them, in which every rank takes part exactly once.
type tickets struct {
	group *allreduce.Group
	once  sync.Once
	all   []byte
	err   error
}

const ticketRoom = 2 + allreduce.MaxTicket

func (t *tickets) exchange(ctx context.Context, own []byte) error {
	t.once.Do(func() {
		part := make([]byte, ticketRoom)
		part[0], part[1] = byte(len(own)), byte(len(own)>>8)
		copy(part[2:], own)
		t.all = make([]byte, ticketRoom*t.group.Size())
		t.err = allreduce.AllGather(ctx, t.group, t.all, part)
	})
	return t.err
}

func (t *tickets) of(rank int) []byte {
	part := t.all[rank*ticketRoom:]
	return part[2:][:min(int(part[0])|int(part[1])<<8, allreduce.MaxTicket)]
}
