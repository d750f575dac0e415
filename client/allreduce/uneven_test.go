package allreduce_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
)

// forEach returns a part for each of so many ranks.
func forEach(size int, part func(r int) []int32) (parts [][]int32) {
	for r := range size {
		parts = append(parts, part(r))
	}
	return parts
}

func blank(parts [][]int32) [][]int32 {
	return forEach(len(parts), func(r int) []int32 { return make([]int32, len(parts[r])) })
}

func sameParts(name string, got, want [][]int32) error {
	return same(name, slices.Concat(got...), slices.Concat(want...))
}

// everyUnevenCollective has parts of none, one, some and up to the most elements.
func everyUnevenCollective(ctx context.Context, g *allreduce.Group, most, root int) error {
	me, n := g.Rank(), g.Size()
	part := func(from, to int) []int32 {
		return letter(from, to, []int{most, 0, min(most, 1), most / 7}[(from+2*to+root)%4])
	}
	out, in := forEach(n, func(r int) []int32 { return part(me, r) }), forEach(n, func(r int) []int32 { return part(r, me) })
	ofAll := forEach(n, func(r int) []int32 { return part(r, root) })
	terms := forEach(n, func(r int) []int32 { return letter(me, r, len(ofAll[r])) })
	everywhere, atRoot, shuffled := blank(ofAll), blank(ofAll), blank(in)
	scattered, greatest, sums := make([]int32, len(in[root])), make([]int32, len(ofAll[me])), telltale(me, 100)
	wantAtRoot := blank(ofAll)
	if me == root {
		wantAtRoot = ofAll
	}
	err := allreduce.WaitAll(
		allreduce.StartAllGatherV(ctx, g, everywhere, out[root]),
		allreduce.StartGatherV(ctx, g, atRoot, out[root], root),
		allreduce.StartReduceScatterV(ctx, g, allreduce.OpMax, greatest, terms),
		allreduce.Start(ctx, g, allreduce.OpSum, sums, sums),
		allreduce.StartScatterV(ctx, g, scattered, out, root))
	return errors.Join(err, allreduce.AllToAllV(ctx, g, shuffled, out), checkTelltale(sums, n),
		sameParts("AllGatherV", everywhere, ofAll), sameParts("GatherV", atRoot, wantAtRoot), sameParts("AllToAllV", shuffled, in),
		same("ScatterV", scattered, in[root]), same("ReduceScatterV", greatest, letter(n-1, me, len(greatest))))
}

var inTunnels = meeting{"tunnels", func(j *job) { j.Transport = "tcp" }}

func TestEveryUnevenCollective(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 2, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			forMeetings(t, size, func(t *testing.T, j *job) {
				all := j.join()
				for i, most := range []int{0, 3, 3000, 90_001} {
					all.must(t, func(g *allreduce.Group) error { return everyUnevenCollective(t.Context(), g, most, i%size) })
				}
			}, viaSwitch, locally, inMemory, inTunnels)
		})
	}
}

func TestUnevenPartsInPlace(t *testing.T) {
	everyPath(t, 3, func(t *testing.T, j *job) {
		const count = 90_000
		j.join().must(t, func(g *allreduce.Group) error {
			ctx, buf := t.Context(), telltale(g.Rank(), count)
			parts := allreduce.Parts(buf, []int{count - 5, 0, 5})
			own := parts[g.Rank()]
			return errors.Join(allreduce.ReduceScatterV(ctx, g, allreduce.OpSum, own, parts), allreduce.AllGatherV(ctx, g, parts, own),
				allreduce.GatherV(ctx, g, parts, own, 2), allreduce.ScatterV(ctx, g, own, parts, 0), checkTelltale(buf, 3))
		})
	})
}

