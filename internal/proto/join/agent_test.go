package join

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/wire"
)

func TestTablesOfAnyNumberOfPagesSurviveLoss(t *testing.T) {
	for _, size := range []int{1, 2, 4, 5, 23} {
		n := newNetwork(t)
		n.loss = 0.2
		job := n.startJob(size)
		n.run(10 * time.Second)
		n.joined(job...)
	}
}

func TestRanksMayStartLongApartAndAreToldWhoIsMissing(t *testing.T) {
	n := newNetwork(t)
	two := n.start(2, 4)
	n.says(two, "no answer from 192.0.2.1:1")
	n.run(30 * time.Second)
	n.says(two, "waiting for rank 0")
	zero := n.start(0, 4)
	n.run(2 * cookieLife)
	n.says(zero, "waiting for ranks 1,3")
	n.says(two, "waiting for ranks 1,3")
	n.directory = NewRendezvous(testKey, seeded(2), n.directory.gate.out)
	one, three := n.start(1, 4), n.start(3, 4)
	n.run(time.Second)
	n.joined(zero, one, two, three)
}

func TestOwnerFoundWithoutADirectory(t *testing.T) {
	n, alone := newNetwork(t), func(c *Config) { c.Directories = nil }
	zero, one := n.start(0, 2, alone), n.start(1, 2, alone)
	one.Found(&zero.Card)
	n.run(100 * ms)
	n.joined(zero, one)
}

func TestWrongLaunchFailsEveryRank(t *testing.T) {
	for reason, wrong := range map[string]struct{ rank, size int }{
		"two processes have rank 1, on host-1 and on host-2":                   {1, 3},
		"two processes have rank 0, on host-0 and on host-2":                   {0, 3},
		"world sizes differ: rank 2 (host-2) has 4, and rank 0 (host-0) has 3": {2, 4},
	} {
		n := newNetwork(t)
		n.start(0, 3)
		n.start(1, 3)
		n.run(100 * ms)
		n.start(wire.Rank(wrong.rank), wrong.size)
		n.run(2 * time.Second)
		n.refused(reason, n.processes...)
		require.Zero(t, n.directory.Len(), "the name is free for the next try")
	}
}

func TestWrongKey(t *testing.T) {
	n := newNetwork(t)
	p := n.start(1, 2, func(c *Config) { c.Key = nil })
	n.run(20 * ms)
	n.refused("192.0.2.1:1 refused: wrong key", p)
}

func TestRestartedRankIsNotItsOwnDouble(t *testing.T) {
	for _, restarted := range []wire.Rank{0, 1} {
		n := newNetwork(t)
		job := []*process{n.start(0, 3), n.start(1, 3)}
		n.run(time.Second)
		job[restarted].dead = true
		job[restarted] = n.start(restarted, 3)
		n.run(100 * ms)
		job = append(job, n.start(2, 3))
		n.run(2 * lease)
		n.joined(job...)
	}
}

func TestRankThatDiedWhileWaitingIsNotInTheTable(t *testing.T) {
	n := newNetwork(t)
	zero, one := n.start(0, 3), n.start(1, 3)
	n.run(time.Second)
	one.dead = true
	n.run(lease)
	two := n.start(2, 3)
	n.run(time.Second)
	n.says(two, "waiting for rank 1")
	one = n.start(1, 3)
	n.run(time.Second)
	n.joined(zero, one, two)
}

func TestRestartedRankNeverEntersALiveEpoch(t *testing.T) {
	n := newNetwork(t)
	job := n.startJob(2)
	n.run(time.Second)
	duplicate, larger := n.start(1, 2), n.start(5, 6)
	n.run(outsiderGrace - ms)
	n.says(duplicate, "still running")
	n.run(time.Second)
	n.refused("two processes have rank 1", duplicate)
	n.refused("world sizes differ", larger)
	n.joined(job...)
}

func TestNextRunWaitsForTheNameAndThenForItsOwnRanks(t *testing.T) {
	n := newNetwork(t)
	old := n.startJob(3)
	n.run(time.Second)
	zero, one := n.start(0, 3), n.start(1, 3)
	n.run(time.Second)
	n.says(zero, "still running")
	old[0].Resign()
	n.run(time.Second)
	n.says(zero, "waiting for rank 2")
	n.says(one, "waiting for rank 2")
	two := n.start(2, 3)
	n.run(time.Second)
	require.NotEqual(t, n.joined(old...).Epoch, n.joined(zero, one, two).Epoch)
}

func TestReplacementIsAdmittedByTheNextOwner(t *testing.T) {
	n := newNetwork(t)
	job := n.startJob(6)
	spare := n.start(0, 1, func(c *Config) { c.Replacement = true })
	n.run(2 * outsiderGrace)
	n.says(spare, "has not called Grow")
	table := n.joined(job...)
	job[0].dead = true
	enter := func(d *wire.Decision) (old []int) {
		table, old = table.Next(d)
		for _, p := range job[1:] {
			p.Enter(n.now, table)
		}
		n.run(2 * lease)
		return old
	}
	require.Equal(t, []int{1, 2, 3, 4, 5}, enter(&wire.Decision{Epoch: 2, Gone: []wire.Rank{0}}))
	require.Equal(t, []int{0, 1, 2, 3, 4, -1}, enter(&wire.Decision{Epoch: 3, Newcomers: job[1].Replacements(n.now)}))
	n.joined(append(job[1:], spare)...)
	require.Empty(t, job[1].Replacements(n.now))
}

func TestRails(t *testing.T) {
	card := func(host uint64, datagram uint16, addrs ...string) *wire.Card {
		c := &wire.Card{Host: host}
		for _, a := range addrs {
			c.Rails = append(c.Rails, wire.Rail{Addr: netip.AddrPortFrom(netip.MustParseAddr(a), 1), Datagram: datagram})
		}
		return c
	}
	for name, c := range map[string]struct{ from, to, want *wire.Card }{
		"one host uses loopback": {card(1, 65000, "127.0.0.1", "192.0.2.1"), card(1, 65000, "127.0.0.1", "192.0.2.1"), card(0, 8972, "127.0.0.1")},
		"two hosts never do":     {card(1, 1472, "127.0.0.1", "192.0.2.1"), card(2, 8972, "127.0.1.1", "192.0.2.2"), card(0, 1472, "192.0.2.2")},
		"a shared bridge address": {
			card(1, 8972, "192.0.2.1", "172.17.0.1"), card(2, 1472, "172.17.0.1", "192.0.2.2"), card(0, 1472, "192.0.2.2"),
		},
		"one family":       {card(1, 1452, "2001:db8::1"), card(2, 1452, "192.0.2.2", "2001:db8::2"), card(0, 1452, "2001:db8::2")},
		"no common family": {card(1, 1452, "2001:db8::1"), card(2, 1472, "192.0.2.2"), card(0, 0)},
	} {
		require.Equal(t, c.want.Rails, Rails(c.from, c.to), name)
	}
}

func TestAReplacementMayComeBeforeTheJobHasGathered(t *testing.T) {
	n := newNetwork(t)
	zero, spare := n.start(0, 2), n.start(0, 1, func(c *Config) { c.Replacement = true })
	n.run(2 * outsiderGrace)
	one := n.start(1, 2)
	n.run(time.Second)
	n.joined(zero, one)
	require.Equal(t, []wire.Card{spare.Card}, zero.Replacements(n.now))
}
