package route

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func TestFabricCountsOnlySwitchesWithinReach(t *testing.T) {
	published := 0
	f := NewFabric(1, func(packet.Time) { published++ })
	reroute := func(relinked bool, neighbours ...wire.Nonce) []bool {
		rerouted, broken := f.Reroute(0, &wire.Links{Neighbours: neighbours}, relinked)
		return []bool{rerouted, broken}
	}
	require.Equal(t, []bool{false, false}, reroute(false))
	require.Zero(t, published, "a lone switch states no links")

	owner := wire.Card{Nonce: 9}
	f.Records.Feed().Receive(0, &wire.Flood{Records: []wire.Record{
		{RecordKey: wire.RecordKey{Origin: 2, Topic: wire.TopicLinks}, Links: &wire.Links{Neighbours: []wire.Nonce{1}}},
		{RecordKey: nameKey(2, "job"), Name: &wire.Claim{Job: "job", Owner: owner}},
	}})
	require.Equal(t, []bool{true, false}, reroute(true, 2))
	require.Equal(t, []bool{false, false}, reroute(false, 2))
	require.Equal(t, 1, f.DistanceTo(2))
	require.Equal(t, &owner, f.OwnerElsewhere("job"))

	require.Equal(t, []bool{true, true}, reroute(true))
	require.Equal(t, Far, f.DistanceTo(2))
	require.Nil(t, f.OwnerElsewhere("job"))
}
