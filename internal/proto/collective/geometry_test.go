package collective

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

func TestPipelinedOperationsAreNotCutFinerThanRuns(t *testing.T) {
	g := newGrid(8, Terms{Datagram: 1472, Merging: true}, Geometry{})
	for _, test := range []struct {
		size             uint8
		bytes            uint64
		alone, pipelined uint64 // frames
	}{
		{steer.RunSize, 128 << 10, 8, 3},
		{steer.MaxSize, 128 << 10, 8, 3},
		{steer.MinSize, 128 << 10, 12, 9},
		{steer.RunSize, 512 << 10, 16, 9},
		{steer.MaxSize, 512 << 10, 8, 8},
		{steer.MaxSize, 16 << 20, 72, 72},
	} {
		sig := wire.Signature{Collective: wire.AllReduce, Type: wire.Float32, Op: wire.Sum, Count: test.bytes / 4}
		for pipelined, want := range map[bool]uint64{false: test.alone, true: test.pipelined} {
			way := steer.Way{Size: test.size, Pipelined: pipelined}
			l, _ := g.framesOf(SetupOperations, sig, way)
			require.Equal(t, want, l.stripes(), "%+v", test)
			require.LessOrEqual(t, 4*l.width, g.frameBytes(way))
		}
	}
}
