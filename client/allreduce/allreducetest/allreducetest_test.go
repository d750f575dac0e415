package allreducetest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/client/allreduce/allreducetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRunRunsEveryRankInOneGroup(t *testing.T) {
	var total atomic.Int64
	allreducetest.Run(t, 5, func(ctx context.Context, g *allreduce.Group) error {
		bits := []int64{1 << g.Rank()}
		err := allreduce.Sum(ctx, g, bits)
		total.Add(bits[0])
		return err
	})
	require.EqualValues(t, 5*0b11111, total.Load())
}

func TestRanksMaySendTaggedMessagesAndUnevenParts(t *testing.T) {
	gathered := make([]int8, 3)
	allreducetest.Run(t, 3, func(ctx context.Context, g *allreduce.Group) error {
		own := []int8{1, 2}[:g.Rank()]
		if g.Rank() > 0 {
			return errors.Join(allreduce.SendTagged(ctx, g, own, 0, 7), allreduce.GatherV(ctx, g, nil, own, 0))
		}
		counts := make([]int, g.Size())
		for range g.Size() - 1 {
			from, err := allreduce.RecvUpTo(ctx, g, make([]int8, 2), allreduce.AnyRank, 7)
			if err != nil {
				return err
			}
			counts[from.Rank] = from.Count
		}
		return allreduce.GatherV(ctx, g, allreduce.Parts(gathered, counts), own, 0)
	})
	require.Equal(t, []int8{1, 1, 2}, gathered)
}

func TestErrorsShowsHowRanksTakeALoss(t *testing.T) {
	job := allreducetest.Join(t, allreduce.Config{WorldSize: 3})
	require.NoError(t, job.Groups[1].Close())
	errs := job.Errors(func(ctx context.Context, g *allreduce.Group) error { return g.Barrier(ctx) })
	require.ErrorIs(t, errs[1], allreduce.ErrClosed)
	lost, ok := errors.AsType[*allreduce.RankLostError](errs[2])
	require.True(t, ok, errs[2])
	require.Equal(t, []int{1}, lost.Ranks)
}

// A doomed test records why it failed, without failing the real one.
type doomed struct {
	testing.TB
	failure string
}

func (d *doomed) Fatalf(format string, args ...any) {
	d.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func failureOf(t *testing.T, test func(testing.TB)) string {
	d, done := &doomed{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(d)
	}()
	<-done
	return d.failure
}

func TestTheFirstFailureIsReportedAndFreesTheOthers(t *testing.T) {
	for want, fail := range map[string]func() error{
		"rank 2: out of memory":        func() error { return errors.New("out of memory") },
		"rank 2: its goroutine exited": func() error { runtime.Goexit(); return nil },
	} {
		require.Contains(t, failureOf(t, func(t testing.TB) {
			allreducetest.Run(t, 3, func(ctx context.Context, g *allreduce.Group) error {
				if g.Rank() == 2 {
					return fail()
				}
				return g.Barrier(ctx)
			})
		}), want)
	}
}

func TestABadJobFailsTheTest(t *testing.T) {
	require.Contains(t, failureOf(t, func(t testing.TB) { allreducetest.Run(t, 0, nil) }), "at least one rank")
	require.Contains(t, failureOf(t, func(t testing.TB) { allreducetest.Join(t, allreduce.Config{WorldSize: 2, QPs: -1}) }), "BRAID_QPS")
}
