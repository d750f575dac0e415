package dispatch

import (
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/testing/need"
	"github.com/braid-collectives/braid/internal/transport/loop"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

const shards = 3

// A counter is a shard that counts datagrams by the shard that they name. It has no timer to wake it.
type counter struct {
	sync.Mutex
	got map[uint8]int
}

func (c *counter) Receive(_ packet.Time, _ packet.Path, b []byte) {
	c.Lock()
	defer c.Unlock()
	c.got[b[min(len(b)-1, wire.ShardAt)]>>wire.ShardShift]++
}

func (*counter) Expire(packet.Time)        {}
func (*counter) Transmit(packet.Time) bool { return false }
func (*counter) Deadline() packet.Time     { return packet.Never }

type rig struct {
	Exchange
	t        *testing.T
	addr     netip.AddrPort
	counters [shards]counter
	sender   *udp.Conn
}

func listen(t *testing.T, addr netip.AddrPort) *udp.Conn {
	c, err := udp.Listen(addr, udp.Options{Log: slog.Default()})
	require.NoError(t, err)
	return c
}

func newRig(t *testing.T, attach func([]int) error) *rig {
	anyPort := netip.AddrPortFrom(udp.Localhost, 0)
	r, conns := &rig{t: t, sender: listen(t, anyPort)}, []*udp.Conn{listen(t, anyPort)}
	t.Cleanup(r.sender.Close)
	var fds []int
	var machines []packet.Machine
	for i := range shards {
		if i > 0 {
			c, err := conns[0].Sibling()
			require.NoError(t, err)
			conns = append(conns, c)
		}
		r.counters[i].got = map[uint8]int{}
		fds, machines = append(fds, conns[i].FD()), append(machines, &r.counters[i])
	}
	require.NoError(t, attach(fds))
	var err error
	r.addr = conns[0].Addr()
	r.Exchange, err = NewExchange(machines)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	for i, in := range r.Exchange {
		l, err := loop.Start(conns[i], packet.NewOutbox(), in, in)
		require.NoError(t, err)
		t.Cleanup(l.Stop)
	}
	return r
}

// send sends one batch, with a datagram for each of the shards given.
func (r *rig) send(length int, to ...uint8) {
	out := packet.NewOutbox()
	for _, shard := range to {
		datagram := append(out.Tail(), make([]byte, length)...)
		datagram[min(length-1, wire.ShardAt)] = shard << wire.ShardShift
		out.Data(packet.Path{Remote: r.addr}, datagram)
	}
	require.False(r.t, r.sender.Write(out))
}

func (r *rig) expect(shard int, want map[uint8]int) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		r.counters[shard].Lock()
		defer r.counters[shard].Unlock()
		require.Equal(t, want, r.counters[shard].got)
	}, 20*time.Second, 100*time.Microsecond)
}

func TestTheKernelSteers(t *testing.T) {
	for name, attach := range map[string]func([]int) error{"eBPF": EBPF, "classic": Classic} {
		t.Run(name, func(t *testing.T) {
			if name == "eBPF" {
				need.Root(t)
			}
			r := newRig(t, attach)
			for shard := range uint8(shards + 1) {
				r.send(40, shard, shard)
			}
			r.send(wire.ShardAt, 2)
			r.expect(0, map[uint8]int{0: 2, shards: 2, 2: 1}) // with what names no shard, or is too short to
			r.expect(1, map[uint8]int{1: 2})
			r.expect(2, map[uint8]int{2: 2})
			require.Zero(t, r.Handed())

			_, err := udp.Listen(r.addr, udp.Options{})
			require.ErrorContains(t, err, "address already in use")
		})
	}
}

func TestWhatComesToTheWrongShardIsHandedOver(t *testing.T) {
	r := newRig(t, func([]int) error { return nil })
	for round := 1; round <= 3*ringLength/20; round++ { // each finds the shards asleep
		for range 10 {
			r.send(40, 2, 0, 1, 1, 0, 2)
		}
		for shard := range shards {
			r.expect(shard, map[uint8]int{uint8(shard): 20 * round})
		}
	}
	require.Positive(t, r.Handed())
}

func TestAFullRingDropsTheNewest(t *testing.T) {
	r, next := newRing(1), 0
	for i := range ringLength + 5 {
		r.put(packet.Path{}, []byte{byte(i), byte(i >> 8)})
	}
	r.take(func(_ packet.Path, b []byte) {
		require.Equal(t, []byte{byte(next), byte(next >> 8)}, b)
		next++
	})
	require.Equal(t, ringLength, next)
	require.True(t, r.empty())
}
