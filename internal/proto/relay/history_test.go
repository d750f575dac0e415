package relay

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/relay/history"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/wire"
)

func (r *rank) control(m wire.Message) { r.say(wire.AppendControl(nil, r.Sender, m)) }

func (r *rank) farewell(cause wire.Cause, culprits ...wire.Rank) {
	f := &wire.Farewell{Job: r.Token, Cause: cause, Ranks: culprits, Worth: wire.Worth{Moved: 100, Ring: 175}}
	if len(culprits) > 0 {
		f.Culprit = fmt.Sprint(culprits)
	}
	r.control(f)
}

// linger keeps some ranks alive for a while.
func (f *fixture) linger(d time.Duration, ranks ...*rank) {
	for end := f.now + d; f.now < end; f.wait(250 * ms) {
		for _, r := range ranks {
			r.poll(false)
		}
	}
}

func leave(ranks ...*rank) {
	for _, r := range ranks {
		r.poll(true)
	}
}

func TestHowJobsEnd(t *testing.T) {
	for name, test := range map[string]struct {
		play    func(f *fixture, r []*rank)
		why     history.Why
		culprit []int
	}{
		"all close":                      {func(_ *fixture, r []*rank) { r[0].farewell(0); leave(r...) }, history.Finished, nil},
		"a rank's last packets are lost": {func(_ *fixture, r []*rank) { r[0].farewell(0); leave(r[:3]...) }, history.Finished, nil},
		"a rank pauses as others close":  {func(_ *fixture, r []*rank) { r[0].farewell(0, 3); leave(r...) }, history.Finished, nil},
		"a rank dies as others close":    {func(_ *fixture, r []*rank) { r[1].farewell(0); r[0].farewell(0, 3); leave(r[:3]...) }, history.Vanished, []int{3}},
		"they shrink": {func(_ *fixture, r []*rank) {
			r[0].control(&wire.Farewell{Job: r[0].Token, Resumed: true})
			leave(r...)
		}, history.Regrouped, nil},
		"they fall back": {func(_ *fixture, r []*rank) { leave(r...) }, history.LeftSwitch, nil},
		"the first failure stands": {func(_ *fixture, r []*rank) {
			r[0].farewell(wire.Late, 1)
			r[1].farewell(wire.Aborted, 2)
			r[2].farewell(0)
		}, history.Timeout, []int{1}},
		"a death explains an abort": {func(_ *fixture, r []*rank) { r[0].farewell(wire.Aborted, 0); r[0].farewell(wire.Lost, 2) }, history.RankLost, []int{2}},
		"a rank that is cut off is outvoted": {func(_ *fixture, r []*rank) {
			r[3].farewell(wire.Lost, 0, 1, 2)
			r[0].farewell(wire.Lost, 3)
			r[3].farewell(wire.Lost, 0, 1, 2)
		}, history.RankLost, []int{3}},
		"all are killed at once":         {func(f *fixture, r []*rank) { f.linger(500*ms, r[1:]...) }, history.Vanished, nil},
		"a launcher kills the rest":      {func(f *fixture, r []*rank) { f.linger(1500*ms, r[0], r[1], r[3]) }, history.Vanished, []int{2}},
		"one rank outlives the rest":     {func(f *fixture, r []*rank) { f.linger(5*time.Second, r[0]) }, history.Vanished, nil},
		"a rank had long been elsewhere": {func(f *fixture, r []*rank) { f.linger(2*time.Minute, r[1:]...) }, history.Vanished, nil},
		"it is killed while it hangs": {func(_ *fixture, r []*rank) {
			r[0].control(&wire.Findings{Job: r[0].Token, Round: 1, Verdicts: []wire.Finding{{Kind: "hung-outside", Culprit: "rank 1", Ranks: []wire.Rank{1}}}})
		}, history.Vanished, []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			test.play(f, f.attachAll(1, 4))
			f.wait(time.Hour)
			entries := f.View().History.Entries()
			require.Len(t, entries, 1)
			require.Equal(t, test.why, entries[0].Why)
			require.ElementsMatch(t, test.culprit, entries[0].Blame.Ranks)
			require.Equal(t, map[history.Why]uint64{test.why: 1}, f.View().History.Counts)
			require.Zero(t, f.Stats().Jobs)
		})
	}
}

func TestAFailureOutlastsAnHourOfHealthyJobs(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 2)
	ranks[0].farewell(wire.Lost, 1)
	require.Len(t, f.View().History.Entries(), 1, "it is entered while its ranks are still here")
	failedAt := f.now
	for epoch := range wire.Epoch(720) {
		r := f.attachAll(epoch+2, 1)[0]
		if epoch%2 == 0 { // the others exit without Close
			r.farewell(0)
			leave(r)
		}
		f.wait(5 * time.Second)
	}
	entries := f.View().History.Entries()
	require.Len(t, entries, 129)
	oldest := entries[len(entries)-1]
	require.Equal(t, []any{history.RankLost, []int{1}, failedAt}, []any{oldest.Why, oldest.Blame.Ranks, oldest.Ended})
	require.Greater(t, f.now-oldest.Ended, time.Hour)
}

func TestAJobThatComesBackHasNotEnded(t *testing.T) {
	f := newFixture(t)
	r := f.attachAll(1, 2)[0]
	r.control(&wire.Report{Job: r.Token, Worth: wire.Worth{Rate: 5, Moved: 10, Ring: 20}})
	f.wait(2 * job.MemberLease)
	require.Equal(t, wire.Worth{Moved: 10, Ring: 20}, f.View().History.Entries()[0].Worth)
	r.request.Attempt++
	r.attach()
	require.Empty(t, f.View().History.Entries())

	r.farewell(wire.Lost, 1)
	f.wait(2 * job.MemberLease)
	r.request.Attempt++
	r.attach()
	leave(r)
	f.wait(time.Second)
	require.Equal(t, history.RankLost, f.View().History.Entries()[0].Why, "but one that has failed has")
}

func TestAFarewellNamesOnlyRanksOfItsOwnJob(t *testing.T) {
	f := newFixture(t)
	r, other := f.attachAll(1, 2)[0], f.attachAll(2, 2)[0]
	r.farewell(wire.Lost, 2)
	r.control(&wire.Farewell{Job: other.Token, Cause: wire.Lost, Ranks: []wire.Rank{1}})
	require.Empty(t, f.View().History.Entries())
}

func TestTheMergeRatioIsOfTheLastSeconds(t *testing.T) {
	f := newFixture(t)
	ranks := f.attachAll(1, 3)
	ranks[1].contribute()
	ranks[2].contribute()
	require.NotEmpty(t, ranks[0].payloads())
	j := f.jobs.Sorted()[0]
	f.linger(time.Second, ranks...)
	in, out := j.Lately()
	require.Equal(t, []uint64{2, 1}, []uint64{in, out})
	f.linger(4*time.Second, ranks...)
	in, out = j.Lately()
	require.Zero(t, in+out)
}
