package packet

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestAccountFollowsAFragmentAndItsHolders(t *testing.T) {
	var pool Pool
	var account Account
	for class, payload := range classes[borrowed+1:] {
		cost := classBytes[borrowed+1+class]
		allocated := cap(slices.Grow([]byte(nil), payload)) + cap(slices.Grow([]byte(nil), int(unsafe.Sizeof(Fragment{}))))
		require.GreaterOrEqual(t, cost, int64(allocated))

		f := pool.Get(&wire.Label{}, payload)
		f.Book(&account)
		f.Hold()
		require.Equal(t, cost+2*holderBytes, account.Bytes())
		f.Release()
		f.Release()
		require.Equal(t, []int64{0, 0, cost}, []int64{account.Bytes(), pool.Booked(), pool.Spare()})
		require.False(t, f.Booked())
		pool.Trim()
	}
}

func TestTrimmedQueueKeepsItsItems(t *testing.T) {
	for popped := range 70 {
		var q Queue[int]
		for i := range 70 {
			q.Push(i)
			if i >= 70-popped {
				q.Pop()
			}
		}
		for q.Len() > 5 {
			q.Pop()
		}
		q.Trim()
		require.Zero(t, q.Spare())
		require.LessOrEqual(t, len(q.items), 8)
		for i := range q.Len() {
			require.Equal(t, 70-q.Len()+i, *q.At(i))
		}
	}
}

func TestCodedSumsFillMostOfTheirFragments(t *testing.T) {
	var pool Pool
	for code := wire.CodeBF16; code <= wire.CodeInt4; code++ {
		for _, payload := range []int{1408, 8904} {
			sig := wire.Signature{Collective: wire.AllReduce, Type: wire.Float32, Op: wire.Sum, Code: code}
			sum := sig.Width(payload) * sig.WideSize()
			require.Less(t, cap(pool.Get(&wire.Label{}, sum).Payload), 2*sum, "%v in %d bytes", code, payload)
		}
	}
}
