package collective

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func sum(count uint64) wire.Signature {
	return wire.Signature{Collective: wire.AllReduce, Type: wire.Uint8, Op: wire.Sum, Count: count}
}

func TestStripesCoverEveryBlockOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		g := newGrid(1+r.IntN(9), Terms{Datagram: wire.MinDatagram + r.IntN(8000), Merging: r.IntN(2) == 0, MinStripes: r.IntN(65)}, Geometry{})
		l, next := g.layout(wire.Operation(r.IntN(9)), sum(r.Uint64N(4<<20))), wire.Block(0)
		for i := range l.stripes() {
			s := l.stripe(i)
			require.Equal(t, []any{next, i}, []any{s.first, l.indexOf(s.first+wire.Block(s.blocks-1), s.leader)})
			next += wire.Block(s.blocks)
		}
		require.Equal(t, l.blocks, next)
	}
}

func TestTheQueueFailsOnlyWhatIsInFlight(t *testing.T) {
	var q Queue
	var ended []error
	for now := range packet.Time(3) {
		q.Push(now+1, &Operation{Done: func(err error) { ended = append(ended, err) }})
	}
	require.Equal(t, []any{wire.Operation(0), packet.Time(1)}, []any{q.Pop().Number(), q.ProgressAt()})
	require.Nil(t, q.find(0))
	require.Same(t, q.At(1), q.find(2))
	broken := errors.New("broken")
	q.Fail(broken)
	require.Equal(t, []error{broken, broken}, ended)
	require.Equal(t, []wire.Operation{3, 1}, []wire.Operation{q.Entered(), q.Completed()})
}

func TestTheWindowMovesOnlyWithItsOldestStripe(t *testing.T) {
	var w window
	s := stripe{datagrams: 4}
	for end, ok := w.fit(s.datagrams, 10); ok; end, ok = w.fit(s.datagrams, 10) {
		w.push(&inFlight{stripe: s, end: end, missing: s.all()})
	}
	require.EqualValues(t, 2, w.started())
	w.at(1).missing = 0
	require.Nil(t, w.whole())
	w.at(0).missing = 0
	require.Same(t, w.at(0), w.whole())
	w.pop()
	end, ok := w.fit(s.datagrams, 10)
	require.Equal(t, []any{uint64(12), true}, []any{end, ok})
}

// leading is rank 0 of four, with a reduction of one element. Rank r contributes 1<<r, so a sum shows who is in it.
func leading() (*leader, *reduction) {
	l := &leader{Config: &Config{Size: 4, Pool: new(packet.Pool), Kernels: kernel.Scalar(), Counters: new(Counters)}}
	g := newGrid(4, Terms{Datagram: wire.MinDatagram}, Geometry{})
	layout := g.layout(4, sum(1))
	return l, l.begin(&layout, new(layout.stripe(0)))
}

func partial(r *reduction, ranks ...wire.Rank) *wire.Data {
	d := &wire.Data{Payload: []byte{0}}
	for _, rank := range ranks {
		d.Ranks.Add(new(wire.Only(rank)))
		d.Payload[0] += 1 << rank
	}
	d.Label, d.Rank = r.label(wire.KindPartial, &r.stripe, 0, &d.Ranks), ranks[0]
	return d
}

func TestTheLeaderCountsEachRankOnce(t *testing.T) {
	l, r := leading()
	for _, ranks := range [][]wire.Rank{{1}, {1}, {1, 2}, {2, 3}, {3}} {
		require.False(t, r.ready(0))
		_, err := l.add(r, partial(r, ranks...))
		require.NoError(t, err)
	}
	require.True(t, r.ready(0))
	result := []byte{0}
	l.reduce(r, 0, result, []byte{1})
	require.Equal(t, []byte{0b1111}, result)
	require.Zero(t, l.Pool.Held())
}

func TestALeaderThatGaveItsValuesToASwitchWaitsForEveryPromise(t *testing.T) {
	l, r := leading()
	r.short.out = 1
	add := func(d *wire.Data) {
		d.Short = true
		_, err := l.add(r, d)
		require.NoError(t, err)
	}
	add(partial(r, 1, 2, 3))
	for rank := range wire.Rank(3) {
		require.False(t, r.ready(0))
		add(partial(r, rank+1))
	}
	require.True(t, r.ready(0))
}

func TestTheJudgePutsTheRarestCallFirst(t *testing.T) {
	counts := []uint64{8, 8, 0, 9, 8}
	calls, all := Judge(len(counts), func(r wire.Rank) (wire.Signature, bool) { return sum(counts[r]), counts[r] > 0 })
	require.False(t, all)
	require.Equal(t, []wire.Call{{Signature: sum(9), Ranks: []wire.Rank{3}}, {Signature: sum(8), Ranks: []wire.Rank{0, 1, 4}}}, calls)
}

func TestRepairIsHastyOnlyForWhatALostLinkCanHaveTouched(t *testing.T) {
	const lost = time.Minute
	var timer repairTimer
	require.Equal(t, lost+repairAfter, timer.deadline(lost))
	timer.linkLost(lost, 7)
	require.Equal(t, lost+rerouteTime, timer.deadline(lost))
	require.EqualValues(t, 7, timer.ask(lost+rerouteTime, lost))
	require.Equal(t, lost+rerouteTime+2*hastyRepair, timer.deadline(lost))
	require.Equal(t, ^uint64(0), timer.ask(lost+repairAfter, lost))
}

func TestEveryRankLeadsAboutAsMuch(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		g := newGrid(2+r.IntN(15), Terms{Datagram: 1472, Merging: r.IntN(2) == 0}, Geometry{})
		l, led := g.layout(0, sum(256<<10+r.Uint64N(1<<20))), make([]int, g.ranks)
		for i := range l.stripes() {
			s := l.stripe(i)
			led[s.leader] += s.blocks
		}
		require.LessOrEqual(t, float64(slices.Max(led)), 1.125*float64(l.blocks)/float64(g.ranks), "%d blocks: %v", l.blocks, led)
		require.LessOrEqual(t, l.full, max(2*minStripe, l.blocks/wantedStripes))
	}
}

func TestAScaleOpensTheWindowAtOnceAndNeverTakesThatBack(t *testing.T) {
	var w window
	fill := func() (started int) {
		for end, ok := w.fit(5, 10); ok; end, ok = w.fit(5, 10) {
			w.push(&inFlight{end: end})
			started++
		}
		return started
	}
	complete := func(scale uint8) (proof uint64) {
		f := w.pop()
		f.scale = scale
		proof = w.proof(&f, 10)
		w.open(&f, 10)
		return proof
	}
	require.Equal(t, 2, fill())
	require.EqualValues(t, 15, complete(2))
	require.Equal(t, 7, fill())
	require.EqualValues(t, 46, complete(0), "a rank may have started up to 45 without this stripe")
	require.Zero(t, fill())
}

func TestDemandIsRateTimesDistance(t *testing.T) {
	var d Demand
	for now := time.Duration(0); now < time.Second; now += time.Millisecond {
		d.note(now, 30, 50*time.Millisecond)
	}
	d.note(time.Hour, 1, 50*time.Millisecond)
	for distance, want := range map[time.Duration]uint8{time.Millisecond: 0, 50 * time.Millisecond: 3, time.Second: maxScale} {
		require.Equal(t, want, d.scale(1000, distance))
	}
}
