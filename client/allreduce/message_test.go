package allreduce_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

const anyRank, anyTag = allreduce.AnyRank, allreduce.AnyTag

func TestTagsMatchInAnyOrder(t *testing.T) {
	t.Parallel()
	forMeetings(t, 3, func(t *testing.T, j *job) {
		const tags, each = 20, 3
		message := func(from, tag, i int) []int32 { return letter(from, i, []int{0, 1, 900, 1100, 40_000}[(tag+i)%5]) }
		j.join().must(t, func(g *allreduce.Group) error {
			ctx, me := t.Context(), g.Rank()
			var sends []*allreduce.Request
			for i := range each * tags {
				sends = append(sends, allreduce.StartSendTagged(ctx, g, message(me, i%tags, i/tags), (me+1)%3, allreduce.MaxTag-i%tags))
			}
			for i := range each * tags {
				from, tag := (me+2)%3, tags-1-i/each
				want := message(from, tag, i%each)
				got := make([]int32, len(want))
				e, err := allreduce.RecvTagged(ctx, g, got, []int{from, anyRank}[i%2], allreduce.MaxTag-tag)
				if err != nil || !slices.Equal(got, want) || e != (allreduce.Envelope{Rank: from, Tag: allreduce.MaxTag - tag, Count: len(want), Bytes: 4 * len(want)}) {
					return errors.Join(err, fmt.Errorf("receive %d is wrong: %+v", i, e))
				}
			}
			return errors.Join(allreduce.WaitAll(sends...), g.Close())
		})
	}, viaSwitch, locally, inMemory, inTunnels)
}

func TestAnyRankTakesEachMessageOnceAndInOrder(t *testing.T) {
	everyPath(t, 4, func(t *testing.T, j *job) {
		const each = 30
		all := j.join()
		var requests []*allreduce.Request
		for _, g := range all { // rank 0 sends to itself
			for i := range each {
				requests = append(requests, allreduce.StartSendTagged(t.Context(), g, letter(g.Rank(), 0, i*i*3), 0, i))
			}
		}
		next := make([]int, len(all))
		for range each * len(all) {
			buf := slices.Repeat([]int32{-1}, 3*each*each)
			e, err := allreduce.RecvUpTo(t.Context(), all[0], buf, anyRank, anyTag)
			require.NoError(t, err)
			require.Equal(t, next[e.Rank], e.Tag)
			require.NoError(t, same("RecvUpTo", buf[:e.Count+1], append(letter(e.Rank, 0, e.Tag*e.Tag*3), -1)))
			next[e.Rank]++
		}
		require.NoError(t, allreduce.WaitAll(requests...))
	})
}

func TestOldestReceiveWins(t *testing.T) {
	t.Parallel()
	all, got := newJob(t, 2).join(), make([]int8, 4)
	var requests []*allreduce.Request
	for i, wants := range [][2]int{{anyRank, 7}, {1, anyTag}, {anyRank, anyTag}, {1, 7}} {
		requests = append(requests, allreduce.StartRecvTagged(t.Context(), all[0], got[i:i+1], wants[0], wants[1]))
	}
	for i, tag := range []int{8, 7, 7, 7} {
		requests = append(requests, allreduce.StartSendTagged(t.Context(), all[1], []int8{int8(i)}, 0, tag))
	}
	require.NoError(t, allreduce.WaitAll(requests...))
	require.Equal(t, []int8{1, 0, 2, 3}, got)
	require.Equal(t, allreduce.Envelope{Rank: 1, Tag: 8, Count: 1, Bytes: 1}, requests[1].Envelope())
	require.Zero(t, requests[4].Envelope())
}

