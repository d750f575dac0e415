package sim

import (
	"math/rand/v2"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// addMTUs gives some scenarios datagrams of the sizes that real jobs have. Interfaces then differ, and paths narrow
// without a word. In all others no path carries more than it must.
func (s *Scenario) addMTUs(r *rand.Rand) {
	if r.IntN(6) > 0 {
		return
	}
	s.Geometry.Datagram = 0
	usual := pick(r, 1192, 1472, 2016, 4068, wire.MaxDatagram)
	for range 5 {
		s.MTUs = append(s.MTUs, pick(r, usual, usual, usual, usual, wire.MinDatagram, 1472, wire.MaxDatagram))
	}
	for range r.IntN(4) {
		f := s.fault(r, MTUFall)
		if s.Switches > 0 && r.IntN(2) == 0 {
			f.Kind = SwitchMTUFall
		}
		f.Rail, f.Datagram = r.IntN(maxRails), pick(r, wire.MinDatagram, 1000, 1192, 1472)
		if !s.SecondRail {
			f.Rail = 0
		}
		s.Faults = append(s.Faults, f)
	}
}

// typicalDatagram is what the sizes of operations are chosen by. It stays near the least that an epoch may agree on, or
// a run in foul weather would crawl past its limit.
func (s *Scenario) typicalDatagram() int {
	if len(s.MTUs) > 0 {
		return min(s.MTUs[0], 4*slices.Min(s.MTUs))
	}
	return s.Geometry.Datagram
}

// mtus knows the longest datagram that each link carries.
type mtus struct {
	interfaces []int // dealt out to hosts and their rails in turn; if empty, all have the least
	falls      []*mtuFall
}

type mtuFall struct {
	host           *host
	rail, datagram int
	over           bool
}

// ofInterface is what a host knows of its own link.
func (m *mtus) ofInterface(h *host, rail int) int {
	if len(m.interfaces) == 0 {
		return wire.MinDatagram
	}
	return m.interfaces[(int(h.addr.Addr().As4()[3])*maxRails+rail)%len(m.interfaces)]
}

func (m *mtus) ofPath(f flow) int {
	limit := min(m.ofInterface(f.from, f.rail), m.ofInterface(f.to, f.rail))
	for _, fall := range m.falls {
		if !fall.over && fall.rail == f.rail && (fall.host == f.from || fall.host == f.to) {
			limit = min(limit, fall.datagram)
		}
	}
	return limit
}

func (r *run) lowerMTU(f Fault, hit []*host) {
	if f.Kind == SwitchMTUFall {
		hit = []*host{r.switches[f.Switch].host}
	}
	for _, h := range hit {
		fall := &mtuFall{host: h, rail: f.Rail, datagram: f.Datagram}
		r.net.mtus.falls = append(r.net.mtus.falls, fall)
		r.net.after(f.For, func() { fall.over = true })
	}
}

func (r *run) railOf(h *host, rail int) wire.Rail {
	return wire.Rail{Addr: h.rail(rail), Datagram: uint16(r.net.mtus.ofInterface(h, rail))}
}
