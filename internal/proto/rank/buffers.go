package rank

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// trimAfter without an operation, spare fragments are freed.
const trimAfter = time.Second

// buffers is the memory that the Nodes behind one socket have in common.
type buffers struct {
	fragments packet.Pool
	senders   hop.Senders       // among whom the socket's receive buffer is divided
	jitter    congestion.Jitter // of their one driver
	usedAt    packet.Time
}

// trimIfIdle is told now and then how each group stands, and trims the pool once all have been idle for a while.
func (b *buffers) trimIfIdle(now packet.Time, busy bool, progressAt packet.Time) {
	if busy {
		progressAt = now
	}
	b.usedAt = max(b.usedAt, progressAt)
	if now-b.usedAt > trimAfter {
		b.fragments.Trim()
	}
}
