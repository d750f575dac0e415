package peer

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	eagerPortTests = 4
	// portTestPause is well within the 30 s for which firewalls and NATs remember a flow of UDP.
	portTestPause = 10 * time.Second
)

// A pinhole is what a firewall that lets in only answers leaves two ranks: their main ports reach each other, once both
// have sent, and no others do. So a hop keeps to the main port until a probe from some other has been answered.
type pinhole struct {
	tests  int
	testAt packet.Time
}

// due reports whether it is time for another test.
func (h *pinhole) due(now packet.Time) bool {
	if now < h.testAt {
		return false
	}
	h.tests++
	if h.tests >= eagerPortTests {
		h.testAt = now + portTestPause
	}
	return true
}

// testPorts probes from a further port. After the first time it does so from the main one too, which keeps a pinhole open.
// It waits for the search for the datagram's size, which would take a short probe for the end of a round.
func (p *Peer) testPorts(now packet.Time) {
	if !p.Hop.MainPortOnly || p.detour.taken || !p.Sized() || !p.pinhole.due(now) {
		return
	}
	m := p.newProbe(now)
	m.Fault = nil
	for i := range p.rails.inUse {
		p.sendProbe(*m, i, uint8(1+p.pinhole.tests%int(p.set.Sources()-1)))
		if p.pinhole.tests > 1 {
			p.sendProbe(*m, i, 0)
		}
	}
}
