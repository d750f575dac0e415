package aggregator

import (
	"math/bits"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// An entry is what the switch knows of one block. It outlives its slot, as a tally of who has passed,
// so that the others do not wait for them.
type entry struct {
	token   wire.Token
	label   wire.Label   // Ranks holds r exactly when r's values are in the slot
	seen    wire.RankSet // in the slot or passed on
	slot    slot
	bytes   int
	account *account // that the slot is booked to

	started, deadline time.Duration
	queue             *queue
	prev, next        *entry // in the queue
	chain             *entry // in the bucket, or among the spare entries
}

func (e *entry) holding() bool { return e.queue != nil && e.queue.holding }

// A queue has entries in the order of their deadlines, since all wait about equally long.
type queue struct {
	first, last *entry
	wait        time.Duration
	holding     bool // its entries hold partials
}

func (q *queue) push(now time.Duration, e *entry) {
	e.unlink()
	e.deadline, e.queue, e.prev = now+q.wait, q, q.last
	if q.last == nil {
		q.first = e
	} else {
		q.last.next = e
	}
	q.last = e
}

func (e *entry) unlink() {
	q := e.queue
	if q == nil {
		return
	}
	if e.prev == nil {
		q.first = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		q.last = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.queue, e.prev, e.next = nil, nil, nil
}

// index finds entries. It is a chained hash table because Go's map allocates under constant churn.
type index struct {
	buckets []*entry // a power of two
	n       int
	spare   *entry
	made    int // entries, the spare ones too
}

func (x *index) bucket(token wire.Token, l *wire.Label) **entry {
	const golden = 0x9e3779b97f4a7c15
	h := ((uint64(token)+uint64(l.Operation))*golden + uint64(l.Block) + uint64(l.Leader)<<32) * golden
	return &x.buckets[h>>(64-bits.TrailingZeros(uint(len(x.buckets))))]
}

// find matches the whole label but for the form and the ranks, so unlike calls never share a slot.
func (x *index) find(token wire.Token, l *wire.Label) *entry {
	if x.n == 0 {
		return nil
	}
	for e := *x.bucket(token, l); e != nil; e = e.chain {
		if k := &e.label; k.Block == l.Block && k.Operation == l.Operation && e.token == token &&
			k.Signature == l.Signature && k.Leader == l.Leader && k.Width == l.Width {
			return e
		}
	}
	return nil
}

func (x *index) insert(token wire.Token, l *wire.Label) *entry {
	if x.n >= len(x.buckets) {
		x.rehash(2 * x.n)
	}
	e := x.spare
	if e == nil {
		e = new(entry)
		x.made++
	}
	x.spare = e.chain
	*e = entry{token: token, label: *l}
	x.link(e)
	x.n++
	return e
}

func (x *index) link(e *entry) {
	b := x.bucket(e.token, &e.label)
	e.chain, *b = *b, e
}

// trim lets go of the spare entries, and of the buckets that they needed.
func (x *index) trim() {
	x.spare, x.made = nil, x.n
	x.rehash(1 << bits.Len(uint(x.n)))
}

func (x *index) rehash(buckets int) {
	old := x.buckets
	x.buckets = make([]*entry, max(64, buckets))
	for _, e := range old {
		for e != nil {
			next := e.chain
			x.link(e)
			e = next
		}
	}
}

func (x *index) remove(e *entry) {
	b := x.bucket(e.token, &e.label)
	for *b != e {
		b = &(*b).chain
	}
	*b = e.chain
	e.unlink()
	e.chain, x.spare = x.spare, e
	x.n--
}
