package member

import (
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	neighbours   = 4 // watched on each side, in the ring of ranks
	maxTick      = 100 * time.Millisecond
	roundTicks   = 5 // a rank that answers is probed this often; one that does not, at every tick
	suspectTicks = 6
	alarmTicks   = 3 * roundTicks
)

// Detector finds the ranks that do not answer probes.
//
// Silence is counted from the first unanswered probe, and only while the detector itself is running, so a
// rank that was frozen or starved accuses nobody for it. Each rank watches its neighbours in a ring. One
// that suspects a neighbour raises an alarm, on which all watch all: every rank then reaches its own
// verdict, at about the same time, however many have died.
type Detector struct {
	self            wire.Rank
	deadAfter, tick time.Duration
	peers           []watch
	asked           int // how many peers have a probe unanswered
	ticked, round   time.Duration
	alarmUntil      time.Duration
	raised          bool
	ahead, behind   int // how far round the ring its neighbours reach
}

type watch struct {
	asked   bool
	excused bool
	since   time.Duration // up to when its silence has been counted
	silence time.Duration

	shakyUntil time.Duration
}

// NewDetector returns the detector of one rank of a job, to which a rank is lost after deadAfter of silence.
func NewDetector(now time.Duration, self wire.Rank, size int, deadAfter time.Duration) *Detector {
	tick := max(time.Millisecond, min(maxTick, deadAfter/20))
	return &Detector{self: self, deadAfter: deadAfter, tick: tick, peers: make([]watch, size), ticked: now, round: now + roundTicks*tick, ahead: neighbours, behind: neighbours}
}

// Asked notes that a probe went to r.
func (d *Detector) Asked(now time.Duration, r wire.Rank) {
	if p := &d.peers[r]; !p.asked && !p.excused {
		if d.asked == 0 {
			d.ticked = now
		}
		p.asked, p.since = true, now
		d.asked++
	}
}

// Answered notes that r answered a probe. Other packets prove too little: their sender may be deaf.
func (d *Detector) Answered(r wire.Rank) {
	p := &d.peers[r]
	if p.asked {
		d.asked--
	}
	if p.silence >= d.deadAfter/2 {
		p.shakyUntil = d.ticked + d.deadAfter
	}
	p.asked, p.silence = false, 0
}

// Excuse stops watching a rank that has left in good order. The next in the ring becomes a neighbour in its
// place, or else one whose neighbours had all left would be watched by nobody.
func (d *Detector) Excuse(r wire.Rank) {
	if d.peers[r].excused {
		return
	}
	d.Answered(r)
	d.peers[r].excused = true
	d.ahead, d.behind = d.reach(1), d.reach(len(d.peers)-1)
}

// reach is how many steps round the ring pass enough ranks that have not left.
func (d *Detector) reach(step int) (steps int) {
	for r, passed := int(d.self), 0; passed < neighbours && steps < len(d.peers); steps++ {
		r = (r + step) % len(d.peers)
		if !d.peers[r].excused {
			passed++
		}
	}
	return steps
}

// Alarm makes the detector watch all ranks for a while, from now if it was not doing so.
func (d *Detector) Alarm(now time.Duration) {
	if now >= d.alarmUntil {
		d.round = now
	}
	d.alarmUntil = now + alarmTicks*d.tick
}

// Raised reports whether this rank suspects a neighbour, and its probes should carry the alarm.
func (d *Detector) Raised() bool { return d.raised }

// Suspect reports whether r has been silent for longer than loss explains.
func (d *Detector) Suspect(r wire.Rank) bool { return d.peers[r].silence >= suspectTicks*d.tick }

// Shaky reports whether r is a suspect, or has only lately come back from a long silence.
func (d *Detector) Shaky(r wire.Rank) bool { return d.Suspect(r) || d.ticked < d.peers[r].shakyUntil }

// Lost reports whether r has been silent for the whole time allowed.
func (d *Detector) Lost(r wire.Rank) bool { return d.peers[r].silence >= d.deadAfter }

// Deadline is when Expire is next wanted.
func (d *Detector) Deadline() time.Duration {
	if d.asked > 0 {
		return min(d.round, d.ticked+d.tick)
	}
	return d.round
}

// Expire calls probe for each rank that is due one, and returns the ranks that are lost.
func (d *Detector) Expire(now time.Duration, probe func(wire.Rank)) (lost []wire.Rank) {
	if now < d.Deadline() {
		return nil
	}
	d.countSilence(now)
	round := now >= d.round
	if round {
		d.round = now + roundTicks*d.tick
	}
	for i := range d.peers {
		r, p := wire.Rank(i), &d.peers[i]
		if d.Lost(r) {
			lost = append(lost, r)
		}
		watched := p.asked || now < d.alarmUntil || d.near(r)
		if r != d.self && !p.excused && (round && watched || p.asked && !d.Lost(r)) {
			d.Asked(now, r)
			probe(r)
		}
	}
	return lost
}

func (d *Detector) countSilence(now time.Duration) {
	d.ticked, d.raised = now, false
	for i := range d.peers {
		r, p := wire.Rank(i), &d.peers[i]
		if p.asked {
			if gap := now - p.since; gap <= max(2*d.tick, d.deadAfter/4) {
				p.silence += gap
			} else {
				p.silence += d.tick // this process was not running, and could have heard nothing
			}
			p.since = now
			d.raised = d.raised || d.near(r) && d.Suspect(r) && !d.Lost(r)
		}
	}
	if d.raised {
		d.Alarm(now)
	}
}

func (d *Detector) near(r wire.Rank) bool {
	size := len(d.peers)
	ahead := (int(r) - int(d.self) + size) % size
	return ahead <= d.ahead || size-ahead <= d.behind
}
