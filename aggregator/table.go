// Package aggregator is the slot table of a switch or a delegate: it merges the partials of a block that happen to meet.
//
// Slots are taken when a block's first partial arrives, from one capped pool that all jobs share. Whatever
// cannot be merged is passed on unchanged, so a full pool costs speed and nothing else. The package has no
// sockets or clocks; times are readings of the caller's monotonic clock.
package aggregator

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/cpu/prefetch"
	"github.com/braid-collectives/braid/wire"
)

const (
	// backstop is how long a slot waits for ranks that are expected. It is long because the leader needs
	// them all anyway, and a sum that leaves early only adds to its load.
	backstop = 100 * time.Millisecond
	// Ranks that are far away get two of their round trips more, since a packet that is sent again comes one or two late.
	// That is counted in whole backstops, so waits have few lengths, and each has queues in the order of their deadlines.
	farTrips     = 2
	maxBackstops = 16

	tallyLife  = 10 * time.Second
	briefTally = 4 // the life of a tally, in waits, where the rest may never come
	// Where few ranks are missing, or none is known to be on its way, a wait saves little and delays the whole block.
	fewMissing = 4 // one in so many
	hurry      = 4 // how many times shorter such a wait is
	sweepEvery = time.Second
	// baseEntries are tracked however little memory there is.
	baseEntries = 4096
)

// Config configures a Table.
type Config struct {
	// Memory caps the bytes in slots. Bookkeeping comes on top: at most 4,096 entries of some 350 bytes,
	// and, as far as Track allows, one more for each KiB of Memory.
	Memory int64
	// Mapped, if set, is the count of bytes in slots that several Tables keep together. Memory caps them all.
	Mapped *atomic.Int64
	// Others, if set, is a count of bytes that are used for something else, and that Memory caps too.
	Others *atomic.Int64
	// Track, if set, is asked whether the Table may keep so many entries beyond its first 4,096, and is told
	// when it keeps fewer.
	Track func(entries int) bool
	// Scalar turns the SIMD kernels off.
	Scalar bool
	// Emit is where blocks leave the Table.
	Emit Emit
}

// Emit is given each block that is to go on towards its leader. It must copy what it keeps, and must not call the Table.
type Emit func(job wire.Token, label *wire.Label, payload []byte)

// Stats counts blocks, and memory.
type Stats struct {
	Merged    uint64 // added to a slot that held others
	Declined  uint64 // passed on for want of a slot, or because their ranks could not be joined to it
	Expired   uint64 // sent on by the timer
	Evicted   uint64 // sent on early, to give their slot to a job under its share
	Entries   int    // being tracked now
	Bytes     int64  // mapped for slots now
	PeakBytes int64
}

// Table merges partials. It belongs to one goroutine, and must be closed.
type Table struct {
	emit       Emit
	kernels    *kernel.Set
	pool       pool
	index      index
	maxEntries int
	track      func(int) bool
	waiting    []*queues // hurried, brief, and then one for each number of backstops, as far as any has been wanted
	accounts   map[wire.Token]*account
	weights    int64 // of the accounts that hold slots
	sweepAt    time.Duration
	later      wire.Label // room for the label that after returns, which would otherwise be allocated
	packed     []byte     // room for the sum that pack returns
	packs      uint64
	stats      Stats
}

// The first of a Table's queues.
const (
	hurried = iota
	brief
)

// queues has the entries that wait alike.
type queues struct {
	held    queue // with a partial
	tallies queue // without
}

// New returns an empty Table. It takes no memory until partials arrive.
func New(cfg Config) *Table {
	t := &Table{
		emit: cfg.Emit, kernels: kernel.Best(), maxEntries: baseEntries + int(min(cfg.Memory>>10, 1<<30)), track: cfg.Track,
		pool:     pool{limit: cfg.Memory, all: cmp.Or(cfg.Mapped, new(atomic.Int64)), others: cmp.Or(cfg.Others, new(atomic.Int64))},
		waiting:  []*queues{hurried: {held: queue{holding: true}}, brief: {held: queue{holding: true}}},
		accounts: map[wire.Token]*account{},
	}
	if t.track == nil {
		t.track = func(int) bool { return true }
	}
	if cfg.Scalar {
		t.kernels = kernel.Scalar()
	}
	return t
}

// Add takes in a partial, as wire.Data.Parse checked it. Each of its blocks goes on as soon as the expected
// number of ranks have been seen, or else after 100 ms.
func (t *Table) Add(now time.Duration, job wire.Token, label *wire.Label, payload []byte, expected int) {
	t.AddFrom(now, job, label, payload, expected, 0)
}

// AddFrom is Add for ranks that are up to a round trip away. Its blocks wait about two of those longer, up to 1.6 s in all.
func (t *Table) AddFrom(now time.Duration, job wire.Token, label *wire.Label, payload []byte, expected int, roundTrip time.Duration) {
	backstops := int(min(1+max(0, roundTrip)/(backstop/farTrips), maxBackstops))
	for n := len(t.waiting) - brief; n <= backstops; n++ {
		t.waiting = append(t.waiting, &queues{queue{wait: time.Duration(n) * backstop, holding: true}, queue{wait: tallyLife}})
	}
	for label != nil {
		block, rest := label.Cut(payload)
		t.add(now, job, label, block, expected, t.waiting[brief+backstops])
		label, payload = t.after(label, rest), rest
	}
}

