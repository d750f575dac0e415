//go:build system

package loop

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// It stops the world again and again, just as a goroutine enters a call that blocks. Only some runs hit the moment,
// and those take two minutes if the Loop has no pulse.
func TestAProcessDoesNotStayStopped(t *testing.T) {
	start(t)
	var pipe [2]int
	require.NoError(t, unix.Pipe(pipe[:]))
	defer func() { _ = unix.Close(pipe[1]) }()
	var reads, dawdled atomic.Int64
	go func() {
		defer func() { _ = unix.Close(pipe[0]) }()
		for b, random := make([]byte, 1), rand.New(rand.NewPCG(1, 2)); ; {
			if n, _ := unix.Read(pipe[0], b); n == 0 {
				return
			}
			reads.Add(1)
			for range random.IntN(100) {
				dawdled.Add(1)
			}
		}
	}()
	for began, writes := time.Now(), int64(1); time.Since(began) < 8*time.Second; writes++ {
		_, err := unix.Write(pipe[1], []byte{0})
		require.NoError(t, err)
		for reads.Load() < writes {
			continue
		}
		stopped := time.Now()
		runtime.Stack(make([]byte, 1), true)
		require.Less(t, time.Since(stopped), 30*time.Second)
	}
}
