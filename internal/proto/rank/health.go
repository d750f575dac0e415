package rank

import (
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// deferFor is how long operations from before a fault may take to finish, where they still can.
	deferFor = time.Second
	// surveyFor is how long ranks have to say where they are, when an operation has timed out.
	surveyFor  = 500 * time.Millisecond
	surveyTick = 20 * time.Millisecond
)

// health finds out that the group is broken, and why. The first fault stands, and spreads in probes.
type health struct {
	detector *member.Detector
	fault    *wire.Fault // set exactly when status.Broken is
	failure  error
	brokenAt packet.Time

	deferred   *wire.Fault
	deferUntil packet.Time

	// deserted is the first operation that a rank which has stopped, in good order, never entered.
	deserted wire.Operation

	surveying             bool
	surveyAt, surveyUntil packet.Time
}

func newHealth(now packet.Time, g *Group) health {
	return health{detector: member.NewDetector(now, g.self.Rank, g.size, g.node.DeadAfter), deserted: ^wire.Operation(0)}
}

// refusal is why no operation can start, if none can.
func (g *Group) refusal() error {
	if g.status.Regrouping || g.status.Leaving {
		return ErrClosed
	}
	return g.failure
}

// whole reports whether the job is running, and no member seems to be going.
func (g *Group) whole() bool {
	return g.refusal() == nil && g.deserted == ^wire.Operation(0) && len(g.ranksWhere(g.detector.Suspect)) == 0
}

func (g *Group) ranksWhere(ok func(wire.Rank) bool) (ranks []wire.Rank) {
	for r := range g.others.All() {
		if ok(r) {
			ranks = append(ranks, r)
		}
	}
	return ranks
}

func (g *Group) ownFault(cause wire.Cause, ranks ...wire.Rank) *wire.Fault {
	return &wire.Fault{Cause: cause, Origin: g.self.Rank, Operation: g.status.Completed, Ranks: ranks}
}

// Abort breaks the group, and tells the peers the reason.
func (g *Group) Abort(now packet.Time, reason string) {
	if g.refusal() == nil {
		fault := g.ownFault(wire.Aborted)
		fault.Reason = wire.Printable(reason, wire.MaxReason)
		g.breakNow(now, fault)
	}
}

// suffer breaks the group. Where no rank is lost, this one first finishes the operations from before the
// fault: their results exist, so they succeed everywhere, and all ranks fail in the same call.
func (g *Group) suffer(now packet.Time, fault *wire.Fault) {
	switch {
	case g.status.Broken:
	case fault.Cause == wire.Lost || g.ops.Len() == 0 || g.status.Completed >= fault.Operation:
		g.breakNow(now, fault)
	case g.deferred == nil:
		g.deferred, g.deferUntil = fault, now+deferFor
	}
}

func (g *Group) checkDeferred(now packet.Time) {
	if f := g.deferred; f != nil && (now >= g.deferUntil || g.status.Completed >= f.Operation) {
		g.breakNow(now, f)
	}
}

func (g *Group) breakNow(now packet.Time, fault *wire.Fault) {
	if g.status.Broken {
		return
	}
	g.status.Broken, g.fault, g.deferred, g.surveying = true, fault, nil, false
	failure := &Failure{Fault: *fault, Cards: g.table.Cards}
	g.failure, g.brokenAt = failure, now
	g.settleVerdicts(now, failure)
	g.node.Log.Debug("group broken", "fault", g.failure)
	g.failOperations(g.failure)
	g.hurry(now)
}

func (g *Group) plausible(f *wire.Fault) bool {
	within := func(ranks []wire.Rank) bool { return len(ranks) == 0 || int(ranks[len(ranks)-1]) < g.size }
	return int(f.Origin) < g.size && within(f.Ranks) && !slices.ContainsFunc(f.Calls, func(c wire.Call) bool { return !within(c.Ranks) })
}

// hear weighs a fault that a peer reports. A rank that is cut off accuses everyone else, and may still be
// heard, so an accusation that this rank cannot confirm counts only from an accuser in good standing.
func (g *Group) hear(now packet.Time, f *wire.Fault) {
	confirmed := !slices.ContainsFunc(f.Ranks, func(r wire.Rank) bool { return !g.detector.Suspect(r) })
	switch {
	case f.Cause != wire.Lost || confirmed:
		g.suffer(now, f)
	case g.detector.Suspect(f.Origin):
	case 2*len(f.Ranks) > g.size, g.detector.Shaky(f.Origin) && 2*len(g.ranksWhere(g.detector.Shaky)) < g.size:
		g.suffer(now, g.ownFault(wire.Lost, f.Origin))
	default:
		g.suffer(now, f)
	}
}

