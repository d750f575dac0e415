package relay

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/forward"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/wire"
)

func TestPartialsMergeUpAndResultsSplitDown(t *testing.T) {
	f := newFixture(t)
	ranks, other := f.attachAll(1, 4), f.attachAll(2, 4)
	repeated := ranks[1].packet(label(wire.KindPartial, 0, wire.Only(1)), 1<<1)
	ranks[1].say(repeated)
	ranks[1].say(repeated)
	ranks[2].contribute()
	other[3].contribute()
	require.Empty(t, ranks[0].payloads())
	ranks[3].contribute()
	require.Equal(t, []byte{0b1110}, ranks[0].payloads())

	ranks[3].say(ranks[3].packet(label(wire.KindResult, 3, wire.Everyone(2)), 42))
	for r, want := range [][]byte{{42}, {42}, nil, nil} {
		require.Equal(t, want, ranks[r].payloads())
		require.Empty(t, other[r].payloads())
	}
	require.Zero(t, f.Stats().Fragments)
}

func TestTwoRawBlocksLeaveAsTwoWideOnes(t *testing.T) {
	ranks := newFixture(t).attachAll(1, 3)
	for _, r := range ranks[1:] {
		l := label(wire.KindPartial, 0, wire.Only(r.Rank))
		l.Signature.Type, l.Signature.Count, l.Width = wire.BFloat16, 2, 1
		r.say(r.packet(l, 0x80, 0x3f, 0x00, 0x40)) // 1, 2
	}
	require.Equal(t, []byte{0, 0, 0x00, 0x40, 0, 0, 0x80, 0x40}, ranks[0].payloads()) // 2, 4
}

func TestSumIsResentUntilAcknowledged(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 2)
	ranks[1].contribute()
	ranks[0].take()
	f.wait(30 * ms)
	require.Equal(t, []byte{0b10}, ranks[0].payloads())
	f.wait(time.Second)
	require.Empty(t, ranks[0].payloads())
}

func TestStrangersGetNoStateAndNoMoreThanTheySent(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 2)
	posing := *ranks[1]
	posing.Sender.Switch = true
	for _, r := range []*rank{f.rank(2, 1, 2), f.rank(1, 2, 3), &posing} {
		r.contribute()
		r.say((&wire.Ack{Sender: r.Sender}).Append(nil))
		r.poll(true)
		require.Empty(t, r.take())
		r.poll(false)
		if r == &posing {
			require.Empty(t, r.take())
			continue
		}
		require.Len(t, r.inbox[r.path][0], len(wire.AppendControl(nil, r.Sender, &wire.Poll{})))
		require.True(t, r.roster().Unknown)
	}
	r := f.rank(2, 0, 2)
	r.say(testKey.AppendHandshake(nil, wire.Handshake{Message: &r.request}))
	r.say(wire.Key(nil).AppendHandshake(nil, wire.Handshake{Message: &r.request}))
	f.dropped(map[string]uint64{"stranger": 12, "wrong key": 1})
	require.Equal(t, []int{1, 2}, []int{f.Stats().Jobs, f.Stats().Ranks})
	require.Empty(t, ranks[0].take())
}

func TestBadPacketsAreCountedByCause(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 2)
	r, tooWide := ranks[1], label(wire.KindPartial, 0, wire.Only(1))
	tooWide.Width = 1472
	damaged := r.packet(label(wire.KindPartial, 0, wire.Only(1)), 1)
	damaged[len(damaged)-1]++
	for _, b := range [][]byte{
		nil, []byte("GET /"), damaged[:30], damaged, r.packet(tooWide, 1), wire.AppendControl(nil, r.Sender, &wire.Repair{}),
		r.packet(label(wire.KindPartial, 2, wire.Only(1)), 1), r.packet(label(wire.KindResult, 1, wire.Only(2)), 1),
	} {
		r.say(b)
	}
	f.dropped(map[string]uint64{"foreign": 2, "truncated": 1, "checksum": 1, "malformed": 4})
	require.Empty(t, ranks[0].take())
}

func TestPingLeavesNoState(t *testing.T) {
	f := newFixture(t)
	r := f.rank(1, 0, 2)
	r.request.Attempt, r.request.Length = 0, 4048
	require.Equal(t, 4048, r.attach().(*wire.Attached).Length)
	require.Equal(t, packet.Never, f.Deadline())
}

func TestOnlyALaterAttemptStartsANewSession(t *testing.T) {
	r := newFixture(t).attachAll(1, 2)[1]
	first := *r
	r.attach()
	require.Equal(t, first.session, r.session)
	r.request.Attempt++
	r.attach()
	require.NotEqual(t, first.session, r.session)

	first.contribute()
	first.poll(true)
	first.poll(false)
	require.True(t, first.roster().Unknown)
	require.EqualValues(t, 2, first.attach().(*wire.Attached).Attempt)
	require.Equal(t, []any{uint64(0), 2}, []any{r.Stats().Partials, r.Stats().Ranks})
}

func TestLeavingRankIsNotWaitedFor(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 3)
	ranks[1].contribute()
	ranks[2].poll(true)
	f.wait(placeDelay)
	require.Equal(t, []byte{0b10}, ranks[0].payloads())
	require.Equal(t, &wire.Roster{Session: ranks[1].session, Version: 2, Ranks: wire.Everyone(2)}, ranks[1].roster())
	ranks[1].say(ranks[1].packet(label(wire.KindPartial, 2, wire.Only(1)), 1))
	f.dropped(map[string]uint64{"unreachable": 1})
}

