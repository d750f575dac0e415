package aggregator

import (
	"time"

	"github.com/braid-collectives/braid/wire"
)

// maxSearch is how many of the oldest slots are looked through for one to take from a job over its share.
const maxSearch = 32

// An account is a job's use of the pool. While there is room, any job may take all of it.
type account struct {
	weight int64
	bytes  int64
}

// SetWeight sets a job's claim on the pool for when that is full, against the other jobs that hold slots.
// The default is 1. Flush forgets it.
func (t *Table) SetWeight(job wire.Token, weight int) {
	a := t.account(job)
	if a.bytes > 0 {
		t.weights += int64(max(1, weight)) - a.weight
	}
	a.weight = int64(max(1, weight))
}

func (t *Table) account(job wire.Token) *account {
	if t.accounts[job] == nil {
		t.accounts[job] = &account{weight: 1}
	}
	return t.accounts[job]
}

func (t *Table) book(a *account, bytes int) {
	if a.bytes == 0 {
		t.weights += a.weight
	}
	a.bytes += int64(bytes)
	if a.bytes == 0 {
		t.weights -= a.weight
	}
}

// take returns a slot for an entry. From a full pool, a job under its share gets one by sending on, early,
// the oldest sum of a job that is over its own.
func (t *Table) take(now time.Duration, e *entry, n int) (slot, bool) {
	e.account = t.account(e.token)
	s, ok := t.pool.take(n)
	if !ok && t.evictFor(now, e.account, n) {
		s, ok = t.pool.take(n)
	}
	if ok {
		t.book(e.account, s.size())
	}
	return s, ok
}

func (t *Table) evictFor(now time.Duration, a *account, n int) bool {
	weights := t.weights
	if a.bytes == 0 {
		weights += a.weight
	}
	excess := func(a *account) int64 { return a.bytes - t.pool.room()/weights*a.weight }
	if excess(a)+int64(n) > 0 {
		return false
	}
	for _, q := range t.waiting {
		for e, i := q.held.first, 0; e != nil && i < maxSearch; e, i = e.next, i+1 {
			if e.bytes > 0 && e.slot.chunk.class == classOf(n) && excess(e.account) > 0 {
				t.stats.Evicted++
				t.send(e, t.emit)
				q.tallies.push(now, e)
				return true
			}
		}
	}
	return false
}
