package tcp

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// background runs what would block the loop: accepting, dialling, greeting and looking up keys.
type background struct {
	do func(func(now packet.Time)) // calls a function under the loop's lock

	ctx        context.Context // ends the goroutines
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

func wait(ctx context.Context, most time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	<-ctx.Done()
}

// within makes a socket's reads and writes fail once ctx has ended. What it returns closes the socket.
func within(ctx context.Context, socket net.Conn) (done func()) {
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
	return func() {
		stop()
		_ = socket.Close()
	}
}
