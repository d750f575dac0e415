package hop

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/hop/rail"
	"github.com/braid-collectives/braid/internal/proto/hop/recovery"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestAPacketGoesInPiecesOnlyIfItIsTooLongForItsRoute(t *testing.T) {
	const payload = 1000
	var pool packet.Pool
	label := frameLabel(0, payload, false)
	label.Frame = false
	f := pool.Copy(label, payloadOf(0, payload))
	for mtu, want := range map[int]struct{ datagrams, cut uint64 }{ethernet: {1, 0}, payload: {2, 1}} {
		local := Endpoint{out: packet.NewOutbox()}
		n := Neighbour{Config: Config{Size: 2, Path: somewhere}, local: &local}
		n.writeData(&route{path: somewhere, mtu: mtu}, recovery.Packet{Seq: 7, Fragment: f}, false)
		var datagrams, bytes uint64
		var whole []byte
		local.out.Drain(func(_ packet.Path, b []byte) {
			require.LessOrEqual(t, len(b), mtu)
			datagrams++
			bytes += uint64(len(b))
			whole = b
			if want.cut > 0 {
				var err error
				whole, err = local.Reassemble(0, b)
				require.NoError(t, err)
			}
		})
		require.Equal(t, []uint64{want.datagrams, want.cut, bytes}, []uint64{datagrams, local.Cut, n.Bytes.Sent})
		var d wire.Data
		require.NoError(t, d.Parse(whole))
		require.Equal(t, []any{wire.Seq(7), f.Payload}, []any{d.Seq, d.Payload})
	}
}

func TestANeighbourKeepsEachAddressOnceAndOnlySoMany(t *testing.T) {
	at := func(port int) packet.Path {
		return packet.Path{Remote: netip.AddrPortFrom(somewhere.Remote.Addr(), uint16(port))}
	}
	n := Neighbour{Config: Config{Path: at(0)}, local: new(Endpoint)}
	for i := range 4 * wire.MaxRails {
		n.AddRail(at(i / 2))
	}
	require.Equal(t, wire.MaxRails, n.Rails())
	via := rail.Addr{Rail: 1, Source: 5}
	require.Equal(t, packet.Path{Remote: at(1).Remote, Source: 5}, n.pathFrom(via))
	n.MainPortOnly = true
	require.Equal(t, at(1), n.pathFrom(via))
}