func TestMoreSendsThanAreOffered(t *testing.T) {
	t.Parallel()
	const seen = 1 << 14
	all, values := newJob(t, 2).join(), letter(0, 0, seen+100)
	got := make([]int32, len(values))
	var requests []*allreduce.Request
	for i := range values {
		requests = append(requests, allreduce.StartSendTagged(t.Context(), all[0], values[i:i+1], 1, i))
	}
	_, err := all[1].Probe(t.Context(), 0, seen-1)
	require.NoError(t, err)
	require.True(t, all[1].StartProbe(t.Context(), 0, seen).Withdraw(), "the receiver holds no more")
	for i := range got {
		requests = append(requests, allreduce.StartRecvTagged(t.Context(), all[1], got[i:i+1], 0, i))
	}
	require.NoError(t, allreduce.WaitAll(requests...))
	require.NoError(t, same("Recv", got, values))
}

func TestProbeAndWithdraw(t *testing.T) {
	t.Parallel()
	ctx, all, buf := t.Context(), newJob(t, 2).join(), make([]float64, 3)
	unwanted, probe := allreduce.StartRecvTagged(ctx, all[0], buf, 1, 5), all[0].StartProbe(ctx, anyRank, anyTag)
	require.True(t, unwanted.Withdraw())
	require.False(t, unwanted.Withdraw())
	require.ErrorIs(t, unwanted.Wait(), allreduce.ErrWithdrawn)
	sent := allreduce.StartSendTagged(ctx, all[1], []float64{1, 2, 3}, 0, 5)
	require.Equal(t, allreduce.Envelope{Rank: 1, Tag: 5, Count: 3, Bytes: 24}, probe.Envelope())
	require.False(t, sent.Withdraw())
	received := allreduce.StartRecvTagged(ctx, all[0], buf, 1, 5)
	require.False(t, received.Withdraw())
	require.NoError(t, allreduce.WaitAll(sent, received))
	require.Equal(t, []float64{1, 2, 3}, buf)
	require.ErrorContains(t, allreduce.SendTagged(ctx, all[0], buf, 1, anyTag), "the tag -1 is not from 0 to 2147483647")
	require.ErrorContains(t, allreduce.SendTagged(ctx, all[0], buf, anyRank, 0), "-1 is not a rank")
	all.sum(t, 10)
}

func TestAnyRankNeverHangs(t *testing.T) {
	t.Parallel()
	await := func(t *testing.T, g *allreduce.Group) *allreduce.Request {
		require.NoError(t, g.SetTimeout(allreduce.NoTimeout))
		return allreduce.StartRecvUpTo(t.Context(), g, []int8{0}, anyRank, anyTag)
	}
	t.Run("all leave", func(t *testing.T) {
		all := newJob(t, 3).join()
		first, second := await(t, all[0]), await(t, all[0])
		require.NoError(t, all[1].Close())
		require.NoError(t, errors.Join(allreduce.Send(t.Context(), all[2], []int8{1}, 0), first.Wait(), all[2].Close()))
		require.Equal(t, []int{1, 2}, as[*allreduce.RankLostError](t, second.Wait()).Ranks)
	})
	t.Run("all have left", func(t *testing.T) {
		all := newJob(t, 2).join()
		require.NoError(t, all[1].Close())
		require.Equal(t, []int{1}, as[*allreduce.RankLostError](t, await(t, all[0]).Wait()).Ranks)
	})
	t.Run("none sends", func(t *testing.T) {
		g := newJob(t, 2).join()[0]
		received := await(t, g)
		require.NoError(t, g.SetTimeout(time.Millisecond))
		require.Empty(t, as[*allreduce.TimeoutError](t, received.Wait()).Ranks)
		require.ErrorContains(t, received.Wait(), "no rank has answered the Recv of 1 int8, with any tag by rank 0")
	})
	t.Run("too long", func(t *testing.T) {
		all := newJob(t, 2).join()
		received := await(t, all[0])
		for _, err := range []error{allreduce.SendTagged(t.Context(), all[1], []int8{1, 2}, 0, 2), received.Wait()} {
			require.Equal(t, []allreduce.Call{{Ranks: []int{1}, What: "Send of 2 int8, with tag 2"}, {Ranks: []int{0}, What: "Recv of 1 int8, with any tag"}},
				as[*allreduce.MismatchError](t, err).Calls)
			require.NotContains(t, err.Error(), "Fuser")
		}
	})
}
