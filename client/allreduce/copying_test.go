package allreduce_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

// letter returns values that tell who wrote them, for whom, and where each belongs.
func letter(from, to, count int) []int32 {
	values := make([]int32, count)
	for i := range values {
		values[i] = int32(i<<8 | from<<4 | to)
	}
	return values
}

func letters(size int, one func(r int) []int32) (all []int32) {
	for r := range size {
		all = append(all, one(r)...)
	}
	return all
}

func same[T comparable](name string, got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s of %d elements is wrong", name, len(want))
	}
	return nil
}

func everyCollective(ctx context.Context, g *allreduce.Group, count, root int) error {
	me, n := g.Rank(), g.Size()
	mine, forEach := letter(me, 0, count), letters(n, func(r int) []int32 { return letter(me, r, count) })
	whole := func() []int32 { return make([]int32, n*count) }
	everywhere, atRoot, shuffled := whole(), whole(), whole()
	scattered, greatest, least, received := make([]int32, count), make([]int32, count), make([]int32, count), make([]int32, count)
	requests := []*allreduce.Request{
		allreduce.StartAllGather(ctx, g, everywhere, mine),
		allreduce.StartGather(ctx, g, atRoot, mine, root),
		allreduce.StartScatter(ctx, g, scattered, forEach, root),
		g.StartBarrier(ctx),
		allreduce.StartAllToAll(ctx, g, shuffled, forEach),
		allreduce.StartReduceScatter(ctx, g, allreduce.OpMax, greatest, forEach),
		allreduce.StartReduce(ctx, g, allreduce.OpMin, least, mine, root),
	}
	from := (me + n - 1) % n
	if n > 1 {
		requests = append(requests, allreduce.StartSend(ctx, g, mine, (me+1)%n), allreduce.StartRecv(ctx, g, received, from))
	} else {
		received = mine
	}
	if err := allreduce.WaitAll(requests...); err != nil {
		return err
	}
	all := letters(n, func(r int) []int32 { return letter(r, 0, count) })
	wantAtRoot, wantLeast := whole(), make([]int32, count)
	if me == root {
		wantAtRoot, wantLeast = all, letter(0, 0, count)
	}
	return errors.Join(
		same("AllGather", everywhere, all), same("Gather", atRoot, wantAtRoot), same("Scatter", scattered, letter(root, me, count)),
		same("AllToAll", shuffled, letters(n, func(r int) []int32 { return letter(r, me, count) })),
		same("ReduceScatter", greatest, letter(n-1, me, count)), same("Reduce", least, wantLeast), same("Recv", received, letter(from, 0, count)))
}

func TestEveryCollective(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 2, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			everyPath(t, size, func(t *testing.T, j *job) {
				all := j.join()
				for i, count := range []int{0, 1, 3000, 150_001} {
					all.must(t, func(g *allreduce.Group) error { return everyCollective(t.Context(), g, count, i%size) })
				}
			})
		})
	}
}

func TestPartsInPlace(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		const count = 40_000
		j.join().must(t, func(g *allreduce.Group) error {
			ctx, buf := t.Context(), telltale(g.Rank(), 3*count)
			own := buf[g.Rank()*count:][:count]
			err := errors.Join(allreduce.ReduceScatter(ctx, g, allreduce.OpSum, own, buf), allreduce.AllGather(ctx, g, buf, own), checkTelltale(buf, 3))
			if g.Rank() != 1 {
				return errors.Join(err, allreduce.Gather(ctx, g, nil, own, 1), allreduce.Scatter(ctx, g, own, nil, 1), checkTelltale(buf, 3))
			}
			clear(buf[:count])
			return errors.Join(err, allreduce.Gather(ctx, g, buf, own, 1), allreduce.Scatter(ctx, g, own, buf, 1), checkTelltale(buf, 3))
		})
	})
}

func TestBadArgumentsLeaveTheGroupUsable(t *testing.T) {
	t.Parallel()
	all := newJob(t, 2).join()
	ctx, g, buf := t.Context(), all[0], make([]int32, 12)
	for want, err := range map[string]error{
		"AllGather: dst has 5 elements, and must have 4":             allreduce.AllGather(ctx, g, buf[:5], buf[8:10]),
		"AllGather: src overlaps dst, and is not this rank's part":   allreduce.AllGather(ctx, g, buf[:4], buf[2:4]),
		"ReduceScatter: dst overlaps src":                            allreduce.ReduceScatter(ctx, g, allreduce.OpSum, buf[3:5], buf[:4]),
		"Scatter: src has 0 elements, and must have 24":              allreduce.Scatter(ctx, g, buf, nil, 0),
		"Gather: root 2 is not a rank":                               allreduce.Gather(ctx, g, nil, buf, 2),
		"Reduce: the lengths differ":                                 allreduce.Reduce(ctx, g, allreduce.OpSum, nil, buf, 0),
		"AllToAll: src has 3 elements, which do not divide among 2 ": allreduce.AllToAll(ctx, g, buf[:3], buf[3:6]),
		"AllToAll: dst and src overlap":                              allreduce.AllToAll(ctx, g, buf, buf),
		"Send: rank 0 is this one":                                   allreduce.Send(ctx, g, buf, 0),
		"Recv: -1 is not a rank":                                     allreduce.StartRecv(ctx, g, buf, -1).Wait(),
	} {
		require.ErrorContains(t, err, want)
	}
	all.sum(t, 10)
}

