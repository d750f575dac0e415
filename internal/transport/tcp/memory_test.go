package tcp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestConnectionBeyondMemoryTakesThePlaceOfAnOldOne(t *testing.T) {
	claimed := 0
	d := newEnd(t, anyPort, Options{Directory: true, Fits: func(n int) bool {
		claimed = min(n, 2)
		return n <= 2
	}})
	var diallers []*end
	for range 4 {
		a := newEnd(t, anyPort, Options{Always: always})
		a.send(d.path(), lookup)
		d.expect(lookup)
		require.LessOrEqual(t, len(d.sockets.conns), 2)
		diallers = append(diallers, a)
	}
	for _, a := range diallers {
		a.stop()
	}
	d.until(func() bool { return claimed == 1 })
}

func TestDirectoryKeepsNoLongDatagram(t *testing.T) {
	a, d := newEnd(t, anyPort, Options{Always: always}), newEnd(t, anyPort, Options{Directory: true})
	a.send(d.path(), lookup)
	d.expect(lookup)
	a.locked(func(packet.Time) {
		header := frame{segment: wire.MaxDatagram, bytes: make([]byte, wire.MaxDatagram)}.appendHeader(nil)
		_, err := a.fallback.dials[d.addr].conn.send([][]byte{header, make([]byte, 2*confinedBytes)})
		require.NoError(t, err)
	})
	d.until(func() bool { return len(d.sockets.conns) == 0 })
}
