package allreduce_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/client/allreduce/allreducetest"
	"github.com/braid-collectives/braid/switchd/server"
	"github.com/braid-collectives/braid/wire"
)

// A noticeboard has a job's latest ticket, for replacements to read.
type noticeboard struct{ ticket atomic.Value }

func (b *noticeboard) post(t *testing.T, g *allreduce.Group) {
	ticket, err := g.Ticket()
	require.NoError(t, err)
	b.ticket.Store(ticket)
}

func (b *noticeboard) read(context.Context, []byte) ([]byte, error) {
	return b.ticket.Load().([]byte), nil
}

// replace starts a replacement's Join, and returns the wait for it.
func (j *job) replace(meet allreduce.MeetFunc) func() (*allreduce.Group, error) {
	cfg := j.Config
	cfg.Replacement = true
	wait := sync.OnceValues(func() (*allreduce.Group, error) { return allreduce.JoinWith(j.t.Context(), cfg, meet) })
	go func() { _, _ = wait() }()
	j.t.Cleanup(func() {
		if g, err := wait(); err == nil {
			_ = g.Close()
		} else if j.t.Failed() {
			j.t.Log("the replacement:", err)
		}
	})
	return wait
}

func awaitReplacement(ctx context.Context, g *allreduce.Group) error {
	for began := time.Now(); time.Since(began) < patience; time.Sleep(tick) {
		if n, err := g.Waiting(ctx); err != nil || n > 0 {
			return err
		}
	}
	return errors.New("no replacement has come")
}

func (all groups) growOnceOneWaits(t *testing.T) groups {
	all.must(t, func(g *allreduce.Group) error { return awaitReplacement(t.Context(), g) })
	return all.regroup(t, (*allreduce.Group).Grow)
}

// Each replacement starts with the ticket of a rank 0 that has gone, and in the end none of the first ranks is left.
func TestAGroupThatMetByTicketReplacesRankZeroAgainAndAgain(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		all := groups(allreducetest.Join(t, j.Config).Groups)
		board := new(noticeboard)
		board.post(t, all[2])
		for range 4 {
			_ = all[0].Close()
			asked := make(chan struct{})
			first := sync.OnceFunc(func() { close(asked) })
			wait := j.replace(func(ctx context.Context, own []byte) ([]byte, error) {
				defer first()
				return board.read(ctx, own)
			})
			<-asked
			all = all[1:].regroup(t, (*allreduce.Group).Shrink)
			board.post(t, all[1])
			all = all.growOnceOneWaits(t)
			newcomer, err := wait()
			require.NoError(t, err)
			require.Equal(t, []int{0, 1, -1}, all[0].Origin().Ranks)
			all = append(all, newcomer)
			all.sum(t, 1000)
		}
	})
}

func TestAReplacementIgnoresAStrangerAtTheOldRankZerosPort(t *testing.T) {
	t.Parallel()
	const key = "the key that the job has"
	j := newJob(t, 2)
	j.KeyFile = keyFile(t, key)
	all := groups(allreducetest.Join(t, j.Config).Groups)
	stranger, err := server.Listen(server.Config{KeyFile: keyFile(t, "the key of somebody else")})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, stranger.Close()) })

	ticket, err := all[0].Ticket()
	require.NoError(t, err)
	stale, err := wire.ParseHandshake(ticket)
	require.NoError(t, err)
	owner := stale.Message.(*wire.Found).Owner
	owner.Nonce++
	owner.Rails = []wire.Rail{{Addr: stranger.Addr(), Datagram: owner.Rails[0].Datagram}}
	board := new(noticeboard)
	board.ticket.Store(wire.Key(key).AppendHandshake(nil, stale))

	wait := j.replace(board.read)
	j.awaitLog("does not answer") // it has tried TCP too by then
	board.post(t, all[0])
	all.growOnceOneWaits(t)
	_, err = wait()
	require.NoError(t, err)
}

func TestAReplacementJoinsOnlyTheJobOfItsTicket(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	viaSwitch.arrange(j)
	ours, namesake, named := groups(allreducetest.Join(t, j.Config).Groups), groups(allreducetest.Join(t, j.Config).Groups), j.join()
	_, err := named[0].Ticket()
	require.ErrorContains(t, err, "did not meet by ticket")
	board := new(noticeboard)
	board.post(t, ours[0])
	wait := j.replace(board.read)
	ours.must(t, func(g *allreduce.Group) error { return awaitReplacement(t.Context(), g) })
	for _, other := range []groups{namesake, named} {
		require.Equal(t, 2, other.regroup(t, (*allreduce.Group).Grow)[0].Size())
	}
	require.Equal(t, 3, ours.regroup(t, (*allreduce.Group).Grow)[0].Size())
	_, err = wait()
	require.NoError(t, err)

	_, err = ours[0].Ticket()
	require.ErrorIs(t, err, allreduce.ErrClosed)
}

func TestAReplacementOutlastsItsTicketsCarrier(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	all := groups(allreducetest.Join(t, j.Config).Groups)
	ticket, err := all[0].Ticket()
	require.NoError(t, err)
	var calls atomic.Int32
	wait := j.replace(func(context.Context, []byte) ([]byte, error) {
		if calls.Add(1) > 1 {
			return nil, errors.New("the store has gone")
		}
		return ticket, nil
	})
	j.awaitLog("the store has gone")
	all.growOnceOneWaits(t)
	_, err = wait()
	require.NoError(t, err)
}

func TestAReplacementMakesFurtherGroupsByTicket(t *testing.T) {
	t.Setenv("BRAID_REPLACEMENT", "1")
	groups(allreducetest.Join(t, newJob(t, 2).Config).Groups).sum(t, 10)
}
