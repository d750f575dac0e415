package nccl

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/internal/transport/udp"
)

// The C tables, and faults among real processes, are tested in bench/internal/ncclhost.

const patience = time.Minute

func useNewKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, keyfile.Create(path))
	t.Setenv("BRAID_KEY_FILE", path)
}

func newNetwork(t *testing.T) *Network {
	t.Setenv("BRAID_SWITCH", "")
	t.Setenv("BRAID_INTERFACES", "lo")
	useNewKey(t)
	n := NewNetwork(func(bool, string) {})
	t.Cleanup(func() {
		assert.Empty(t, n.inboxes)
		assert.Empty(t, n.links)
		assert.Empty(t, n.dials)
	})
	return n
}

func poll(t *testing.T, try func() (*Conn, error)) (*Conn, error) {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if c, err := try(); c != nil || err != nil {
			return c, err
		}
		require.Less(t, time.Since(began), patience)
	}
}

func connect(t *testing.T, n *Network, from, to Owner) (sends, receives *Conn) {
	l, h, err := n.Listen(to)
	require.NoError(t, err)
	defer l.Close()
	sends, err = poll(t, func() (*Conn, error) { return n.Connect(from, &h) })
	require.NoError(t, err)
	receives, err = poll(t, l.Accept)
	require.NoError(t, err)
	return sends, receives
}

func await(t *testing.T, q *Requests, slot Slot, err error) (size int) {
	assert.NoError(t, err)
	assert.Eventually(t, func() (done bool) {
		done, size, err = q.Test(slot)
		return done || err != nil
	}, patience, time.Millisecond)
	assert.NoError(t, err)
	return size
}

func carry(t *testing.T, sends, receives *Conn, text string) {
	buffer := make([]byte, 100)
	sent, sendErr := sends.Send([]byte(text))
	received, err := receives.Receive(buffer)
	assert.Equal(t, text, string(buffer[:await(t, &receives.Requests, received, err)]))
	await(t, &sends.Requests, sent, sendErr)
}

func TestConnectionsOfOneCommunicatorShareALink(t *testing.T) {
	n := newNetwork(t)
	a, aEnd := connect(t, n, 1, 2)
	b, bEnd := connect(t, n, 1, 2)
	other, otherEnd := connect(t, n, 3, 2)
	assert.Same(t, a.group, b.group)
	assert.Same(t, aEnd.group, bEnd.group)
	assert.NotSame(t, a.group, other.group)

	a.Close()
	aEnd.Close()
	carry(t, b, bEnd, "after the one that made the link has closed")
	b.Close()
	again, againEnd := connect(t, n, 1, 2)
	carry(t, again, againEnd, "on a new link to the same inbox")
	carry(t, other, otherEnd, "")
	for _, c := range []*Conn{bEnd, againEnd, otherEnd, again, other} {
		c.Close()
	}
}

func TestAConnectionIsBusyWhileItsSlotsAreTaken(t *testing.T) {
	n := newNetwork(t)
	sends, receives := connect(t, n, 1, 2)
	defer sends.Close()
	defer receives.Close()
	for i := range Slots + 1 {
		slot, err := sends.Send(nil)
		require.NoError(t, err)
		require.Equal(t, i == Slots, slot == Busy)
	}
	slot, err := receives.Receive(nil)
	await(t, &receives.Requests, slot, err)
	await(t, &sends.Requests, 0, nil)
	slot, _ = sends.Send(nil)
	assert.Equal(t, Slot(0), slot)
}

func TestConnectingFailsWithTheReason(t *testing.T) {
	n := newNetwork(t)
	t.Cleanup(udp.HoldHostID()) // or it would change with the listener's end, and the handle be from another machine
	t.Setenv("BRAID_DEAD_AFTER", "100ms")
	t.Setenv("BRAID_NODE", "gpu-17")
	l, h, err := n.Listen(1)
	require.NoError(t, err)
	l.Close()
	_, err = poll(t, func() (*Conn, error) { return n.Connect(2, &h) })
	assert.ErrorContains(t, err, process{"gpu-17", uint32(os.Getpid())}.String())
	assert.Equal(t, RemoteError, ResultOf(err), "%v", err)

	useNewKey(t)
	_, err = poll(t, func() (*Conn, error) { return n.Connect(2, &h) })
	assert.ErrorContains(t, err, "wrong key")
	assert.Equal(t, InvalidUsage, ResultOf(err))
}

func TestFinalizeEndsWhatWasLeftConnecting(t *testing.T) {
	n := newNetwork(t)
	for range 3 {
		_, h, err := n.Listen(1)
		require.NoError(t, err)
		c, err := n.Connect(2, &h)
		require.NoError(t, err)
		if c != nil {
			c.Close()
		}
	}
	n.Finalize(2)
	n.Finalize(1)
}

func TestRanksAssembleInAnyOrderOfHandles(t *testing.T) {
	n := newNetwork(t)
	ranks := []int{3, 1, 4, 0, 2}
	listeners, handles := make([]*Listener, len(ranks)), make([]Handle, len(ranks))
	for i := range ranks {
		var err error
		listeners[i], handles[i], err = n.Listen(Owner(i))
		require.NoError(t, err)
	}
	var running sync.WaitGroup
	for i, rank := range ranks {
		running.Go(func() {
			c, err := listeners[i].Assemble(handles, rank)
			listeners[i].Close()
			if !assert.NoError(t, err) {
				return
			}
			defer c.Close()
			assert.Equal(t, allreduce.NoTimeout, c.group.Timeout())
			all := make([]byte, len(ranks))
			slot, err := c.AllGather(Window{PerRank: 1, Bytes: 5}, [][]byte{all}, []byte{'a' + byte(rank)})
			await(t, &c.Requests, slot, err)
			assert.Equal(t, "abcde", string(all))
		})
	}
	running.Wait()
}

func TestLinksKeepTheChoiceOfTransportsLessSwitches(t *testing.T) {
	for given, want := range map[string]string{
		"": "^switch,stream", "switch": "^switch,stream,shm", "tcp": "^switch,stream,shm,direct", "^tcp": "^switch,stream,tcp", "nonsense": "nonsense",
	} {
		assert.Equal(t, want, withoutSwitches(given))
	}
}

func TestAReproducibleJobLeavesFloatProductsToNCCL(t *testing.T) {
	const int32, float32, sum, product = 2, 7, 0, 1
	t.Setenv("BRAID_REPRODUCIBLE", "1")
	assert.True(t, Reduction{float32, sum}.Supported())
	assert.True(t, Reduction{int32, product}.Supported())
	assert.False(t, Reduction{float32, product}.Supported())
}

func TestSpeedIsThatOfTheFastestInterface(t *testing.T) {
	interfaces := fstest.MapFS{"eth0/speed": {Data: []byte("1000\n")}, "ens1/speed": {Data: []byte("-1\n")}, "lo/mtu": {}}
	assert.Equal(t, leastSpeed, Speed(interfaces))
	interfaces["ens2/speed"] = &fstest.MapFile{Data: []byte("100000\n")}
	assert.Equal(t, 100_000, Speed(interfaces))
}
