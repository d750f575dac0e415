package history

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestNoCrowdDisplacesAFailure(t *testing.T) {
	for name, crowd := range map[string]func(i int) Entry{
		"healthy jobs":      func(i int) Entry { return Entry{Tenant: "a", Job: fmt.Sprint(i), Why: Finished} },
		"exits":             func(i int) Entry { return Entry{Tenant: "a", Job: fmt.Sprint(i), Why: Vanished} },
		"another tenant":    func(i int) Entry { return Entry{Tenant: "b", Job: fmt.Sprint(i), Why: Aborted} },
		"one that restarts": func(int) Entry { return Entry{Tenant: "a", Job: "loop", Why: Aborted} },
	} {
		h := New()
		failure := &Entry{Token: 1, Tenant: "a", Job: "train", Why: RankLost}
		h.put(failure)
		for i := range 700 {
			e := crowd(i)
			e.Token, e.Ended = wire.Token(i+2), packet.Time(i+1)
			h.put(&e)
		}
		entries := h.Entries()
		require.LessOrEqual(t, len(entries), 384, name)
		require.Same(t, failure, entries[len(entries)-1], name)
		require.EqualValues(t, 700, entries[0].Ended, name)
	}
}

func TestTheLobbyGoesByTheLowestRank(t *testing.T) {
	h := New()
	l, now := NewLobby(h), time.Minute
	wait := func(r wire.Rank, missing ...wire.Rank) {
		l.Heard(now, "a", wire.Nonce(r+1), &wire.Wait{Job: "train", Size: 8, Rank: r, Missing: missing})
	}
	wait(5, 0)
	require.Equal(t, "rank 0", l.Joining()[0].Blame.Culprit)
	wait(0, 2, 3, 5)
	wait(5, 0)
	l.Joined("a", "train", 6)
	l.Joined("b", "train", 1)
	require.Equal(t, "ranks 2-3,5", l.Joining()[0].Blame.Culprit)

	now += 2 * time.Second
	wait(1, 2, 3)
	l.Expire(now + waitLease)
	require.Len(t, l.Joining(), 1)
	l.Expire(now + 2*waitLease)
	require.Equal(t, packet.Never, l.Deadline())
	e := h.Entries()[0]
	require.Equal(t, []any{NeverJoined, []int{2, 3}, 3 * time.Second}, []any{e.Why, e.Blame.Ranks, e.Ended - e.Began})

	wait(0, 1)
	l.Heard(now, "a", 1, &wire.Wait{Job: "train", Size: 8, Over: true})
	l.Expire(now + time.Hour)
	require.Len(t, h.Entries(), 1, "a job that joins leaves no entry")
}

func TestOneTenantCannotFillTheLobby(t *testing.T) {
	l := NewLobby(New())
	for i := range 2 * maxJoining {
		l.Heard(0, "a", 1, &wire.Wait{Job: fmt.Sprint(i)})
	}
	for i := range 2 * maxJoining {
		l.Heard(0, fmt.Sprint(i), 1, &wire.Wait{})
	}
	require.Len(t, l.Joining(), maxJoining)
	require.Len(t, slices.DeleteFunc(l.Joining(), func(j *Joining) bool { return j.Tenant != "a" }), maxJoiningOfTenant)
}