// peerStopped notes that a peer will enter no more operations.
func (g *Group) peerStopped(now packet.Time, r wire.Rank) {
	if s := g.peers[r].status; !s.Broken {
		g.deserted = min(g.deserted, s.Entered)
		g.checkDeserted(now)
		g.checkMailDeserted(now, r)
	}
	if g.regrouping != nil {
		g.regrouping.stepAt = now
	}
}

// checkDeserted breaks the group once its oldest operation is one that can never finish.
func (g *Group) checkDeserted(now packet.Time) {
	if g.status.Completed < g.deserted || g.ops.Len() == 0 {
		return
	}
	stoppedBy := func(leaving bool) []wire.Rank {
		return g.ranksWhere(func(r wire.Rank) bool {
			s := g.peers[r].status
			return (s.Leaving || s.Regrouping) && s.Leaving == leaving && s.Entered <= g.status.Completed
		})
	}
	if left := stoppedBy(true); len(left) > 0 {
		g.suffer(now, g.ownFault(wire.Left, left...))
	} else {
		g.suffer(now, g.ownFault(wire.Regrouped, stoppedBy(false)...))
	}
}

func (g *Group) healthDeadline() packet.Time {
	deadline := g.detector.Deadline()
	if g.deferred != nil {
		deadline = min(deadline, g.deferUntil)
	}
	switch {
	case g.surveying:
		return min(deadline, g.surveyAt)
	case g.ops.Len() > 0:
		return min(deadline, g.progressAt+g.node.Timeout)
	}
	return deadline
}

func (g *Group) expireHealth(now packet.Time) {
	g.checkDeferred(now)
	if now >= g.detector.Deadline() {
		g.watch(now)
	}
	if g.ops.Len() == 0 || now < g.progressAt+g.node.Timeout {
		g.surveying = false
	} else if now >= g.surveyAt {
		g.survey(now)
	}
}

func (g *Group) watch(now packet.Time) {
	for r := range g.others.All() {
		if s := g.peers[r].status; s.Leaving && (g.status.Broken || !s.Broken && g.status.Completed >= s.Entered) {
			g.detector.Excuse(r)
		} else if g.peers[r].hop.Stalled() { // the way from here may be cut, which its neighbours cannot see
			g.detector.Asked(now, r)
		}
	}
	g.watchCrawls(now)
	var excused time.Duration // time that this process did not run is nobody's lateness
	if stopped := now - g.detector.Deadline(); stopped > time.Second {
		excused = stopped
	}
	g.progressAt = min(now, g.progressAt+excused)
	g.expireMail(now, excused)
	if lost := g.detector.Expire(now, func(r wire.Rank) { g.probe(now, r) }); len(lost) > 0 {
		// If it is this rank that is cut off, naming all whom it has lost touch with lets the others see so.
		if suspects := g.ranksWhere(g.detector.Suspect); 2*len(suspects) > g.size {
			lost = suspects
		}
		g.suffer(now, g.ownFault(wire.Lost, lost...))
	}
	g.inviteNewcomers()
	if !g.busy() && now-g.progressAt > time.Second {
		g.node.fragments.Trim()
	}
}

// survey asks all ranks where they are, and then names those that have not entered the oldest operation.
func (g *Group) survey(now packet.Time) {
	g.surveyAt = now + surveyTick
	if !g.surveying {
		g.surveying, g.surveyUntil = true, now+surveyFor
		for r := range g.peers {
			g.peers[r].polled = false
		}
		g.hurry(now)
		return
	}
	late := g.ranksWhere(func(r wire.Rank) bool { return g.peers[r].status.Entered <= g.status.Completed })
	unheard := g.ranksWhere(func(r wire.Rank) bool { return !g.peers[r].polled })
	// With nobody late and somebody silent, the detector has the last word.
	if over := now >= g.surveyUntil; len(late) > 0 && (over || len(unheard) == 0) || over && len(unheard) == 0 {
		g.breakNow(now, g.ownFault(wire.Late, late...))
	}
}
