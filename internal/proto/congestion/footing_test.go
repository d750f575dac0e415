package congestion

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAQueueThatComesAndGoesIsNotDistance(t *testing.T) {
	var p path
	random := rand.New(rand.NewPCG(1, 2))
	p.rounds(1, 20*ms)
	p.rounds(1, 9*ms)
	for range 200 {
		p.rounds(1, 10*ms+time.Duration(random.Int64N(int64(10*ms))))
		require.False(t, p.Long())
	}
}

func TestASlowFirstAnswerOnlyDelaysALongPath(t *testing.T) {
	for base, rounds := range map[time.Duration]int{10 * ms: steadyRounds + 1, 20 * ms: 1} {
		var p path
		p.rounds(1, 3*base)
		for range rounds - 1 {
			p.rounds(1, base)
			require.False(t, p.Long(), base)
		}
		p.rounds(1, base)
		require.True(t, p.Long(), base)
		p.rounds(10, base+MaxTarget/2)
		require.True(t, p.Long(), "its own queue raises no doubt")
	}
}

func TestASteadyPathIsLongAtOnce(t *testing.T) {
	var p path
	for _, rtt := range []time.Duration{11 * ms, 10 * ms, 14 * ms} {
		p.rounds(1, rtt)
		require.True(t, p.Long())
	}
}
