package forward

import (
	"time"

	"github.com/braid-collectives/braid/aggregator"
	"github.com/braid-collectives/braid/internal/cpu/kernel"
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/nexthop"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// Counters count what a Merger has taken in and sent on.
type Counters struct {
	Partials, Forwarded uint64 // blocks
	PartialBytes        uint64 // of the values in Partials
	Results             uint64 // packets, whether they came in or were made here
	Finished            uint64 // the latter
}

// A Merger decides whom each partial waits for in the slots, and hands what leaves them to a Sender. It must be closed.
type Merger struct {
	Counters Counters

	slots   *aggregator.Table
	sender  *Sender
	fabric  *route.Fabric
	kernels *kernel.Set
	timer   congestion.FlushTimer
	emitted []sum // by the slots, and not yet sent
}

type sum struct {
	job      *job.Job
	fragment *packet.Fragment
}

// NewMerger returns a Merger whose slots are as configured, but for Emit. The queue target scales its short waits.
func NewMerger(slots aggregator.Config, sender *Sender, fabric *route.Fabric, queueTarget time.Duration) *Merger {
	m := &Merger{sender: sender, fabric: fabric, kernels: kernel.Best(), timer: congestion.NewFlushTimer(queueTarget)}
	if slots.Scalar {
		m.kernels = kernel.Scalar()
	}
	slots.Emit = func(token wire.Token, l *wire.Label, payload []byte) {
		m.emitted = append(m.emitted, m.pack(token, l, payload))
	}
	m.slots = aggregator.New(slots)
	return m
}

// Rescale gives another queue target.
func (m *Merger) Rescale(queueTarget time.Duration) { m.timer = congestion.NewFlushTimer(queueTarget) }

// Receive takes in a partial or a result of a job, and sends all that can go on.
func (m *Merger) Receive(now packet.Time, j *job.Job, d *wire.Data, trip nexthop.Trip) {
	if d.Kind == wire.KindResult {
		m.Counters.Results++
		m.sender.Send(now, j, m.sender.Pool.Keep(d), trip)
		return
	}
	m.add(now, j, &d.Label, d.Payload)
	for _, s := range m.emitted {
		if s.job == j && s.fragment.Kind == wire.KindPartial {
			m.sender.Send(now, j, s.fragment, trip)
		} else { // a new result, or another job's evicted sum, does not continue this packet's trip
			m.sender.Send(now, s.job, s.fragment, nexthop.Fresh())
		}
	}
	clear(m.emitted)
	m.emitted = m.emitted[:0]
}

func (m *Merger) add(now packet.Time, j *job.Job, l *wire.Label, payload []byte) {
	blocks := uint64(1)
	for _, rest := l.Cut(payload); len(rest) > 0; _, rest = l.Cut(rest) {
		blocks++
	}
	m.Counters.Partials += blocks
	m.Counters.PartialBytes += uint64(len(payload))
	j.Partials += blocks
	to := j.Roster.Home(l.Leader)
	if to == nil {
		m.sender.Drops[packet.Unreachable] += blocks
		return
	}
	if to.Destination == nil { // every path to the leader ends here
		expected := j.Roster.Count - 1 - int(l.Bypass)
		if l.Short {
			expected = j.Roster.Count
		}
		m.slots.AddFrom(now, j.Token, l, payload, expected, j.RoundTrip)
		return
	}
	switch p := j.Plan(m.fabric, l, to); {
	case p.Crossing.Covers(&l.Ranks) && (m.sender.Chooser.Static || !p.Remote):
		m.slots.AddFrom(now, j.Token, l, payload, p.Crossing.Count, j.RoundTrip)
	case p.Crossing.Covers(&l.Ranks):
		m.slots.AddBriefly(now, j.Token, l, payload, p.Crossing.Count, &m.timer)
	case p.Possible.Covers(&l.Ranks): // it was diverted, and what diverted it may have diverted others
		m.slots.AddDiverted(now, j.Token, l, payload, p.Possible.Count, &m.timer)
	default:
		m.slots.Pass(j.Token, l, payload)
	}
}

// pack copies a block that leaves the slots. Of a short operation's sum that has every rank it makes the result,
// which spares it the trip to the leader and back.
func (m *Merger) pack(token wire.Token, l *wire.Label, payload []byte) sum {
	j, sig := m.sender.Jobs.Get(token), l.Signature
	m.Counters.Forwarded++
	j.Forwarded++
	if !l.Short || l.Ranks.Len() != j.Size || !l.Wide && len(payload) > 0 {
		return sum{j, m.sender.Pool.Copy(l, payload)}
	}
	f := m.sender.Pool.Get(l, len(payload)/sig.WideSize()*sig.Type.Size())
	f.Kind = wire.KindResult
	f.Wide, f.Bypass = false, 0 // only partials have these
	if len(payload) > 0 {
		m.kernels.Of(sig).Finish(f.Payload, payload, j.Size)
	}
	m.Counters.Results++
	m.Counters.Finished++
	return sum{j, f}
}

// atOnce sends sums as they leave the slots. Flush and Expire may emit so many that copies of all would exceed the budget.
func (m *Merger) atOnce(now packet.Time) aggregator.Emit {
	return func(token wire.Token, l *wire.Label, payload []byte) {
		s := m.pack(token, l, payload)
		m.sender.Send(now, s.job, s.fragment, nexthop.Fresh())
	}
}

// Flush sends on all that the slots hold of a job, and makes them forget its weight.
func (m *Merger) Flush(now packet.Time, j *job.Job) { m.slots.Flush(j.Token, m.atOnce(now)) }

// Expire sends on the sums that have waited too long.
func (m *Merger) Expire(now packet.Time) { m.slots.ExpireTo(now, m.atOnce(now)) }

// Deadline is when Expire is next wanted.
func (m *Merger) Deadline() packet.Time { return m.slots.Deadline() }

// Weigh sets a job's claim on the slots.
func (m *Merger) Weigh(token wire.Token, weight int) { m.slots.SetWeight(token, weight) }

// Slots returns the counters of the slots.
func (m *Merger) Slots() aggregator.Stats { return m.slots.Stats() }

// Close gives the slots' memory back.
func (m *Merger) Close() { m.slots.Close() }