func TestUnlikeRootsAreNamed(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		for _, err := range j.join().each(func(g *allreduce.Group) error {
			return allreduce.Gather(t.Context(), g, make([]int8, 6), make([]int8, 2), g.Rank()/2)
		}) {
			require.Equal(t, []allreduce.Call{
				{Ranks: []int{2}, What: "Gather of 2 int8 from each rank to rank 1"},
				{Ranks: []int{0, 1}, What: "Gather of 2 int8 from each rank to rank 0"},
			}, as[*allreduce.MismatchError](t, err).Calls)
		}
	})
}

func TestBroadcastBytesKeepsItsPlaceInTheOrder(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		text := bytes.Repeat([]byte("only the root knows how long this is"), 3000)
		j.join().must(t, func(g *allreduce.Group) error {
			ctx, sums, data := t.Context(), telltale(g.Rank(), 500), [2][]byte{}
			if g.Rank() == 2 {
				data[0] = text
			} else {
				data[0] = []byte("not used")
			}
			err := allreduce.WaitAll(
				allreduce.StartBroadcastBytes(ctx, g, &data[0], 2), allreduce.Start(ctx, g, allreduce.OpSum, sums, sums),
				allreduce.StartBroadcastBytes(ctx, g, &data[1], 0))
			word, last := allreduce.BroadcastBytes(ctx, g, []byte{byte(g.Rank())}, 1)
			return errors.Join(err, last, checkTelltale(sums, 3), same("text", data[0], text), same("nothing", data[1], nil), same("word", word, []byte{1}))
		})
	})
}

func TestSendsMatchInOrderBesideCollectives(t *testing.T) {
	t.Parallel()
	newJob(t, 2).join().must(t, func(g *allreduce.Group) error {
		var requests []*allreduce.Request
		got := make([][]int32, 50)
		for i := range got {
			got[i] = letter(i%16, 0, i*i*7%5000)
			if g.Rank() == 0 {
				requests = append(requests, allreduce.StartSend(t.Context(), g, got[i], 1))
			}
		}
		err := checkedSum(t.Context(), g, 100)
		for i := 0; g.Rank() == 1 && i < len(got); i++ {
			clear(got[i])
			requests = append(requests, allreduce.StartRecv(t.Context(), g, got[i], 0))
		}
		err = errors.Join(err, allreduce.WaitAll(requests...), g.Close())
		for i := range got {
			err = errors.Join(err, same("Recv", got[i], letter(i%16, 0, len(got[i]))))
		}
		return err
	})
}

func TestSendAndRecvNeverHang(t *testing.T) {
	t.Parallel()
	t.Run("unlike", func(t *testing.T) {
		all := newJob(t, 2).join()
		sent := allreduce.StartSend(t.Context(), all[0], make([]float32, 4), 1)
		for _, err := range []error{allreduce.Recv(t.Context(), all[1], make([]float32, 5), 0), sent.Wait()} {
			require.Equal(t, []allreduce.Call{{Ranks: []int{0}, What: "Send of 4 float32"}, {Ranks: []int{1}, What: "Recv of 5 float32"}},
				as[*allreduce.MismatchError](t, err).Calls)
		}
	})
	t.Run("late", func(t *testing.T) {
		j := newJob(t, 2)
		patient := j.begin(0)
		j.Timeout = 3 * time.Second
		err := allreduce.Recv(t.Context(), j.join(patient)[1], make([]int8, 1), 0)
		require.Equal(t, []int{0}, as[*allreduce.TimeoutError](t, err).Ranks)
		require.ErrorContains(t, err, "Recv of 1 int8 by rank 1")
	})
	t.Run("closed", func(t *testing.T) {
		all := newJob(t, 2).join()
		sent := allreduce.StartSend(t.Context(), all[0], []int8{1}, 1)
		require.NoError(t, all[1].Close())
		require.Equal(t, []int{1}, as[*allreduce.RankLostError](t, sent.Wait()).Ranks)
	})
}

func TestReproducibleSumsHaveOneResult(t *testing.T) {
	t.Parallel()
	const count = 30_000
	var results [][]float32
	for i, m := range []meeting{viaSwitch, locally, viaSwitch} {
		j := newJob(t, 5)
		j.Reproducible = true
		m.arrange(j)
		sums, all := make([][]float32, j.WorldSize), j.join()
		all.must(t, func(g *allreduce.Group) error {
			r, buf := rand.New(rand.NewPCG(uint64((g.Rank()+i)%5), 0)), make([]float32, count)
			for k := range buf {
				buf[k] = float32(math.Ldexp(r.NormFloat64(), r.IntN(40)))
			}
			sums[g.Rank()] = buf
			return errors.Join(allreduce.Sum(t.Context(), g, buf[:i*777]), allreduce.Sum(t.Context(), g, buf[i*777:]))
		})
		require.ErrorContains(t, allreduce.Prod(t.Context(), all[0], sums[0]), "Reproducible")
		results = append(results, sums...)
	}
	for _, sum := range results {
		require.NoError(t, same("Sum", sum, results[0]))
	}
}
