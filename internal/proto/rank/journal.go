package rank

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// keptEntries is how many completed operations a Record has, and at most how many in flight.
const keptEntries = 128

// An Entry is one of the user's collectives.
type Entry struct {
	Number         uint64 // as users count
	Signature      wire.Signature
	Started, Ended packet.Time // Ended is 0 while it is in flight
}

// A Total sums up the completed operations of one collective.
type Total struct {
	Count, Bytes  uint64
	Time, Longest time.Duration
}

// A journal accounts for the time of a Queue's operations. It allocates once, and costs an operation a few stores.
type journal struct {
	calls   *collective.Queue
	entries *[keptEntries]Entry // by number
	failed  []Entry             // in flight when the group broke
	totals  [wire.Send]Total

	changedAt       packet.Time // when an operation last completed, or began with none in flight
	idled           time.Duration
	inside, outside time.Duration // up to the latest completion

	roundBegan packet.Time
	lopsided   time.Duration // in this round
}

// start comes before an operation is pushed.
func (j *journal) start(now packet.Time) {
	if j.calls.Len() == 0 {
		j.idled, j.changedAt = now-j.changedAt, now
	}
}

func (j *journal) complete(now packet.Time, op *collective.Operation) {
	if lopsided(op) {
		j.lopsided += now - max(j.changedAt, j.roundBegan)
	}
	j.inside, j.outside = j.inside+now-j.changedAt, j.outside+j.idled
	j.idled, j.changedAt = 0, now

	t, took := &j.totals[op.Signature.Even().Collective], now-op.StartedAt()
	t.Count, t.Bytes = t.Count+1, t.Bytes+uint64(op.Length())
	t.Time, t.Longest = t.Time+took, max(t.Longest, took)
	if j.entries == nil {
		j.entries = new([keptEntries]Entry)
	}
	j.entries[op.Number()%keptEntries] = entryOf(op, now)
}

func entryOf(op *collective.Operation, ended packet.Time) Entry {
	return Entry{collective.UserNumber(op.Number()), op.Signature, op.StartedAt(), ended}
}

// lopsided reports whether some ranks' links carry more of an operation than others'.
func lopsided(op *collective.Operation) bool {
	c := op.Signature.Collective
	return c == wire.Broadcast || c == wire.Gather || c == wire.Scatter || op.Parts != nil
}

// endRound returns how long the round of reports has been, and how much of it has gone on such operations.
func (j *journal) endRound(now packet.Time) (span, spent time.Duration) {
	span, spent = now-j.roundBegan, j.lopsided
	if j.calls.Len() > 0 && lopsided(j.calls.At(0)) {
		spent += now - max(j.changedAt, j.roundBegan)
	}
	j.roundBegan, j.lopsided = now, 0
	return span, spent
}

// latest returns the operations that have completed lately, those that have failed, and those in flight.
func (j *journal) latest() (entries []Entry) {
	done := j.calls.Completed()
	for n := max(done, keptEntries+collective.SetupOperations) - keptEntries; j.entries != nil && n < done; n++ {
		entries = append(entries, j.entries[n%keptEntries])
	}
	return slices.Concat(entries, j.failed, j.inFlight())
}

func (j *journal) inFlight() (entries []Entry) {
	for i := range min(j.calls.Len(), keptEntries) {
		entries = append(entries, entryOf(j.calls.At(i), 0))
	}
	return entries
}