func TestSilentRanksAndThenTheirJobAreForgotten(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 3)
	for range 3 {
		ranks[0].poll(false)
		ranks[1].poll(false)
		f.wait(time.Second)
	}
	require.Equal(t, wire.Everyone(2), ranks[0].roster().Ranks)
	ranks[1].contribute()
	f.wait(job.MemberLease + 2*tidyEvery)
	s := f.Stats()
	require.Equal(t, []int{0, 0, 0}, []int{s.Jobs, s.Ranks, s.Fragments})
	require.Equal(t, packet.Never, f.Deadline())
}

func TestRankThatPollsButAcknowledgesNothingIsEvicted(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 2)
	ranks[1].contribute()
	for range 5 {
		f.wait(500 * ms)
		ranks[0].poll(false)
		ranks[1].poll(false)
	}
	require.True(t, ranks[0].roster().Unknown)
	require.Equal(t, wire.Only(1), ranks[1].roster().Ranks)
}

func TestBuffersGoWithTheLastJob(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 2)
	ranks[1].contribute()
	ranks[0].payloads()
	spare := f.pool.Get(&wire.Label{}, 1)
	spare.Release()
	f.wait(tidyEvery)
	ranks[0].poll(true)
	ranks[1].poll(true)
	f.wait(time.Minute)
	require.NotSame(t, spare, f.pool.Get(&wire.Label{}, 1))
}

func TestDrain(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 2)
	f.Drain(f.now)
	require.True(t, f.rank(2, 0, 2).attach().(*wire.Attached).Draining)
	f.wait(placeDelay)
	for _, r := range ranks {
		require.True(t, r.roster().Draining)
		require.Equal(t, 1, f.Stats().Jobs)
		r.poll(true)
	}
	f.wait(placeDelay)
	require.Zero(t, f.Stats().Jobs)
}

func TestAttachIsRefusedBeyondLimitsAndOnUnlikeTerms(t *testing.T) {
	f := newFixture(t, func(cfg *Config) { cfg.Limits = job.Limits{Jobs: 5, Ranks: 20, JoinRate: 4} })
	refused := func(why string, r *rank) {
		t.Helper()
		require.Contains(t, r.attach().(*wire.Refusal).Reason, why)
	}
	for epoch := range wire.Epoch(4) {
		require.IsType(t, &wire.Attached{}, f.rank(epoch, 0, 2).attach())
	}
	refused("--max-join-rate", f.rank(4, 0, 2))
	f.wait(250 * ms)
	refused("would have 21 ranks", f.rank(4, 0, 13))
	require.IsType(t, &wire.Attached{}, f.rank(4, 0, 12).attach())
	f.wait(250 * ms)
	refused("--max-jobs", f.rank(5, 0, 1))
	require.IsType(t, &wire.Refusal{}, f.rank(1, 2, 3).attach())
	r := f.rank(1, 1, 2)
	require.IsType(t, &wire.Attached{}, r.attach())
	r.request.Datagram--
	require.IsType(t, &wire.Refusal{}, r.attach())
}

func TestQueueForOneRankIsBounded(t *testing.T) {
	f := newFixture(t, func(cfg *Config) { cfg.Memory = 256 << 20 })
	ranks := f.attachAll(1, 2)
	for range forward.MaxWaiting + 100 {
		ranks[1].contribute()
	}
	s := f.Stats()
	require.EqualValues(t, forward.MaxWaiting+s.Hops.Sent, s.Fragments)
	f.dropped(map[string]uint64{"overflow": 100 - s.Hops.Sent})
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 3)
	var script [][]byte
	for i := range 11 * 100 {
		for _, r := range ranks[1:] {
			l := label(wire.KindPartial, 0, wire.Only(r.Rank))
			l.Operation = wire.Operation(i)
			script = append(script, r.packet(l, 1))
		}
		script = append(script, (&wire.Ack{Sender: ranks[0].Sender, Next: ranks[0].session + wire.Seq(i+1), Credit: 100}).Append(nil))
	}
	require.Zero(t, testing.AllocsPerRun(10, func() {
		for _, b := range script[:300] {
			f.Receive(f.now, packet.Path{}, b)
			f.Transmit(f.now)
			f.self.Out.Drain(func(packet.Path, []byte) {})
		}
		script = script[300:]
	}))
	require.Equal(t, []any{uint64(11 * 100), 0}, []any{f.Stats().Slots.Merged, f.Stats().Fragments})
}

func TestOnlyJobsThatSendAreAskedToSpread(t *testing.T) {
	f := newFixture(t)
	f.self.Further = 1
	busy, idle := f.attachAll(1, 2), f.attachAll(2, 2)
	busy[1].contribute()
	f.Crowd(f.now)
	for _, r := range slices.Concat(busy, idle) {
		r.poll(false)
		require.Equal(t, slices.Contains(busy, r), r.roster().Crowded)
	}
}

func TestASumThatHasEveryRankIsFinished(t *testing.T) {
	ranks := newFixture(t).attachAll(1, 3)
	for _, r := range ranks {
		require.Empty(t, ranks[0].payloads())
		l := label(wire.KindPartial, 0, wire.Only(r.Rank))
		l.Signature.Type, l.Signature.Op, l.Signature.Count, l.Width, l.Short = wire.BFloat16, wire.Avg, 1, 1, true
		r.say(r.packet(l, byte(0x40*r.Rank), 0x40)) // 2, 3, 4
	}
	for _, r := range ranks {
		require.Equal(t, []byte{0x40, 0x40}, r.payloads())
	}
}
