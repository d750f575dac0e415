package relay

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/wire"
)

// heapFloor is what a shard may keep beyond its Memory: the floors, and the blocks that are always tracked.
const heapFloor = 14 << 20

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func withMemory(t *testing.T, memory int64) *fixture {
	return newFixture(t, func(cfg *Config) {
		cfg.Memory = memory
		cfg.Limits = job.Limits{Jobs: job.MaxJobs, JoinRate: 1 << 20, Ranks: 1 << 30}
	})
}

func (f *fixture) jumboJob(epoch wire.Epoch) (leader, sender *rank) {
	leader, sender = f.rank(epoch, 0, 2), f.rank(epoch, 1, 2)
	for _, r := range []*rank{leader, sender} {
		r.request.Datagram = wire.MaxDatagram
		r.attach()
	}
	f.wait(placeDelay)
	return leader, sender
}

// delivered acknowledges all that the switch has for a rank, and counts its full packets.
func (r *rank) delivered() (packets int) {
	for payloads := r.payloads(); len(payloads) > 0; payloads = r.payloads() {
		packets += len(payloads) / (int(r.request.Datagram) - wire.DataHeaderLen(r.request.Size))
	}
	return packets
}

// Each job fills what it can before the next comes, and the leaders acknowledge nothing.
func TestStuckJobsNeitherExceedMemoryNorStarveAnother(t *testing.T) {
	for _, memory := range []int64{0, 16 << 20} {
		f, before := withMemory(t, memory), liveHeap()
		for epoch := range wire.Epoch(40) {
			_, sender := f.jumboJob(epoch)
			sender.pour(0, 200)
			clear(f.inbox)
		}
		require.Less(t, liveHeap()-before, memory+heapFloor)

		leader, sender := f.jumboJob(99)
		f.wait(200 * ms)
		for range 10 {
			sender.pour(0, 100)
			require.Equal(t, 100, leader.delivered())
			f.wait(10 * ms)
		}
		f.wait(time.Minute)
		require.Zero(t, f.Stats().Fragments)
		require.Equal(t, packet.Never, f.Deadline())
	}
}

func TestJobsBehindALinkDoNotExceedMemory(t *testing.T) {
	w := newWeb(t, [][]int{{1}, {}}, 0)
	var senders []*rank
	for epoch := range wire.Epoch(20) {
		near, _ := w.pair(7400+epoch, wire.MaxDatagram)
		senders = append(senders, near)
	}
	before := liveHeap()
	for range 8 {
		for _, r := range senders {
			r.pour(1, 20)
			w.wait(2 * ms)
		}
	}
	clear(w.switches[1].inbox)
	require.Less(t, liveHeap()-before, int64(heapFloor))
	require.Zero(t, w.switches[0].Stats().LinkFailures)
}

func TestRanksBeyondMemoryAreRefusedUntilOthersLeave(t *testing.T) {
	f, before := withMemory(t, 1<<20), liveHeap()
	attach := func(epoch wire.Epoch) wire.Message { return f.rank(epoch, 0, 4096).attach() }
	for epoch := range wire.Epoch(1000) {
		attach(epoch)
	}
	f.wait(placeDelay)
	clear(f.inbox)
	require.Less(t, liveHeap()-before, int64(1<<20+heapFloor))
	require.Contains(t, attach(2000).(*wire.Refusal).Reason, "--memory")
	f.wait(2 * job.MemberLease)
	require.IsType(t, &wire.Attached{}, attach(2000))
}

func TestEvictedSumHasAHopLimitOfItsOwn(t *testing.T) {
	w := newWeb(t, [][]int{{1}, {}}, 0)
	leaf := w.switches[0]
	senders := func(epoch wire.Epoch) (first *rank) {
		w.switches[1].rank(epoch, 0, 3).attach()
		leaf.rank(epoch, 2, 3).attach()
		first = leaf.rank(epoch, 1, 3)
		first.attach()
		return first
	}
	hoarder, newcomer := senders(7400), senders(7401)
	w.wait(20 * ms)
	hoarder.pour(0, 800) // the slots are full of sums that wait for rank 2
	w.wait(50 * ms)
	arrived := w.switches[1].Stats().Partials

	payload := make([]byte, 1408)
	l := label(wire.KindPartial, 0, wire.Only(1))
	l.Width, l.Signature.Count = 1408, 1408
	lastHop := &wire.HopHeader{Sender: newcomer.Sender, Seq: newcomer.seq, HopLimit: 1}
	newcomer.say(wire.AppendData(nil, 3, lastHop, l, payload, wire.PayloadCRC(payload)))
	w.wait(5 * ms)
	require.EqualValues(t, 1, leaf.Stats().Slots.Evicted)
	leaf.dropped(map[string]uint64{})
	require.Equal(t, arrived+1, w.switches[1].Stats().Partials)
}
