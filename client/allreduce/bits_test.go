package allreduce_test

import (
	"fmt"
	"testing"

	"github.com/braid-collectives/braid/client/allreduce"
)

// reduceBits gives the ranks every mix of zero and other values, some of which have only a high bit set.
func reduceBits[T int8 | uint16 | int32 | uint64](t *testing.T, all groups, top T) {
	value := func(rank, i int) T { return T(i>>rank&1) * [...]T{top, T(i), 2, ^T(rank)}[(i>>4+rank)%4] }
	truth := func(b bool) T { return map[bool]T{true: 1}[b] }
	for op, combine := range map[allreduce.Op]func(a, b T) T{
		allreduce.OpBitAnd: func(a, b T) T { return a & b },
		allreduce.OpBitOr:  func(a, b T) T { return a | b },
		allreduce.OpBitXor: func(a, b T) T { return a ^ b },
		allreduce.OpAnd:    func(a, b T) T { return truth(a != 0 && b != 0) },
		allreduce.OpOr:     func(a, b T) T { return truth(a != 0 || b != 0) },
		allreduce.OpXor:    func(a, b T) T { return truth((a != 0) != (b != 0)) },
	} {
		want := make([]T, 6_007)
		for i := range want {
			want[i] = map[allreduce.Op]T{allreduce.OpBitAnd: ^T(0), allreduce.OpAnd: 1}[op]
			for rank := range all {
				want[i] = combine(want[i], value(rank, i))
			}
		}
		for _, count := range []int{13, len(want)} {
			all.must(t, func(g *allreduce.Group) error {
				buf := make([]T, count)
				for i := range buf {
					buf[i] = value(g.Rank(), i)
				}
				if err := allreduce.Do(t.Context(), g, op, buf, buf); err != nil {
					return err
				}
				return same(fmt.Sprintf("%v on %T", op, buf), buf, want[:count])
			})
		}
	}
}

func TestBitwiseAndLogicalOps(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 4} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			everyPath(t, size, func(t *testing.T, j *job) {
				all := j.join()
				reduceBits[int8](t, all, -128)
				reduceBits[uint16](t, all, 1<<15)
				reduceBits[int32](t, all, 1<<16)
				reduceBits[uint64](t, all, 1<<63)
			})
		})
	}
}
