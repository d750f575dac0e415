package loop

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

func TestOnlyASleepThatADeadlineEndsIsTimed(t *testing.T) {
	var lates []packet.Time
	w := wakeups{woke: func(_, late packet.Time) { lates = append(lates, late) }}
	w.sleep(10, 100)
	w.wake(50)
	w.wake(200)
	w.sleep(200, 300)
	w.wake(307)
	w.sleep(400, 5) // overdue, through no fault of the host
	w.wake(402)
	require.Equal(t, []packet.Time{7, 2}, lates)
}