func TestUnlikeLengthsFailOnEveryRank(t *testing.T) {
	ones := func() [][]int32 { return forEach(3, func(int) []int32 { return []int32{1} }) }
	pair := func(from int, sent string, to int, expected string) []allreduce.Call {
		return []allreduce.Call{{Ranks: []int{from}, What: sent}, {Ranks: []int{to}, What: expected}}
	}
	for name, c := range map[string]struct {
		call func(ctx context.Context, g *allreduce.Group, dst [][]int32) error
		want []allreduce.Call
	}{
		"nothing is sent": {func(ctx context.Context, g *allreduce.Group, dst [][]int32) error {
			src := ones()
			if g.Rank() == 1 {
				src[2] = nil
			}
			return allreduce.AllToAllV(ctx, g, dst, src)
		}, pair(1, "AllToAllV with 0 int32 for rank 2", 2, "AllToAllV with 1 int32 from rank 1")},
		"nothing is expected": {func(ctx context.Context, g *allreduce.Group, dst [][]int32) error {
			return allreduce.GatherV(ctx, g, [][]int32{dst[0], dst[1], nil}, []int32{1}, 0)
		}, pair(2, "GatherV with 1 int32 for rank 0", 0, "GatherV with 0 int32 from rank 2")},
		"the root's own": {func(ctx context.Context, g *allreduce.Group, dst [][]int32) error {
			return allreduce.ScatterV(ctx, g, dst[0], [][]int32{{1}, {1, 1}, {1}}, 1)
		}, pair(1, "ScatterV with 2 int32 for rank 1", 1, "ScatterV with 1 int32 from rank 1")},
		"another call": {func(ctx context.Context, g *allreduce.Group, dst [][]int32) error {
			if g.Rank() == 0 {
				return allreduce.GatherV(ctx, g, nil, []int32{1}, 2)
			}
			return allreduce.AllGatherV(ctx, g, dst, []int32{1})
		}, []allreduce.Call{{Ranks: []int{0}, What: "GatherV of int32 with root 2"}, {Ranks: []int{1, 2}, What: "AllGatherV of int32"}}},
	} {
		t.Run(name, func(t *testing.T) {
			everyPath(t, 3, func(t *testing.T, j *job) {
				dst := [][][]int32{blank(ones()), blank(ones()), blank(ones())}
				for r, err := range j.join().each(func(g *allreduce.Group) error { return c.call(t.Context(), g, dst[g.Rank()]) }) {
					require.Equal(t, c.want, as[*allreduce.MismatchError](t, err).Calls)
					require.Equal(t, blank(ones()), dst[r])
				}
			})
		})
	}
}

func TestBadPartsLeaveTheGroupUsable(t *testing.T) {
	t.Parallel()
	all := newJob(t, 2).join()
	ctx, g, buf := t.Context(), all[0], make([]int32, 12)
	for want, err := range map[string]error{
		"AllGatherV: dst has 1 parts, and must have one for each of 2": allreduce.AllGatherV(ctx, g, [][]int32{buf}, nil),
		"ScatterV: src has 0 parts":                                    allreduce.ScatterV(ctx, g, buf, nil, 0),
		"root -1 is not a rank":                                        allreduce.GatherV(ctx, g, nil, buf, -1),
		"GatherV: a part of dst overlaps":                              allreduce.GatherV(ctx, g, [][]int32{buf[:3], buf[2:5]}, buf[6:9], 0),
		"AllToAllV: a part of dst overlaps":                            allreduce.AllToAllV(ctx, g, [][]int32{nil, buf[3:]}, [][]int32{nil, buf[3:]}),
		"ReduceScatterV: a part of dst overlaps":                       allreduce.ReduceScatterV(ctx, g, allreduce.OpSum, buf[2:4], [][]int32{buf[:2], buf[2:]}),
		"the lengths differ":                                           allreduce.ReduceScatterV(ctx, g, allreduce.OpSum, buf[:1], [][]int32{buf[2:4], nil}),
		"BitXor is for integers, and not for float32":                  allreduce.Do[float32](ctx, g, allreduce.OpBitXor, nil, nil),
		"Or is for integers, and not for bfloat16":                     allreduce.Do[allreduce.BFloat16](ctx, g, allreduce.OpOr, nil, nil),
	} {
		require.ErrorContains(t, err, want)
	}
	require.Panics(t, func() { allreduce.Parts(buf[:3], []int{2, 2}) })
	all.sum(t, 10)
}
