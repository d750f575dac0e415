package lb_test

import (
	"fmt"

	"github.com/braid-collectives/braid/lb"
)

// Every rank that takes the same advice moves the same stripes off a slow switch.
func ExampleShares() {
	const ranks, switches, window = 4, 2, 32
	var shares lb.Shares
	send := func(stripes int) (through [switches]int) {
		for stripe := range stripes {
			leader := stripe % ranks
			if !shares.Direct(leader) {
				through[shares.Pick(switches)]++
			}
			shares.Take(leader, true)
		}
		return through
	}

	fmt.Println(send(100))
	for range 2 * window {
		shares.Follow(lb.Advice(1), window) // a leader found switch 0 well behind
	}
	fmt.Println(send(100))
	// Output:
	// [51 49]
	// [27 73]
}
