package loop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

func TestOnlyABusyCoreIsCrowded(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		busy, idle time.Duration
		crowded    int
	}{{ms, 0, 10}, {4 * ms, ms, 9}, {ms, 2 * ms, 0}, {200 * ms, 0, 0}} {
		crowded := 0
		g := gauge{crowded: func(packet.Time) { crowded++ }}
		for now := packet.Time(0); now < time.Second; now += test.busy + test.idle {
			g.count(now, now+test.busy)
		}
		require.Equal(t, test.crowded, crowded, "%+v", test)
	}
}
