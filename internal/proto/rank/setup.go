package rank

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// switchWait is how long each step of the setup waits for switches, beside switchTrips round trips. One that comes
// later is still used.
const (
	switchWait  = 300 * time.Millisecond
	switchTrips = 6
)

// The steps of the setup. Each but the last allows one more operation.
const (
	probing    = iota // every path
	agreeing          // on the terms, and then attaching to the switches
	confirming        // that all have the terms
	setUp
)

// setup makes an epoch ready. Once a rank has probed every path, operation 0 finds the terms, such as the longest
// datagram that reaches every rank and switch. Once it has attached to its switches, operation 1 is a barrier, after
// which every rank is known to have those terms. If some rank sees sites, that operation also finds them.
type setup struct {
	cfg     *Config
	peers   *peer.Set
	uplinks *steer.Uplinks
	engine  *collective.Engine

	step         int
	waitingSince packet.Time // for switches; Never if it is not
	// attaching is set while this rank's shared memory is awaited, and attached if it has come.
	attaching, attached bool

	offer    encodedOffer     // this rank's, and after operation 0 that of all
	terms    collective.Terms // zero until they are agreed
	stripe   int
	inMemory bool

	switched, divided bool // some rank has a switch; some rank sees sites
	confirmation      *collective.Operation
	sites             steer.Sites
}

// operations returns the two, which call the given functions when they end.
func (s *setup) operations(agreed, confirmed func(error)) [2]*collective.Operation {
	s.confirmation = &collective.Operation{Signature: wire.Signature{Collective: wire.Barrier, Type: wire.Uint8}, Done: confirmed}
	return [2]*collective.Operation{
		{Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Int32, Op: wire.Min, Count: offerLen}, Dst: s.offer[:], Src: s.offer[:], Done: agreed},
		s.confirmation,
	}
}

func (s *setup) deadline() packet.Time {
	if s.step < confirming && s.waitingSince != packet.Never {
		return s.waitingSince + switchWait + switchTrips*s.peers.Distance()
	}
	return packet.Never
}

// advance is called at the deadline, and whenever something that the setup waits for may have happened.
func (s *setup) advance(now packet.Time) {
	if now >= s.deadline() {
		s.waitingSince = packet.Never
	}
	waited := s.waitingSince == packet.Never
	switch {
	case s.step == probing && s.peers.Datagram() > 0 && !s.attaching && (waited || s.uplinks.Sized()):
		s.makeOffer()
		s.step, s.waitingSince = agreeing, packet.Never
		s.engine.Allow(1)
	case s.step == agreeing && s.terms.Datagram > 0 && (waited || s.attachedAndRanged()):
		s.castBallot()
		s.step = confirming
		s.engine.Allow(collective.SetupOperations)
	}
}

func (s *setup) attachedAndRanged() bool {
	return (!s.terms.Merging || s.uplinks.Ready()) && (!s.divided || s.peers.Ranged())
}

// ranging reports whether round trips may yet decide the sites.
func (s *setup) ranging() bool { return s.step < confirming }

// castBallot turns operation 1, which has not been allowed yet, into the one that finds the sites. Partials that come
// early are of its first stripe alone, which takes any signature.
func (s *setup) castBallot() {
	if !s.divided {
		return
	}
	var reach time.Duration
	if s.switched {
		reach = s.uplinks.Reach()
	}
	op, ballot := s.confirmation, steer.Survey(s.peers.RoundTrips()).Ballot(reach)
	op.Signature = wire.Signature{Collective: wire.AllReduce, Type: wire.Uint16, Op: wire.Min, Count: uint64(s.engine.Size)}
	op.Src, op.Dst = ballot, ballot
}

func (s *setup) makeOffer() {
	datagram, switches := s.uplinks.Measure()
	datagram = min(datagram, s.peers.Datagram())
	if small := s.cfg.Geometry.Datagram; small > 0 {
		datagram = small
	}
	stripes := s.cfg.MinStripes
	if switches > 1 {
		stripes = max(stripes, collective.PoolStripes(s.engine.Size, datagram))
	}
	o := offer{
		datagram: datagram, minStripes: stripes, transports: s.transports(), memory: s.attached,
		allSwitched: switches > 0, anySwitched: switches > 0, divided: steer.Survey(s.peers.RoundTrips()).Divides(),
	}
	if pool := s.uplinks.Pool(); pool.NICs > 0 && !s.cfg.SwitchOnly {
		o.poolNICs, o.poolName = pool.NICs, pool.Name
	}
	s.offer = o.encode()
}

// transports leaves out those that the probes have found closed.
func (s *setup) transports() steer.Transports {
	t := s.cfg.Transports
	for _, u := range s.uplinks.Firsts() {
		if s.cfg.reach(u.Addr) == ByTCP && t&steer.SwitchTCP != 0 {
			t &^= steer.SwitchUDP
		}
	}
	for r := range s.engine.Others.All() {
		switch reach := s.cfg.reach(s.peers.At(r).Hop.Path.Remote); {
		case reach == ByRelay:
			t &^= steer.DirectUDP | steer.DirectTCP
		case reach == ByTCP && t&steer.DirectTCP != 0:
			t &^= steer.DirectUDP
		}
	}
	return t
}

// agree follows operation 0.
func (s *setup) agree(now packet.Time) {
	all := s.offer.decode()
	s.terms = collective.Terms{
		Datagram: all.datagram, Merging: all.allSwitched, MinStripes: all.minStripes, Transports: all.transports, Encrypt: s.cfg.Encrypt,
	}
	if !all.divided {
		s.terms.PoolNICs = all.poolNICs
	}
	s.inMemory = s.attached && all.memory
	s.switched, s.divided = all.anySwitched, all.divided
	s.stripe = s.engine.Agree(s.terms)
	s.peers.SetDatagram(s.terms.Datagram)
	s.uplinks.SetDatagram(now, s.terms.Datagram)
	s.waitingSince = now
	s.advance(now)
}

// finish follows operation 1. From here on, either all collectives go through shared memory or none does.
func (s *setup) finish(cards []wire.Card) {
	s.step = setUp
	s.sites = steer.Ballot(s.confirmation.Dst).Sites()
	if s.sites != nil {
		s.engine.Arrange(steer.NewTiers(cards, s.sites))
	}
	s.engine.AllowTransfers()
	if !s.inMemory {
		s.engine.Allow(^wire.Operation(0))
	}
}
