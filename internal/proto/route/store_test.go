package route

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A circle is Stores in a ring, so that every record comes to each by two ways, over links that lose a third.
type circle struct {
	stores []*Store
	feeds  [][2]*Feed
	random *rand.Rand
	now    packet.Time
	sent   int
}

func newCircle(n int) *circle {
	c := &circle{random: rand.New(rand.NewPCG(1, 2))}
	for id := range wire.Nonce(n) {
		c.stores = append(c.stores, NewStore(id))
	}
	for i, s := range c.stores {
		next := c.stores[(i+1)%n]
		c.feeds = append(c.feeds, [2]*Feed{s.Feed(), next.Feed()})
	}
	return c
}

func (c *circle) wait(d time.Duration) {
	for end := c.now + d; c.now < end; c.now += 10 * time.Millisecond {
		for _, s := range c.stores {
			s.Expire(c.now)
		}
		for _, f := range c.feeds {
			c.exchange(f[0], f[1])
			c.exchange(f[1], f[0])
		}
	}
}

func (c *circle) exchange(from, to *Feed) {
	m := from.Next(c.now)
	if m == nil {
		return
	}
	c.sent++
	if c.random.IntN(3) > 0 {
		answer, _ := to.Receive(c.now, m)
		if c.random.IntN(3) > 0 {
			from.Receive(c.now, answer)
		}
	}
}

func ranksRecord(id uint64, size int) wire.Record {
	r := wire.Record{RecordKey: wire.RecordKey{Topic: wire.TopicRanks, ID: id}}
	if size > 0 {
		r.Ranks = &wire.Presence{Size: size, Ranks: wire.Only(0)}
	}
	return r
}

func TestAllComeToHoldTheLatestAndThenFallSilent(t *testing.T) {
	c, want := newCircle(5), map[wire.RecordKey]int{}
	for range 500 {
		origin, size := c.random.IntN(len(c.stores)), c.random.IntN(4)
		r := ranksRecord(c.random.Uint64N(30), size)
		c.stores[origin].Publish(c.now, r)
		r.Origin = wire.Nonce(origin)
		if size > 0 {
			want[r.RecordKey] = size
		} else {
			delete(want, r.RecordKey)
		}
		c.wait(time.Duration(c.random.IntN(10) / 9))
	}
	c.wait(5 * time.Second)
	for _, s := range c.stores {
		got := map[wire.RecordKey]int{}
		for _, r := range s.Records(wire.TopicRanks) {
			got[r.RecordKey] = r.Ranks.Size
		}
		require.Equal(t, want, got)
	}
	sent := c.sent
	c.wait(time.Second)
	require.Equal(t, sent, c.sent)
}

func TestOnlyTheWordOfTheLivingLasts(t *testing.T) {
	c := newCircle(3)
	for _, s := range c.stores {
		s.Publish(0, ranksRecord(1, 2))
	}
	c.wait(2 * recordLife)
	require.Len(t, c.stores[0].entries, 3)
	c.stores[1].Publish(c.now, ranksRecord(1, 0))
	c.stores = c.stores[:2]
	c.wait(recordLife + 2*sweepEvery)
	require.Len(t, c.stores[0].entries, 1)
}