// A Timer says how long to wait for ranks that may have taken another path.
type Timer interface {
	Wait() time.Duration
	// Observe is told how long after a block's first partial its last one came.
	Observe(spread time.Duration)
}

// AddBriefly is Add for blocks whose other ranks may never come, and are waited for only as long as the Timer says.
// The last quarter of them get a quarter of that time.
func (t *Table) AddBriefly(now time.Duration, job wire.Token, label *wire.Label, payload []byte, expected int, timer Timer) {
	for label != nil {
		block, rest := label.Cut(payload)
		t.setWait(timer.Wait())
		if spread, last := t.add(now, job, label, block, expected, t.waiting[brief]); last {
			timer.Observe(spread)
		}
		label, payload = t.after(label, rest), rest
	}
}

// AddDiverted is AddBriefly for a partial that has left its usual path, as the others only may have. It waits a quarter
// of the Timer's time, and tells it nothing.
func (t *Table) AddDiverted(now time.Duration, job wire.Token, label *wire.Label, payload []byte, expected int, timer Timer) {
	t.setWait(timer.Wait())
	for label != nil {
		block, rest := label.Cut(payload)
		t.add(now, job, label, block, expected, t.waiting[hurried])
		label, payload = t.after(label, rest), rest
	}
}

func (t *Table) setWait(wait time.Duration) {
	t.waiting[brief].held.wait, t.waiting[brief].tallies.wait = wait, briefTally*wait
	t.waiting[hurried].held.wait, t.waiting[hurried].tallies.wait = wait/hurry, briefTally*wait
}

// Pass emits the blocks of a partial unmerged, as for ranks that nothing here waits for.
func (t *Table) Pass(job wire.Token, label *wire.Label, payload []byte) {
	for label != nil {
		block, rest := label.Cut(payload)
		t.emit(job, label, block)
		label, payload = t.after(label, rest), rest
	}
}

// after returns the label of the rest of a payload, or nil if there is no rest.
func (t *Table) after(label *wire.Label, rest []byte) *wire.Label {
	if len(rest) == 0 {
		return nil
	}
	t.later = *label
	t.later.Block++
	return &t.later
}

// add takes in one block. If that was the last of several, it returns how long after the first it came.
func (t *Table) add(now time.Duration, job wire.Token, label *wire.Label, payload []byte, expected int, q *queues) (spread time.Duration, last bool) {
	e := t.index.find(job, label)
	if e == nil {
		if label.Ranks.Len() >= expected || !t.makeRoom() {
			t.emit(job, label, payload)
			return 0, false
		}
		e = t.index.insert(job, label)
		e.started = now
		q.tallies.push(now, e)
	}
	if n := label.Ranks.Len(); e.seen.Shared(&label.Ranks) == n {
		// A copy of what is in the slot is dropped. Anything else may have left here, and come back from a detour.
		if !e.holding() || e.label.Ranks.Shared(&label.Ranks) != n {
			t.stats.Declined++
			t.emit(job, label, payload)
		}
		return 0, false
	}
	complete := e.seen.Add(&label.Ranks) && e.seen.Len() >= expected
	switch {
	case complete && !e.holding():
		t.emit(job, label, payload)
	case !t.absorb(now, e, label, payload, &q.held):
		t.stats.Declined++
		t.emit(job, label, payload)
	case e.queue == &t.waiting[brief].held && fewMissing*(expected-e.seen.Len()) <= expected:
		if soon := &t.waiting[hurried].held; now+soon.wait < e.deadline {
			soon.push(now, e)
		}
	}
	if complete {
		t.send(e, t.emit)
		t.index.remove(e)
	}
	return now - e.started, complete
}

func (t *Table) makeRoom() bool {
	if n := t.index.n; t.index.spare != nil || n < baseEntries || n < t.maxEntries && t.track(n+1-baseEntries) {
		return true
	}
	for _, q := range t.waiting {
		if oldest := q.tallies.first; oldest != nil {
			t.index.remove(oldest)
			return true
		}
	}
	return false
}

// absorb puts a partial into the entry's slot, unless that would count a rank twice or cannot be recorded.
func (t *Table) absorb(now time.Duration, e *entry, label *wire.Label, payload []byte, held *queue) bool {
	if !e.holding() {
		return t.open(now, e, label, payload, held)
	}
	if e.label.Ranks.Shared(&label.Ranks) > 0 || !e.label.Ranks.Add(&label.Ranks) {
		return false
	}
	t.stats.Merged++
	if next := e.next; next != nil && next.bytes > 0 { // a run's blocks were mostly opened in a row
		prefetch.Value(next.next)
		prefetch.Bytes(next.slot.bytes(next.bytes))
	}
	e.label.Short = e.label.Short || label.Short
	if e.bytes > 0 {
		t.kernels.Fold(label.Signature, e.slot.bytes(e.bytes), payload, label.Wide, false)
	}
	return true
}

