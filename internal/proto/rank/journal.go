package rank

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/hop"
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

// journal accounts for a Group's time. It allocates once, and costs an operation a few stores.
type journal struct {
	entries *[keptEntries]Entry // by number
	failed  []Entry             // in flight when the group broke
	totals  [wire.Send]Total

	changedAt       packet.Time // when an operation last completed, or began with none in flight
	idled           time.Duration
	inside, outside time.Duration // up to the latest completion

	lopsided time.Duration // in this round
	mailed   bool          // likewise
}

func (g *Group) noteStart(now packet.Time, op *Operation) {
	if op.startedAt = now; g.ops.Len() == 0 {
		g.idled, g.changedAt = now-g.changedAt, now
	}
}

func (g *Group) noteEnd(now packet.Time, op *Operation) {
	if g.node.HungAfter == 0 {
		return
	}
	if lopsided(op) {
		g.lopsided += now - max(g.changedAt, g.reportedAt)
	}
	g.inside, g.outside = g.inside+now-g.changedAt, g.outside+g.idled
	g.idled, g.changedAt = 0, now

	t, took := &g.totals[op.Signature.Collective], now-op.startedAt
	t.Count, t.Bytes = t.Count+1, t.Bytes+uint64(max(len(op.Dst), len(op.Src)))
	t.Time, t.Longest = t.Time+took, max(t.Longest, took)
	if g.entries == nil {
		g.entries = new([keptEntries]Entry)
	}
	g.entries[op.number%keptEntries] = Entry{UserOperation(op.number), op.Signature, op.startedAt, now}
}

// lopsided reports whether some ranks' links carry more of an operation than others'.
func lopsided(op *Operation) bool {
	c := op.Signature.Collective
	return c == wire.Broadcast || c == wire.Gather || c == wire.Scatter
}

// takeLopsided returns how much of the round that ends has gone on such operations.
func (g *Group) takeLopsided(now packet.Time) time.Duration {
	spent := g.lopsided
	if g.lopsided = 0; g.ops.Len() > 0 && lopsided(*g.ops.At(0)) {
		spent += now - max(g.changedAt, g.reportedAt)
	}
	return spent
}

// Totals returns the completed operations by collective, and the time with and without one in flight.
func (g *Group) Totals() (totals [wire.Send]Total, inside, outside time.Duration) {
	return g.totals, g.inside, g.outside
}

// A Record is what the flight recorder holds. It shares nothing that the Group changes.
type Record struct {
	Now      packet.Time
	Epoch    wire.Epoch
	Rank     int
	Size     int
	Fault    *Failure // nil unless the group is broken
	Verdicts []faulttol.Verdict
	Entries  []Entry
	Reports  []wire.Report
}

// Record returns the latest operations and reports, oldest first.
func (g *Group) Record(now packet.Time) *Record {
	r := &Record{Now: now, Epoch: g.Epoch(), Rank: g.Rank(), Size: g.size, Verdicts: g.Verdicts()}
	done := g.status.Completed
	for n := max(done, keptEntries+setupOperations) - keptEntries; g.entries != nil && n < done; n++ {
		r.Entries = append(r.Entries, g.entries[n%keptEntries])
	}
	r.Entries = slices.Concat(r.Entries, g.failed, g.inFlight())
	r.Fault, _ = errors.AsType[*Failure](g.failure)
	for i := range g.reports.Len() {
		r.Reports = append(r.Reports, **g.reports.At(i))
	}
	return r
}

func (g *Group) inFlight() (entries []Entry) {
	for i := range min(g.ops.Len(), keptEntries) {
		op := *g.ops.At(i)
		entries = append(entries, Entry{Number: UserOperation(op.number), Signature: op.Signature, Started: op.startedAt})
	}
	return entries
}

// A HopReading is the counters of one of a Group's hops.
type HopReading struct {
	hop.Reading
	Rank   int // -1 for a switch
	Remote netip.AddrPort
	QPs    []hop.QPReading
}

// Hops returns those that have carried data: to ranks in order, and then to the switches in use.
func (g *Group) Hops(now packet.Time, qps bool) (hops []HopReading) {
	add := func(rank int, h *hop.Hop) {
		r := HopReading{Reading: h.Reading(now), Rank: rank, Remote: h.Path.Remote}
		if r.Reading == (hop.Reading{}) {
			return
		}
		if qps {
			r.QPs = h.QPs(now)
		}
		hops = append(hops, r)
	}
	for r := range g.others.All() {
		add(int(r), g.peers[r].hop)
	}
	for _, u := range g.uplinks {
		if u.hop != nil {
			add(-1, u.hop)
		}
	}
	return hops
}
