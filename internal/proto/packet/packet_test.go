package packet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

var here, there = Path{Remote: netip.MustParseAddrPort("192.0.2.1:1")}, Path{Remote: netip.MustParseAddrPort("192.0.2.2:1")}

// put adds datagrams, each filled with the low byte of its length.
func put(o *Outbox, add func(Path, []byte), to Path, lengths ...int) {
	for _, n := range lengths {
		add(to, append(o.Tail(), bytes.Repeat([]byte{byte(n)}, n)...))
	}
}

// shape gives each run as its bytes and its segment.
func shape(o *Outbox) (runs []string) {
	for _, r := range o.Runs() {
		runs = append(runs, fmt.Sprintf("%d/%d", len(r.Bytes), r.Segment))
	}
	return runs
}

func drained(t *testing.T, o *Outbox) (lengths []int) {
	o.Drain(func(_ Path, b []byte) {
		require.Equal(t, bytes.Repeat([]byte{byte(len(b))}, len(b)), b)
		lengths = append(lengths, len(b))
	})
	return lengths
}

func TestWhatEndsARun(t *testing.T) {
	o := NewOutbox()
	put(o, o.Data, here, 10, 10, 7, 7, 9)
	put(o, o.Data, there, 9)
	put(o, o.Control, there, 9, 9)
	put(o, o.Data, there, 9)
	require.Equal(t, []string{"27/10", "7/7", "9/9", "9/9", "9/9", "9/9", "9/9"}, shape(o))
	require.Equal(t, []int{10, 10, 7, 7, 9, 9, 9, 9, 9}, drained(t, o))
	require.Empty(t, o.Runs())
}

func TestRunsKeepToTheKernelsLimits(t *testing.T) {
	for datagram, run := range map[int]int{100: 64, 1472: 44, 8972: 7} {
		o := NewOutbox()
		for range run + 1 {
			put(o, o.Data, here, datagram)
		}
		require.Equal(t, run, RunLength(datagram))
		require.Equal(t, []string{fmt.Sprintf("%d/%d", run*datagram, datagram), fmt.Sprintf("%d/%[1]d", datagram)}, shape(o))
	}
}

func TestDiscardKeepsTheRest(t *testing.T) {
	o := NewOutbox()
	put(o, o.Control, here, 5)
	put(o, o.Data, here, 10, 10, 7)
	o.Discard(15)
	put(o, o.Data, here, 6)
	require.Equal(t, []int{10, 7, 6}, drained(t, o))
}

func TestControlOutlastsDataAndIsThenDropped(t *testing.T) {
	o := NewOutbox()
	for o.Roomy() {
		for range RunLength(1000) {
			put(o, o.Data, here, 1000)
		}
	}
	data := len(o.Runs())
	for range 1000 {
		put(o, o.Control, here, 1000)
	}
	require.GreaterOrEqual(t, len(o.Runs())-data, controlHeadroom/1000)
	require.Len(t, drained(t, o), outboxBytes/1000)
	require.True(t, o.Roomy())
}

func TestQueueAgainstSlice(t *testing.T) {
	var q Queue[int]
	var model []int
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 2000 {
		if len(model) > 0 && random.IntN(5) < 2 {
			require.Equal(t, model[0], q.Pop())
			model = model[1:]
			continue
		}
		q.Push(i)
		model = append(model, i)
		at := random.IntN(len(model))
		require.Equal(t, []int{len(model), model[at]}, []int{q.Len(), *q.At(at)})
	}
}

func TestFragmentIsReusedAfterItsLastHolder(t *testing.T) {
	var p Pool
	label := &wire.Label{Block: 3}
	f := p.Copy(label, []byte("123456789")).Hold()
	require.Equal(t, uint32(0xe3069283), f.CopyTo(make([]byte, 9)))
	f.HopLimit = 5
	f.Release()
	require.NotSame(t, f, p.Get(label, 9))
	f.Release()
	require.Equal(t, 1, p.Held())
	require.Len(t, p.Get(label, wire.MaxDatagram).Payload, wire.MaxDatagram)

	require.Same(t, f, p.Get(&wire.Label{Block: 4}, 128))
	require.Equal(t, []any{wire.Block(4), 128, uint8(0)}, []any{f.Block, len(f.Payload), f.HopLimit})
	f.Release()
	p.Trim()
	require.NotSame(t, f, p.Get(label, 9))
	require.Panics(t, f.Release)
}

func TestDropsAreCountedByCause(t *testing.T) {
	var d Drops
	for _, err := range []error{wire.ErrForeign, wire.ErrVersion, wire.ErrTruncated, wire.ErrChecksum, wire.ErrMalformed, wire.ErrChecksum} {
		d.Unparsed(err)
	}
	d[Overflow]++
	require.Equal(t, map[string]uint64{"foreign": 1, "version": 1, "truncated": 1, "checksum": 2, "malformed": 1, "overflow": 1}, d.ByName())
	require.EqualValues(t, 7, d.Total())
}

func TestCopiesShareTheirBytes(t *testing.T) {
	o := NewOutbox()
	put(o, o.Data, here, 10)
	o.Cut()
	put(o, o.Data, here, 10, 10)
	o.Repeat([]Path{there, here})
	put(o, o.Data, here, 10)
	copies := func() (n []int) {
		for _, r := range o.Runs() {
			n = append(n, r.Copies)
		}
		return n
	}
	require.Equal(t, []string{"10/10", "20/10", "20/10", "20/10", "10/10"}, shape(o))
	require.Equal(t, []int{0, 2, 1, 0, 0}, copies())
	require.Same(t, &o.Runs()[1].Bytes[0], &o.Runs()[3].Bytes[0])

	o.Discard(20)
	require.Equal(t, []int{0, 1, 0, 0}, copies(), "half a run is no copy")
	o.Divert(func(r Run) bool { return len(r.Bytes) == 20 && r.Path == here })
	require.Equal(t, []int{0, 0, 0}, copies())
}

func TestReturningABorrowedPayloadLeavesACopy(t *testing.T) {
	var pool Pool
	var handle Borrowed
	tensor := []byte("123456789")
	f := pool.Borrow(&wire.Label{}, tensor, &handle)
	require.Same(t, &tensor[0], &f.Payload[0])
	handle.Return()
	clear(tensor)
	sent := make([]byte, 9)
	require.Equal(t, uint32(0xe3069283), f.CopyTo(sent))
	require.Equal(t, "123456789", string(sent))
	f.Release()
	require.Zero(t, pool.Held())

	pool.Borrow(&wire.Label{}, tensor, &handle).Release()
	other := pool.Borrow(&wire.Label{}, sent, new(Borrowed))
	handle.Return()
	require.Same(t, &sent[0], &other.Payload[0], "a handle whose fragment was released has no hold on the fragment's next use")
}
