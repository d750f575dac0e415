package rank

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

func TestSwitchesHearOnlyOfALongWaitAndOfItsEnd(t *testing.T) {
	const ms = time.Millisecond
	for gatheredAt, want := range map[packet.Time][]packet.Time{900 * ms: nil, 1700 * ms: {1000 * ms, 1500 * ms, 1700 * ms}} {
		var w waitTimer
		var told []packet.Time
		for now := packet.Time(0); now < 3*time.Second; now += 100 * ms {
			if w.expire(now, true, now >= gatheredAt) {
				told = append(told, now)
			}
		}
		require.Equal(t, want, told)
		require.Equal(t, packet.Never, w.dueAt)
	}
}
