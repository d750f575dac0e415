package aggregator

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestFullPoolIsSharedByWeight(t *testing.T) {
	const slots = 100
	b := newBench(t, slots*128, 2)
	held := func(job wire.Token) int64 { return b.account(job).bytes / 128 }
	var block wire.Block
	fill := func(job wire.Token) {
		b.job = job
		for range 2 * slots {
			block++
			b.add(block, 0)
		}
	}
	fill(1)
	require.EqualValues(t, slots, held(1), "a job that is alone has it all")
	b.SetWeight(2, 4)
	fill(2)
	fill(1)
	require.Equal(t, []int64{20, 80}, []int64{held(1), held(2)})
	require.Len(t, b.emitted, 6*slots-slots, "what lost its slot was sent on")

	b.Flush(2, b.emit)
	fill(1)
	require.EqualValues(t, slots, held(1))
	b.wait(backstop)
	require.Zero(t, b.weights)
}
