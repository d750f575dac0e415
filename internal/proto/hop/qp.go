package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// MaxQPs is the most QPs that a hop can have on each rail.
const MaxQPs = 32

// A QP whose strikes reach the limit is replaced. Each clean delivery takes one off.
const (
	lossStrikes = 4
	strikeLimit = 2 * lossStrikes
	// provenAfter clean deliveries, a replacement counts as a success.
	provenAfter = 8
	maxRestLog  = 7 // a QP rests for at most 2 to the power of this many queue targets
)

// A qpID names one QP of a hop, as a data packet does: its rail, and its index there.
type qpID uint8

func newQPID(rail, index int) qpID { return qpID(rail*MaxQPs + index) }

func (id qpID) rail() int  { return int(id / MaxQPs) }
func (id qpID) index() int { return int(id % MaxQPs) }

// A qpAddr names a QP by its rail and source port. Acknowledgements may take one that carries no data.
type qpAddr struct{ rail, source uint8 }

// A qp is a source port on a rail. Routers hash it onto one path, and keep its packets in order.
type qp struct {
	source     uint8
	closed     bool        // it has no port, and carries nothing; only under a wary Port
	since      packet.Time // packets sent before this went from an earlier port
	ackedOrder uint64
	newest     transmission // of those that deliver has released, until measure takes it
	load       congestion.Load
	meter      qpMeter

	strikes, clean int
	struckAt       packet.Time // trouble with packets sent before this has been counted already
	failures       int         // replacements in a row that did not prove good
	restUntil      packet.Time
}

// delay ranks a QP among those of its rail.
func (q *qp) delay(now packet.Time) time.Duration {
	if q.closed {
		return packet.Never
	}
	if now < q.restUntil {
		return time.Hour + q.restUntil - now
	}
	return q.load.Queue(now) + q.load.Penalty(now)
}

func (q *qp) delivered(now packet.Time, queued time.Duration) {
	q.load.Queued(now, queued)
	q.strikes = max(0, q.strikes-1)
	q.clean++
	if q.clean >= provenAfter {
		q.failures = 0
	}
}

// nextQP chooses the QP for a run. They take turns, but one that is slower than the best by more than a
// queue target loses its turns until that measurement has faded, unless they are static.
func (r *rail) nextQP(now packet.Time, static bool) int {
	if r.quota > 0 || len(r.qps) == 1 {
		return r.current
	}
	best := packet.Never
	for i := range r.qps {
		best = min(best, r.qps[i].delay(now))
	}
	r.advance()
	for !static && r.qps[r.current].delay(now) > best+r.load.Target {
		r.advance()
	}
	r.quota = r.window.Size() / r.turns
	return r.current
}

// advance gives the turn to the next open QP. A rail always has one.
func (r *rail) advance() {
	for closed := true; closed; closed = r.qps[r.current].closed {
		r.current = (r.current + 1) % len(r.qps)
	}
}

func (r *rail) open() (n int) {
	for i := range r.qps {
		if !r.qps[i].closed {
			n++
		}
	}
	return n
}

// blame counts trouble with a packet against its QP, which loses its turn, and in the end its port.
func (o *outbound) blame(now packet.Time, t *transmission, strikes int) {
	r := &o.rails[t.via.rail()]
	q := &r.qps[t.via.index()]
	if t.at < q.struckAt || q.closed {
		return
	}
	if r.current == t.via.index() {
		r.quota = 0
	}
	q.load.Penalize(now)
	q.strikes += strikes
	q.struckAt = now
	switch {
	case q.strikes < strikeLimit:
	case o.port.wary:
		o.closeQP(now, r, q)
	case o.port.sources > 1:
		o.replace(now, r, q)
	}
}

// replace gives a QP the port that its rail has done without for longest.
func (o *outbound) replace(now packet.Time, r *rail, q *qp) {
	for taken := true; taken; taken = r.qpOn(r.lastSource) != nil {
		r.lastSource = uint8((int(r.lastSource) + 1) % o.port.sources)
	}
	o.retire(now, r, q)
	q.source = r.lastSource
}

// retire forgets what a QP's port has shown. The more often in a row another has been no better, the longer the QP
// rests, so a network with no better path is not searched without end.
func (o *outbound) retire(now packet.Time, r *rail, q *qp) {
	r.search.proven &^= 1 << q.source
	*q = qp{
		since: now, struckAt: now, load: congestion.Load{Target: o.target},
		meter: q.meter, failures: q.failures + 1, restUntil: now + o.target<<min(q.failures, maxRestLog),
	}
	q.meter.replaced++
	o.port.Replaced++
}
