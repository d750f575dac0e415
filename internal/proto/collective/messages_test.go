package collective

import (
	"bytes"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const testFrame = 4096

// receiving returns Messages in which a Recv of two frames has accepted rank 1's Send, and the header of its first frame.
func receiving() (*Messages, *Operation, *wire.Data) {
	cfg, g := &Config{Size: 2, Pool: new(packet.Pool)}, newGrid(2, Terms{Datagram: 1472}, Geometry{})
	m := &Messages{cfg: cfg, transfers: &transfers{Config: cfg, grid: &g}, channels: map[wire.Rank]*channel{}}
	sig := wire.Signature{Collective: wire.Send, Type: wire.Uint8, Count: 2 * testFrame}
	op := &Operation{Dst: make([]byte, sig.Count), Envelope: Envelope{1, sig}, Done: func(error) {}}
	op.Signature.Collective, op.expecting = wire.Recv, len(op.Dst)
	c := m.channel(1)
	c.recvs.push(0, op)
	c.receiving[0] = op
	head := &wire.Data{Label: wire.Label{Kind: wire.KindResult, Signature: sig, Block: 1, Width: testFrame, Frame: true}}
	head.Rank = 1
	return m, op, head
}

// scribble is a stream that goes on reading into a frame, and gets bytes that will fail their checksum.
func scribble(f *packet.Fragment) {
	copy(f.Payload, bytes.Repeat([]byte{0xff}, testFrame))
	f.Release()
}

func TestAFrameThatIsSentAgainIsNotOverwrittenByItsOtherCopy(t *testing.T) {
	values := bytes.Repeat([]byte{7}, testFrame)
	for name, streamed := range map[string]bool{"on another stream": true, "in segments": false} {
		t.Run(name, func(t *testing.T) {
			m, op, head := receiving()
			stalled := m.place(head)
			require.Same(t, &op.Dst[0], &stalled.Payload[0])
			head.Payload = values
			if streamed {
				again := m.place(head)
				defer again.Release()
				head.Payload = again.Payload
				copy(again.Payload, values)
			}
			require.NoError(t, m.receiveValues(0, m.channel(1), head))
			scribble(stalled)
			require.True(t, bytes.Equal(values, op.Dst[:testFrame]))
			require.Nil(t, m.place(head), "a third copy gets memory of its own")
			require.NoError(t, m.receiveValues(0, m.channel(1), head))
			require.Equal(t, testFrame, op.expecting)
		})
	}
}

func TestAFailedRecvTakesBackAFrameThatIsHalfRead(t *testing.T) {
	m, op, head := receiving()
	reading := m.place(head)
	m.fail(errors.New("broken"))
	scribble(reading)
	require.NotContains(t, op.Dst, byte(0xff))
	require.Nil(t, m.place(head))
	require.Zero(t, m.cfg.Pool.Held())
}
