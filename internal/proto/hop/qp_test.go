package hop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

func TestASlowQPLosesItsTurnsUnlessQPsAreStatic(t *testing.T) {
	for static, want := range map[bool][]int{false: {1, 0, 1, 0}, true: {1, 2, 0, 1}} {
		port := NewPort(packet.NewOutbox(), 1<<20)
		port.Spread(3)
		r := newRail(port, 0)
		r.qps[2].restUntil = time.Second
		for _, qp := range want {
			r.quota = 0
			require.Equal(t, qp, r.nextQP(0, static))
		}
	}
}
