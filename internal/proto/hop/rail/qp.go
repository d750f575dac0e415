package rail

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/hop/ack"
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

// A QP names one of a hop's, as a data packet does: its rail, and its index there.
type QP uint8

func newQP(rail, index int) QP { return QP(rail*MaxQPs + index) }

// Rail is the index of the QP's rail.
func (id QP) Rail() int { return int(id / MaxQPs) }

func (id QP) index() int { return int(id % MaxQPs) }

// An Addr names a QP by its rail and source port. Acknowledgements may take one that carries no data.
type Addr struct{ Rail, Source uint8 }

// A qp is a source port on a rail. Routers hash it onto one path, and keep its packets in order.
type qp struct {
	source     uint8
	closed     bool        // it has no port, and carries nothing; only with Config.Validate
	since      packet.Time // packets sent before this went from an earlier port
	ackedOrder uint64
	newest     Transmission // of those that are Acked, until TakeAcked
	load       congestion.Load
	counts     qpCounts

	strikes, clean int
	struckAt       packet.Time // trouble with packets sent before this has been counted already
	failures       int         // replacements in a row that did not prove good
	restUntil      packet.Time
}

type qpCounts struct{ sent, lost, replaced uint64 }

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

// QPs are those of one rail. They take turns, and one that loses packets is given another source port.
type QPs struct {
	cfg        *Config
	target     time.Duration
	all        []qp
	current    int // the one whose turn it is
	quota      int // full packets that are left of its turn
	turns      int // that make up a window
	lastSource uint8
	search     sourceSearch
}

// newQPs begins the QPs to each shard at ports of their own, since a receiver may join the datagrams of one port
// into a batch, and a batch goes to one shard.
func newQPs(cfg *Config, shard uint8) QPs {
	source := func(qp int) uint8 { return uint8((int(shard)*cfg.QPs + qp) % cfg.Sources) }
	s := QPs{cfg: cfg, all: make([]qp, cfg.QPs), quota: ack.InitialCredit, turns: 2, lastSource: source(cfg.QPs - 1)}
	for i := range s.all {
		s.all[i] = qp{source: source(i)}
		if cfg.Validate {
			s.all[i] = qp{closed: i > 0}
		}
	}
	if cfg.Validate { // with all QPs in flight at once, limits on each flow add up
		s.turns *= cfg.QPs
	}
	return s
}

func (s *QPs) setTarget(target time.Duration) {
	s.target = target
	for i := range s.all {
		s.all[i].load.Target = target
	}
}

// next chooses the QP for a run. They take turns, each with a part of the window. One that is slower than the best by more
// than a queue target loses its turns until that measurement has faded, unless they are static.
func (s *QPs) next(now packet.Time, window int, static bool) int {
	if s.quota > 0 || len(s.all) == 1 {
		return s.current
	}
	best := packet.Never
	for i := range s.all {
		best = min(best, s.all[i].delay(now))
	}
	s.advance()
	for !static && s.all[s.current].delay(now) > best+s.target {
		s.advance()
	}
	s.quota = window / s.turns
	return s.current
}

// advance gives the turn to the next open QP. A rail always has one.
func (s *QPs) advance() {
	for closed := true; closed; closed = s.all[s.current].closed {
		s.current = (s.current + 1) % len(s.all)
	}
}

func (s *QPs) open() (n int) {
	for i := range s.all {
		if !s.all[i].closed {
			n++
		}
	}
	return n
}

// on returns the open QP that has a source port, or nil.
func (s *QPs) on(source uint8) *qp {
	if i := slices.IndexFunc(s.all, func(q qp) bool { return !q.closed && q.source == source }); i >= 0 {
		return &s.all[i]
	}
	return nil
}

// strike counts trouble with a packet against its QP, which loses its turn, and in the end its port. If that closes the
// QP, it returns its port and the one that stands in for it. Otherwise the two are equal.
func (s *QPs) strike(now packet.Time, t *Transmission, strikes int) (closed, heir uint8) {
	q := &s.all[t.Via.index()]
	if t.At < q.struckAt || q.closed {
		return 0, 0
	}
	if s.current == t.Via.index() {
		s.quota = 0
	}
	q.load.Penalize(now)
	q.strikes += strikes
	q.struckAt = now
	switch {
	case q.strikes < strikeLimit:
	case s.cfg.Validate:
		return s.close(now, q)
	case s.cfg.Sources > 1:
		s.replace(now, q)
	}
	return 0, 0
}

// replace gives a QP the port that its rail has done without for longest.
func (s *QPs) replace(now packet.Time, q *qp) {
	for taken := true; taken; taken = s.on(s.lastSource) != nil {
		s.lastSource = uint8((int(s.lastSource) + 1) % s.cfg.Sources)
	}
	s.retire(now, q)
	q.source = s.lastSource
}

// close stops using a QP until another port is validated. The last of a rail goes back to the main port instead, or stays there.
func (s *QPs) close(now packet.Time, q *qp) (source, heir uint8) {
	source, last := q.source, s.open() == 1
	if last && source == 0 {
		return 0, 0
	}
	s.retire(now, q)
	q.closed = !last
	if s.all[s.current].closed {
		s.advance()
	}
	heir = s.all[s.current].source
	if source == 0 || source == s.search.spare {
		s.search.spare = heir
	}
	return source, heir
}

// retire forgets what a QP's port has shown, and leaves it on the main port. The more often in a row another has been no
// better, the longer the QP rests, so a network with no better path is not searched without end.
func (s *QPs) retire(now packet.Time, q *qp) {
	s.search.proven &^= 1 << q.source
	*q = qp{
		since: now, struckAt: now, load: congestion.Load{Target: s.target},
		counts: q.counts, failures: q.failures + 1, restUntil: now + s.target<<min(q.failures, maxRestLog),
	}
	q.counts.replaced++
	s.cfg.Counters.Replaced++
}
