package hop

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// The neighbour has only ever sent to the main port, so a firewall or NAT before it may let in nothing from any other.
// A wary Port therefore begins each rail with one QP, on the main port, and opens another only on a port whose probe has
// been answered. Where none ever is, all that it costs is the probes.

const (
	// bulkBytes on their way make more QPs worth their system calls. One call sends from one port only.
	bulkBytes = 256 << 10
	// leastProbed is how many ports a round of probes tries beside the main one.
	leastProbed = 3
	// Rounds are troubledPause queue targets apart while something goes unanswered. Otherwise the pause doubles from there.
	troubledPause  = 2
	maxSourcePause = 30 * time.Second
)

// A sourceSearch is what a rail knows of which source ports get through. Its masks have a bit for each.
type sourceSearch struct {
	asked, proven uint64
	last          uint8 // the latest that was tried
	// spare is a port that control packets take beside the main one, for as long as that is in doubt; otherwise 0.
	spare   uint8
	askedAt packet.Time
	pause   time.Duration // 0 before the first round
}

func (s *sourceSearch) due(now packet.Time, pause time.Duration) bool {
	return s.pause == 0 || now-s.askedAt >= pause
}

// Doubt tells the hop that a control packet or its answer has been lost. It looks for a source port that gets through,
// which Paths then lists too, until the main one is heard of again.
func (h *Hop) Doubt(now packet.Time) {
	h.initRails()
	for i := range h.out.rails {
		if h.mayHash(i) && h.out.rails[i].search.due(now, troubledPause*h.out.target) {
			h.probeSources(now, i, true)
		}
	}
}

// mayHash reports whether the source port can make a difference to a rail.
func (h *Hop) mayHash(rail int) bool {
	return h.port.sources > 1 && h.hasPath() && !h.railPath(rail).Remote.Addr().IsLoopback()
}

// explore looks for the QPs that a wary Port's hop lacks, when it has use for them.
func (h *Hop) explore(now packet.Time) {
	o := &h.out
	bulk := (h.Waiting()+o.inFlight)*h.Datagram >= bulkBytes
	troubled := o.timer.timeouts > 0 || now < o.copyAcksUntil
	for i := range o.rails {
		r := &o.rails[i]
		if !bulk {
			r.preferMain(now)
		}
		pause := r.search.pause
		if troubled {
			pause = troubledPause * h.out.target
		}
		if (bulk || troubled || r.search.spare != 0) && r.search.due(now, pause) && r.vacancy() != nil && h.mayHash(i) {
			h.probeSources(now, i, troubled || r.qpOn(0) == nil)
		}
	}
}

// preferMain gives the turn to the main port unless that is slow, so that the short runs of all hops leave together.
func (r *rail) preferMain(now packet.Time) {
	if r.qps[r.current].source == 0 {
		r.quota = max(r.quota, 1)
		return
	}
	for i := range r.qps {
		if q := &r.qps[i]; q.source == 0 && q.delay(now) < r.qps[r.current].delay(now)+r.load.Target {
			r.current, r.quota = i, 1
		}
	}
}

// qpOn returns the open QP that has a source port, or nil.
func (r *rail) qpOn(source uint8) *qp {
	if i := slices.IndexFunc(r.qps, func(q qp) bool { return !q.closed && q.source == source }); i >= 0 {
		return &r.qps[i]
	}
	return nil
}

// vacancy returns a QP that wants a port, or nil: one that is closed, or that would be if it were not the last.
func (r *rail) vacancy() *qp {
	for i := range r.qps {
		if q := &r.qps[i]; q.closed || len(r.qps) == 1 && q.strikes >= strikeLimit {
			return q
		}
	}
	return nil
}

// probeSources sends a round of probes from the next ports that have no QP, and with main from that one first.
func (h *Hop) probeSources(now packet.Time, rail int, main bool) {
	r := &h.out.rails[rail]
	s := &r.search
	ask := func(source uint8) {
		s.asked |= 1 << source
		h.sendPathProbe(qpAddr{uint8(rail), source}, &wire.MTUProbe{Port: true, Rail: uint8(rail), Round: source})
	}
	if main {
		ask(0)
	}
	for n := max(leastProbed, len(r.qps)-r.open()); n > 0; {
		s.last = uint8(int(s.last)%(h.port.sources-1) + 1)
		if r.qpOn(s.last) == nil {
			ask(s.last)
			n--
		}
	}
	s.askedAt, s.pause = now, min(max(2*s.pause, troubledPause*h.out.target), maxSourcePause)
}

func (h *Hop) sendPathProbe(via qpAddr, probe *wire.MTUProbe) {
	h.port.Control(h.Seal, h.pathFrom(via), wire.AppendControl(h.port.out.Tail(), h.Self, probe))
}

// answerFrom answers a probe on every rail, since the asker's numbers for them are not this end's. The answer leaves from
// the ports that are thought to work, and from one that may not have been tried.
func (h *Hop) answerFrom(untried uint8, reply *wire.MTUProbe) {
	for i := 0; h.hasPath() && i < h.Rails(); i++ {
		sources := []uint8{h.out.ackQP.source, untried}
		if spare := h.spare(i); spare != 0 {
			sources = append(sources, spare)
		}
		slices.Sort(sources)
		for _, source := range slices.Compact(sources) {
			h.sendPathProbe(qpAddr{uint8(i), source}, reply)
		}
	}
}

func (h *Hop) spare(rail int) uint8 {
	if rail >= len(h.out.rails) {
		return 0
	}
	return h.out.rails[rail].search.spare
}

// learnSource takes in that a probe from a source port has arrived.
func (h *Hop) learnSource(now packet.Time, r *rail, source uint8) {
	s := &r.search
	if s.asked&(1<<source) == 0 {
		return
	}
	s.asked &^= 1 << source
	s.proven |= 1 << source
	if source == 0 || s.asked&1 != 0 {
		s.spare = source
	}
	if q := r.vacancy(); q != nil && r.qpOn(source) == nil {
		if !q.closed {
			h.out.retire(now, r, q)
		}
		q.source, q.since, q.struckAt, q.closed = source, now, now, false
		s.pause = troubledPause * h.out.target
		h.out.timer.probeDue = h.out.timer.probeDue || h.out.timer.timeouts > 0
	}
}

// closeQP stops using a QP of a wary Port. The last of a rail goes back to the main port instead, or stays there.
func (o *outbound) closeQP(now packet.Time, r *rail, q *qp) {
	source, last := q.source, r.open() == 1
	if last && source == 0 {
		return
	}
	o.retire(now, r, q)
	q.source, q.closed = 0, !last
	if r.qps[r.current].closed {
		r.advance()
	}
	heir := r.qps[r.current].source
	if source == 0 || source == r.search.spare {
		r.search.spare = heir
	}
	if &o.rails[o.ackQP.rail] == r && o.ackQP.source == source {
		o.ackQP.source = heir
	}
}
