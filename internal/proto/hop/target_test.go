package hop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/wire"
)

func TestTargetIsThatOfTheLessPunctualEnd(t *testing.T) {
	const oneWay = 10 * time.Microsecond
	for late, want := range map[[2]time.Duration]time.Duration{{0, 0}: 24 * oneWay, {0, ms}: congestion.MaxTarget, {ms, 0}: congestion.MaxTarget} {
		l := newLink(t, 0, roomy)
		l.lengthen(oneWay)
		l.receiver.Expect(2 * oneWay)
		for range 10 {
			l.sender.port.Jitter.Woke(0, late[0])
			l.receiver.port.Jitter.Woke(0, late[1])
		}
		l.queue(wire.KindPartial, 100)
		l.finish()
		target, known := l.sender.Target()
		require.Equal(t, []any{want, true}, []any{target, known}, "%v", late)
	}
}
