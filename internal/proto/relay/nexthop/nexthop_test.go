package nexthop

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

const threshold = time.Millisecond

// The switch under test is 1, and the destination 9. Switches 2 and 3 are next to both, and 4 leads there by way of 5.
var others = map[wire.Nonce][]wire.Nonce{2: {1, 9}, 3: {1, 9}, 4: {1, 5}, 5: {4, 9}, 9: {2, 3, 5}}

type bench struct {
	Chooser
	self    *shard.Self
	monitor *Monitor
	links   map[wire.Nonce]*link.Link
	to      *Destination
}

func newBench() *bench {
	b := &bench{self: shard.New(1, packet.NewOutbox(), 1<<20), links: map[wire.Nonce]*link.Link{}}
	fabric := route.NewFabric(1, func(packet.Time) {})
	for id, neighbours := range others {
		r := wire.Record{RecordKey: wire.RecordKey{Origin: id, Topic: wire.TopicLinks}, Links: &wire.Links{Neighbours: neighbours}}
		fabric.Records.Feed().Receive(0, &wire.Flood{Records: []wire.Record{r}})
	}
	own := []wire.Nonce{2, 3, 4}
	fabric.Reroute(0, &wire.Links{Neighbours: own}, true)
	var links []*link.Link
	for i, id := range own {
		path := packet.Path{Remote: netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), uint16(id))}
		b.links[id] = &link.Link{ID: id, Index: i, Hop: b.self.Port.Open(hop.Config{Path: path, Datagram: 1472})}
		links = append(links, b.links[id])
	}
	b.Loads = NewLoads(threshold)
	routes := &Routes{Fabric: fabric, Links: func() []*link.Link { return links }, Loads: b.Loads}
	b.monitor = NewMonitor(b.self, link.NewSet(b.self, nil, fabric.Records, nil), routes, false)
	node, _ := fabric.Graph.Find(9)
	b.to = routes.To(node)
	b.monitor.Placed()
	return b
}

// load has neighbours report that their way on is slow.
func (b *bench) load(neighbours ...wire.Nonce) {
	for _, id := range neighbours {
		b.monitor.Pulsed(0, b.links[id], &wire.Pulse{Loads: []wire.Load{{Switch: 9, Nanos: uint32(20 * threshold)}}})
	}
}

func TestChoice(t *testing.T) {
	for name, test := range map[string]struct {
		key              uint64
		loaded           []wire.Nonce
		from             wire.Nonce
		limit            int
		static, shortest bool
		want             wire.Nonce
	}{
		"the default path":      {limit: 9, want: 2},
		"the next key's":        {limit: 9, key: 1, want: 3},
		"round a load":          {limit: 9, loaded: []wire.Nonce{2}, want: 3},
		"static":                {limit: 9, loaded: []wire.Nonce{2}, static: true, want: 2},
		"not back":              {limit: 9, from: 2, static: true, want: 3},
		"a detour":              {limit: 9, loaded: []wire.Nonce{2, 3}, from: 3, want: 4},
		"no detour twice":       {limit: 9, loaded: []wire.Nonce{2, 3}, shortest: true, want: 2},
		"none beyond the limit": {limit: 2, loaded: []wire.Nonce{2, 3}, from: 3, want: 2},
		"out of reach":          {limit: 1},
	} {
		b := newBench()
		b.Static = test.static
		b.load(test.loaded...)
		trip := Trip{From: b.links[test.from], Limit: test.limit, Shortest: test.shortest}
		require.True(t, b.links[test.want] == b.Choose(0, b.to, test.key, trip), name)
		require.Equal(t, test.want == 4, b.Detoured == 1, name)
	}
}

func TestAReportOfLoadLapses(t *testing.T) {
	b := newBench()
	for name, lapse := range map[string]func(){
		"with a new graph": b.monitor.routes.Reset,
		"with its link":    func() { b.monitor.LinkUp(b.links[2]) },
	} {
		b.load(2)
		require.Positive(t, b.Loads.of(0, b.links[2], b.to.Node))
		require.Zero(t, b.Loads.of(reportLife*threshold, b.links[2], b.to.Node), "with time")
		lapse()
		require.Zero(t, b.Loads.of(0, b.links[2], b.to.Node), name)
	}
}

func TestOnlyANeighbourThatSendsThroughIsToldOfLoad(t *testing.T) {
	b := newBench()
	b.load(2, 3)
	b.monitor.Carried(1, Trip{From: b.links[4]})
	b.monitor.Expire(1+threshold/2, false, func(recalled []*packet.Fragment) { require.Empty(t, recalled) })
	told := map[uint16][]wire.Load{}
	b.self.Out.Drain(func(to packet.Path, datagram []byte) {
		m, err := wire.ParseControl(datagram)
		require.NoError(t, err)
		told[to.Remote.Port()] = m.(*wire.Pulse).Loads
	})
	require.Equal(t, map[uint16][]wire.Load{4: {{Switch: 9, Nanos: uint32(20 * threshold)}}}, told)
}

func TestOnlyAFewOverdueResultsOfAPunctualSwitchAreHedged(t *testing.T) {
	for name, test := range map[string]struct {
		kind            wire.Kind
		packets, hedged int
		threshold       time.Duration
	}{
		"no idle link":       {wire.KindResult, 3, 0, threshold},
		"results":            {wire.KindResult, 3, 3, threshold},
		"partials":           {wire.KindPartial, 3, 0, threshold},
		"a queue of its own": {wire.KindResult, 100, 0, threshold},
		"it may pause":       {wire.KindResult, 3, 0, congestion.MaxTarget},
	} {
		b, slow := newBench(), wire.Nonce(2)
		b.monitor.Rescale(test.threshold)
		var pool packet.Pool
		for range test.packets {
			b.links[slow].Hop.Send(pool.Get(&wire.Label{Kind: test.kind}, 1))
		}
		if name == "no idle link" {
			b.links[3].Hop.Send(pool.Get(&wire.Label{Kind: wire.KindPartial}, 1))
		}
		b.self.Port.Transmit(1)
		b.monitor.Carried(1, Trip{})
		hedged := 0
		hedge := func(now packet.Time) int {
			b.monitor.Hedge(now, func(_ *packet.Fragment, trip Trip) {
				trip.Limit = 9
				require.True(t, b.links[3] == b.Choose(now, b.to, 0, trip), name)
				hedged++
			})
			return hedged
		}
		require.Zero(t, hedge(test.threshold/2), name)
		require.Equal(t, test.hedged, hedge(test.threshold), name)
		require.Equal(t, test.hedged, hedge(9*test.threshold), name)
	}
}

func TestADivertedResultKeepsToALinkThatItHasTakenUnlessThatIsLoaded(t *testing.T) {
	b := newBench()
	report := func(neighbour wire.Nonce, load time.Duration) {
		b.monitor.Pulsed(0, b.links[neighbour], &wire.Pulse{Loads: []wire.Load{{Switch: 9, Nanos: uint32(load)}}})
	}
	taken := []*link.Link{b.links[4], b.links[2]}
	require.True(t, b.links[3] == b.Choose(0, b.to, 1, Trip{Limit: 9, Taken: taken}), "its default path comes first")
	report(2, 20*threshold)
	require.True(t, b.links[3] == b.Choose(0, b.to, 0, Trip{Limit: 9, Taken: taken}), "one is longer, and one loaded")
	report(2, threshold/4)
	require.True(t, b.links[2] == b.Choose(0, b.to, 0, Trip{Limit: 9, Taken: taken}), "it was shunned")
	require.True(t, b.links[3] == b.Choose(0, b.to, 0, Trip{Limit: 9}))
}
