package job

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

func newTable(encrypt bool) *Table {
	return NewTable(budget.NewAllowances(new(budget.Budget), 0), &Policy{WeighSlots: func(wire.Token, int) {}}, encrypt)
}

func ranks(all ...wire.Rank) (set wire.RankSet) {
	for _, r := range all {
		only := wire.Only(r)
		set.Add(&only)
	}
	return set
}

// line returns the routes of switch 2, which lies between 1 and 3.
func line() *nexthop.Routes {
	fabric := route.NewFabric(2, func(packet.Time) {})
	for _, id := range []wire.Nonce{1, 3} {
		r := wire.Record{RecordKey: wire.RecordKey{Origin: id, Topic: wire.TopicLinks}, Links: &wire.Links{Neighbours: []wire.Nonce{2}}}
		fabric.Records.Feed().Receive(0, &wire.Flood{Records: []wire.Record{r}})
	}
	fabric.Reroute(0, &wire.Links{Neighbours: []wire.Nonce{1, 3}}, true)
	return &nexthop.Routes{Fabric: fabric, Links: func() []*link.Link { return nil }, Loads: nexthop.NewLoads(time.Millisecond)}
}

func at(id wire.Nonce, all ...wire.Rank) *wire.Record {
	return &wire.Record{RecordKey: wire.RecordKey{Origin: id}, Ranks: &wire.Presence{Ranks: ranks(all...)}}
}

func TestARankIsAtTheNearestSwitchThatHasIt(t *testing.T) {
	j, routes := newTable(false).Open(1, 4, 1472), line()
	present := []*wire.Record{at(1, 0, 1), at(2, 1, 2)}
	require.True(t, j.Place(present, routes, true))
	require.Equal(t, []wire.Nonce{1, 2}, []wire.Nonce{j.Roster.Home(0).ID, j.Roster.Home(1).ID})
	require.Nil(t, j.Roster.Home(3))
	require.Equal(t, []any{ranks(0, 1, 2), 3, 1}, []any{j.Roster.Ranks, j.Roster.Count, j.Roster.Farthest})
	require.False(t, j.Place(present, routes, true), "new routes move nobody")
}

func TestAPlanExpectsTheRanksBehindThisSwitchUntilTheyMove(t *testing.T) {
	table, routes := newTable(false), line()
	j := table.Open(1, 4, 1472)
	plan := func() *Plan { return j.Plan(routes.Fabric, &wire.Label{Leader: 3}, j.Roster.Home(3)) }
	j.Place([]*wire.Record{at(1, 0), at(2, 1), at(3, 2, 3)}, routes, false)
	require.Equal(t, []any{Expected{ranks(0, 1), 2}, true}, []any{plan().Crossing, plan().Remote})
	j.Place([]*wire.Record{at(2, 1), at(3, 0, 2, 3)}, routes, false)
	require.Equal(t, []any{Expected{ranks(1), 1}, false}, []any{plan().Crossing, plan().Remote})

	table.Forget(j)
	require.Zero(t, table.memory.Sessions.Claimed()+table.memory.Caches.Claimed())
}

func TestBlockThatWouldOutgrowASealedDatagramIsNotCarried(t *testing.T) {
	j := newTable(true).Open(1, 2, wire.MaxDatagram)
	d := &wire.Data{Label: wire.Label{Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Float16, Op: wire.Sum}}}
	d.Width = uint32(wire.MaxDatagram-wire.SealLen-wire.DataHeaderLen(2)) / 4
	require.True(t, j.Carries(d))
	d.Width++
	require.False(t, j.Carries(d))
}

func TestMembersAreLimitedAndExpelledByTenant(t *testing.T) {
	self := shard.New(1, packet.NewOutbox(), 1<<20)
	self.Random = rand.New(rand.NewPCG(1, 2))
	changes := 0
	s := NewMembers(self, newTable(false), Limits{Jobs: 1}, false, func(packet.Time) { changes++ })
	a, b := join.Credential{Tenant: "a", Key: wire.Key("a")}, join.Credential{Tenant: "b", Key: wire.Key("b")}
	attach := func(c join.Credential, epoch wire.Epoch) wire.Message {
		return s.Attach(0, join.Request{Credential: c}, &wire.Attach{Epoch: epoch, Size: 2, Attempt: 1, Datagram: 1472})
	}
	require.IsType(t, &wire.Attached{}, attach(a, 1))
	require.IsType(t, &wire.Refusal{}, attach(a, 2))
	require.IsType(t, &wire.Attached{}, attach(b, 2))

	s.SetTenants(0, []join.Credential{b})
	require.Nil(t, s.table.Get(a.Key.Token(1)).Member(0))
	s.Heard(time.Second, wire.Sender{Token: b.Key.Token(2)})
	s.EvictSilent(time.Second + MemberLease)
	require.Equal(t, 1, s.Ranks)
	s.EvictSilent(time.Second + MemberLease + 1)
	require.Equal(t, []any{0, 4, uint64(1)}, []any{s.Ranks, changes, s.Refused})
}

func TestOnlyTheLatestNodesAreRemembered(t *testing.T) {
	var v visitors
	v.add("first")
	for i := range 2 * maxVisitors {
		v.add(fmt.Sprint("n", i/2))
	}
	require.Equal(t, []any{maxVisitors, "n0", maxVisitors}, []any{len(v.names), v.names[0], len(v.known)})
}