func (t *Table) open(now time.Duration, e *entry, label *wire.Label, payload []byte, held *queue) bool {
	sig := label.Signature
	if len(payload) > 0 {
		_, elements := sig.Span(label.Block, 1, int(label.Width))
		s, ok := t.take(now, e, elements*sig.WideSize())
		if !ok {
			return false
		}
		e.slot, e.bytes = s, elements*sig.WideSize()
		e.label.Wide = true
		t.kernels.Fold(sig, s.bytes(e.bytes), payload, label.Wide, true)
	}
	e.label.Ranks, e.label.Short = label.Ranks, label.Short
	held.push(now, e)
	return true
}

// send passes on what the entry holds, and frees its slot. The caller moves it out of the held queue.
func (t *Table) send(e *entry, emit Emit) {
	switch {
	case e.bytes > 0:
		emit(e.token, &e.label, t.pack(e))
		t.free(e)
	case e.holding():
		emit(e.token, &e.label, nil)
	}
}

// pack returns an entry's sum as it travels, until the next call.
func (t *Table) pack(e *entry) []byte {
	sum, l := e.slot.bytes(e.bytes), &e.label
	code := l.Signature.Coding().Wider()
	if code == wire.NoCode {
		return sum
	}
	n := code.Len(len(sum) / l.Signature.WideSize())
	t.packed = slices.Grow(t.packed[:0], n)[:n]
	t.kernels.Codec(code).Encode(t.packed, sum, t.dither(e))
	return t.packed
}

// dither is independent of that of any other part of the same sum. Tables on like hosts count their packs in step, but
// hold other ranks.
func (t *Table) dither(e *entry) kernel.Dither {
	var lowest wire.Rank
	for lowest = range e.label.Ranks.All() {
		break
	}
	t.packs++
	l := &e.label
	return kernel.AtRandom(uint64(e.token), uint64(l.Operation), uint64(l.Block), uint64(lowest), uint64(l.Ranks.Len()), t.packs)
}

func (t *Table) free(e *entry) {
	if e.bytes > 0 {
		t.book(e.account, -e.slot.size())
		t.pool.give(e.slot)
		e.slot, e.bytes = slot{}, 0
	}
}

// Flush gives emit all that is held for a job and forgets the job, as when the ranks to expect have changed.
func (t *Table) Flush(job wire.Token, emit Emit) {
	for _, q := range t.waiting {
		for _, e := range [...]*entry{q.held.first, q.tallies.first} {
			for e != nil {
				next := e.next
				if e.token == job {
					t.send(e, emit)
					t.index.remove(e)
				}
				e = next
			}
		}
	}
	delete(t.accounts, job)
}

// Expire passes on the sums that have waited too long, and gives idle memory back to the OS.
func (t *Table) Expire(now time.Duration) { t.ExpireTo(now, t.emit) }

// ExpireTo is Expire with another Emit, for a caller that sends these sums otherwise than those which Add emits.
func (t *Table) ExpireTo(now time.Duration, emit Emit) {
	for _, q := range t.waiting {
		t.expire(now, q, emit)
	}
	if now >= t.sweepAt {
		t.sweepAt = now + sweepEvery
		t.sweep()
	}
}

func (t *Table) sweep() {
	t.pool.sweep()
	switch {
	case t.pool.mapped == 0 && t.index.n == 0:
		t.index = index{}
	case t.index.made > baseEntries+2*t.index.n:
		t.index.trim()
	}
	t.track(max(0, t.index.made-baseEntries))
}

func (t *Table) expire(now time.Duration, q *queues, emit Emit) {
	for e := q.held.first; e != nil && e.deadline <= now; e = q.held.first {
		t.stats.Expired++
		t.send(e, emit)
		q.tallies.push(now, e)
	}
	for e := q.tallies.first; e != nil && e.deadline <= now; e = q.tallies.first {
		t.index.remove(e)
	}
}

// Deadline is when Expire is next wanted; the largest Duration, if never.
func (t *Table) Deadline() time.Duration {
	deadline := time.Duration(math.MaxInt64)
	if t.pool.mapped > 0 || t.index.buckets != nil {
		deadline = t.sweepAt // soon enough for tallies too
	}
	for _, q := range t.waiting {
		if e := q.held.first; e != nil {
			deadline = min(deadline, e.deadline)
		}
	}
	return deadline
}

// Stats returns the counters.
func (t *Table) Stats() Stats {
	s := t.stats
	s.Entries, s.Bytes, s.PeakBytes = t.index.n, t.pool.mapped, t.pool.peak
	return s
}

// Close drops what is held, and gives all memory back.
func (t *Table) Close() {
	for _, q := range t.waiting {
		for e := q.held.first; e != nil; e = q.held.first {
			t.free(e)
			t.index.remove(e)
		}
	}
	t.pool.unmap((*chunk).empty)
}
