package steer

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	testLimit = 16 // times a queue target and a round trip, that a test may last
	// Tests are half a window apart. While every stripe goes to a switch, each that it passes doubles that, so many times.
	maxPasses = 4
)

// A bottleneckTest finds out whether the switches hold the job up, as a server with one NIC does for many ranks.
//
// A Poll to a switch and a Probe to a peer leave together. Both cross this rank's link twice, so the
// difference of their round trips is the queueing at the switch less that on the path to the peer. A switch
// that is in the network lies on that path, and always passes.
type bottleneckTest struct {
	atSwitch bool // the outcome of the latest that is over
	passes   int  // in a row
	count    uint64

	began    packet.Time
	stripe   uint64  // how many had started by then
	uplink   *Uplink // nil once it is over
	peer     wire.Rank
	peerTook time.Duration // 0 until it has answered
	margin   time.Duration // by which the switch may be behind: the time of a stripe, at the job's pace
}

// due reports whether a test is to begin, now that so many stripes have started, of which a window holds so many.
func (t *bottleneckTest) due(started uint64, window int, spilling bool) bool {
	if spilling {
		t.passes = 0
	}
	return t.uplink == nil && (t.count == 0 || started-t.stripe >= uint64(window/2)<<t.passes)
}

func (t *bottleneckTest) begin(now packet.Time, started uint64, target time.Duration, u *Uplink, peer wire.Rank) {
	*t = bottleneckTest{
		atSwitch: t.atSwitch, passes: t.passes, count: t.count + 1, began: now, stripe: started, uplink: u, peer: peer,
		margin: min(target/8, (now-t.began)/time.Duration(started-t.stripe)),
	}
}

func (t *bottleneckTest) expire(now packet.Time, trip time.Duration) {
	if t.uplink != nil && now >= t.began+testLimit*trip {
		t.end(t.peerTook > 0)
	}
}

func (t *bottleneckTest) peerAnswered(now packet.Time, peer wire.Rank) {
	if t.uplink != nil && peer == t.peer && t.peerTook == 0 {
		t.peerTook = max(1, now-t.began)
	}
}

// switchAnswered forgives the switch its distance.
func (t *bottleneckTest) switchAnswered(now packet.Time, u *Uplink) {
	if u == t.uplink {
		t.end(t.peerTook > 0 && now-t.began-u.Hop.Base() > t.peerTook+t.margin)
	}
}

func (t *bottleneckTest) end(atSwitch bool) {
	t.uplink, t.atSwitch = nil, atSwitch
	t.passes = min(t.passes+1, maxPasses)
	if atSwitch {
		t.passes = 0
	}
}
