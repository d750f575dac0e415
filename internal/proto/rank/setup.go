package rank

import (
	"encoding/binary"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// setupOperations come before the user's in every epoch.
const setupOperations = 2

// switchWait is how long each step of the setup waits for switches. One that comes later is still used.
const switchWait = 300 * time.Millisecond

// UserOperation is an operation's number as users see it: their first is 1.
func UserOperation(number wire.Operation) uint64 {
	return uint64(max(number, setupOperations) - setupOperations + 1)
}

// setup makes an epoch ready. Once a rank has probed every path, operation 0 finds the largest datagram that
// reaches every rank and switch on some rail. Once it has attached to its switches, operation 1 is a barrier, after which every rank is
// known to have that size. Both go directly, in the smallest datagrams.
type setup struct {
	released  wire.Operation // operations from here on may not be opened yet
	waitUntil packet.Time
	terms     [16]byte // four int32: the datagram, whether there is a switch, MinStripes negated, whether there is an Engine
	datagram  int      // 0 until agreed
	merging   bool
	first     grid // of the setup's operations
	agreed    grid // of the user's; zero until agreed
}

func (g *Group) gridOf(number wire.Operation) *grid {
	if number < setupOperations {
		return &g.first
	}
	return &g.agreed
}

func (g *Group) setUp() bool { return g.released > setupOperations }

func (g *Group) beginSetup(now packet.Time) {
	// A window of 1 makes these take one position each, whatever window follows.
	g.first, g.waitUntil = newGrid(g.size, wire.MinDatagram, false, Geometry{Window: 1}), now+switchWait
	g.Start(now, &Operation{
		Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Int32, Op: wire.Min, Count: 4},
		Dst:       g.terms[:], Src: g.terms[:], Done: g.agree,
	})
	g.Start(now, &Operation{Signature: wire.Signature{Collective: wire.Barrier, Type: wire.Uint8}, Done: g.ready})
}

func (g *Group) setupDeadline() packet.Time {
	if g.released < setupOperations {
		return g.waitUntil
	}
	return packet.Never
}

// expireSetup is also called whenever something that the setup waits for may have happened.
func (g *Group) expireSetup(now packet.Time) {
	if g.released >= setupOperations {
		return
	}
	if now >= g.waitUntil {
		g.waitUntil = packet.Never
	}
	switch {
	case g.released == 0 && g.sized == g.size-1 && g.engagement != attaching && g.switchesAre((*uplink).sized):
		g.offerTerms()
		g.released, g.waitUntil = 1, packet.Never
	case g.released == 1 && g.datagram > 0 && (!g.merging || g.switchesAre((*uplink).complete)):
		g.released = setupOperations
	}
}

// switchesAre reports whether ok holds for every switch that is worth waiting for.
func (g *Group) switchesAre(ok func(*uplink) bool) bool {
	for _, u := range g.uplinks {
		if !ok(u) && !u.failed && g.waitUntil != packet.Never {
			return false
		}
	}
	return true
}

func (g *Group) offerTerms() {
	datagram, merging := wire.MaxDatagram, uint32(0)
	for r := range g.others.All() {
		datagram = min(datagram, g.peers[r].sizer.best)
	}
	for _, u := range g.uplinks {
		if u.sized() {
			datagram, merging = min(datagram, g.widestTo(u.id)), 1
		} else {
			datagram = min(datagram, u.sizer.Top)
			u.warn("it does not answer")
		}
	}
	if small := g.node.Geometry.Datagram; small > 0 {
		datagram = small
	}
	binary.LittleEndian.PutUint32(g.terms[:], uint32(datagram))
	binary.LittleEndian.PutUint32(g.terms[4:], merging)
	binary.LittleEndian.PutUint32(g.terms[8:], uint32(-max(g.node.MinStripes, g.poolStripes(datagram))))
	if g.engagement == attached {
		g.terms[12] = 1
	}
}

// widestTo is the longest datagram that has reached a switch at any of its addresses.
func (g *Group) widestTo(id wire.Nonce) (datagram int) {
	for _, u := range g.uplinks {
		if u.id == id {
			datagram = max(datagram, u.sizer.Best)
		}
	}
	return datagram
}

func (g *Group) agree(err error) {
	if err != nil {
		return
	}
	now := g.progressAt
	g.datagram, g.merging = int(binary.LittleEndian.Uint32(g.terms[:])), g.terms[4] != 0
	g.agreed = newGrid(g.size, g.datagram, g.merging, g.node.Geometry)
	if g.node.Encrypt {
		g.agreed.payload -= wire.SealLen
	}
	if least := -int(int32(binary.LittleEndian.Uint32(g.terms[8:]))); least > 0 {
		g.agreed.stripe = min(g.agreed.stripe, max(1, g.agreed.window/least))
	}
	for r := range g.peers {
		g.peers[r].hop.Datagram = g.datagram
	}
	for _, u := range g.uplinks {
		u.askSoon(now)
	}
	g.hurry(now) // to try the further rails
	g.waitUntil = now + switchWait
	g.expireSetup(now)
}

func (g *Group) ready(err error) {
	if err != nil {
		g.setupFailed(err)
		return
	}
	g.released = ^wire.Operation(0)
	g.beginDiagnosis(g.progressAt)
	g.engageEngine(g.terms[12] != 0)
	g.node.Log.Info("group ready", "epoch", g.Epoch(), "rank", g.Rank(), "size", g.size,
		"datagram", g.datagram, "stripe", g.agreed.stripe, "switches", g.node.Stats().Switches, "shm", g.engagement == performing)
	if g.node.Joined != nil {
		g.Origin = Origin{}
		g.node.joined(g, nil)
	}
}

// setupFailed ends the Join, unless this is a replacement. That already counts towards the majority which
// the survivors need, so it goes through their Shrink with them.
func (g *Group) setupFailed(err error) {
	if !g.node.Replacement || g.node.Joined == nil {
		g.node.joined(nil, err)
		return
	}
	g.Regroup(g.brokenAt, false, func(_ *Group, err error) {
		if err != nil {
			g.node.joined(nil, err)
		}
	})
}
