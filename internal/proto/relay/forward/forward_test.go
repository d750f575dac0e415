package forward

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// A bench is a Merger with a job of five ranks: 0 is at the one neighbour, 1 and 2 are here, 3 is behind the
// neighbour, and 4 is nowhere.
type bench struct {
	*Merger
	job  *job.Job
	link *link.Link
}

func newBench(t *testing.T) *bench {
	self, memory := shard.New(1, packet.NewOutbox(), 1<<20), budget.NewAllowances(new(budget.Budget), 0)
	fabric := route.NewFabric(1, func(packet.Time) {})
	for id, neighbours := range map[wire.Nonce][]wire.Nonce{2: {1, 3}, 3: {2}} {
		r := wire.Record{RecordKey: wire.RecordKey{Origin: id, Topic: wire.TopicLinks}, Links: &wire.Links{Neighbours: neighbours}}
		fabric.Records.Feed().Receive(0, &wire.Flood{Records: []wire.Record{r}})
	}
	fabric.Reroute(0, &wire.Links{Neighbours: []wire.Nonce{2}}, true)
	b := &bench{link: &link.Link{ID: 2, Hop: self.Port.Open(hop.Config{Datagram: 1472})}}
	routes := &nexthop.Routes{Fabric: fabric, Links: func() []*link.Link { return []*link.Link{b.link} }, Loads: nexthop.NewLoads(time.Millisecond)}
	s := &Sender{Policy: new(job.Policy), Links: routes.Links, Chooser: &nexthop.Chooser{Loads: routes.Loads}, Pool: new(packet.Pool), Drops: self.Drops}
	s.Jobs = job.NewTable(memory, s.Policy, false)
	s.Monitor = nexthop.NewMonitor(self, link.NewSet(self, nil, fabric.Records, nil), routes, false)
	s.Buffer = &budget.Buffer{Room: &memory.Packets, Pool: s.Pool}
	b.Merger = NewMerger(aggregator.Config{Memory: 1 << 20}, s, fabric, time.Millisecond)
	t.Cleanup(b.Close)

	at := func(id wire.Nonce, all ...wire.Rank) *wire.Record {
		return &wire.Record{RecordKey: wire.RecordKey{Origin: id}, Ranks: &wire.Presence{Ranks: ranks(all...)}}
	}
	b.job = s.Jobs.Open(7, 5, 1472)
	b.job.Place([]*wire.Record{at(1, 1, 2), at(2, 0), at(3, 3)}, routes, true)
	return b
}

func ranks(all ...wire.Rank) (set wire.RankSet) {
	for _, r := range all {
		only := wire.Only(r)
		set.Add(&only)
	}
	return set
}

// receive takes in one byte, with a bit for each of the ranks, that may pass so many more switches.
func (b *bench) receive(kind wire.Kind, leader wire.Rank, limit int, all ...wire.Rank) {
	sig := wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: 1}
	d := &wire.Data{Label: wire.Label{Kind: kind, Signature: sig, Width: 8, Leader: leader, Ranks: ranks(all...)}, Payload: []byte{0}}
	for _, r := range all {
		d.Payload[0] |= 1 << r
	}
	b.Receive(0, b.job, d, nexthop.Trip{Limit: limit})
}

// queued takes what waits on the link.
func (b *bench) queued() (all []string) {
	for _, f := range b.link.Recall(false) {
		all = append(all, fmt.Sprintf("%v: %05b, limit %d", f.Ranks, f.Payload[0], f.HopLimit))
		f.Release()
	}
	return all
}

func TestASumGoesOnWithTheTripOfThePartialThatCompletedIt(t *testing.T) {
	b := newBench(t)
	b.receive(wire.KindPartial, 0, 9, 1)
	require.Empty(t, b.queued())
	b.receive(wire.KindPartial, 0, 2, 2)
	require.Equal(t, []string{"ranks 1-2: 00110, limit 2"}, b.queued())
	require.Equal(t, Counters{Partials: 2, Forwarded: 1, PartialBytes: 2}, b.Counters)
	require.Zero(t, b.sender.Pool.Held())
}

func TestASumThatLeavesEarlyStartsATripOfItsOwn(t *testing.T) {
	b := newBench(t)
	for _, leave := range []func(){func() { b.Flush(0, b.job) }, func() { b.Expire(time.Second) }} {
		b.receive(wire.KindPartial, 0, 1, 1)
		leave()
		require.Equal(t, []string{"rank 1: 00010, limit 4"}, b.queued())
	}
}

func TestAPartialThatNobodyExpectsHereDoesNotWait(t *testing.T) {
	b := newBench(t)
	b.receive(wire.KindPartial, 0, 2, 3)
	b.receive(wire.KindPartial, 4, 2, 1)
	b.receive(wire.KindPartial, 0, 0, 1, 2)
	require.Equal(t, []string{"rank 3: 01000, limit 2"}, b.queued())
	require.Equal(t, map[string]uint64{"unreachable": 2}, b.sender.Drops.ByName(), "one has no leader, and one may go no further")
}

func TestALinkCarriesOneCopyOfAResultForAllRanksBeyondIt(t *testing.T) {
	b := newBench(t)
	b.receive(wire.KindResult, 1, 9, 0, 2, 3, 4)
	b.receive(wire.KindResult, 1, 9, 3)
	require.Equal(t, []string{"ranks 0,3: 11101, limit 5", "rank 3: 01000, limit 5"}, b.queued())

	b.receive(wire.KindResult, 1, 9, 0)
	require.Equal(t, 1, b.sender.Pool.Held())
	b.sender.Shed(b.job.Token)
	require.Zero(t, b.sender.Pool.Held())
}
