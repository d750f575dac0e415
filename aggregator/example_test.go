package aggregator_test

import (
	"fmt"

	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/wire"
)

// A switch gives the Table each partial that it has parsed, sends what is emitted towards the leader, and calls
// Expire at the Table's Deadline. Here three ranks send two blocks each, and the last rank's second is lost.
func Example() {
	table := aggregator.New(aggregator.Config{Memory: 1 << 20, Emit: func(_ wire.Token, l *wire.Label, sum []byte) {
		fmt.Printf("block %d of %v: %v\n", l.Block, l.Ranks, sum)
	}})
	defer table.Close()

	const job, expected = 7, 3
	sum := wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 4}
	add := func(rank wire.Rank, block wire.Block, values ...byte) {
		label := wire.Label{Kind: wire.KindPartial, Signature: sum, Width: 2, Block: block, Ranks: wire.Only(rank)}
		table.Add(0, job, &label, values, expected)
	}
	add(1, 0, 1, 2)
	add(1, 1, 3, 4)
	add(2, 0, 10, 20)
	add(2, 1, 30, 40)
	add(3, 0, 100, 200)
	for table.Stats().Expired == 0 {
		table.Expire(table.Deadline())
	}
	// Output:
	// block 0 of ranks 1-3: [111 222]
	// block 1 of ranks 1-2: [33 44]
}
