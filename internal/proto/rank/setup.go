package rank

import (
	"encoding/binary"
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// switchWait is how long each step of the setup waits for switches. One that comes later is still used.
const switchWait = 300 * time.Millisecond

const offerLen = 4 + steer.NumTransports

// The steps of the setup. Each but the last allows one more operation.
const (
	probing    = iota // every path
	agreeing          // on the terms, and then attaching to the switches
	confirming        // that all have the terms
	setUp
)

// setup makes an epoch ready. Once a rank has probed every path, operation 0 finds the terms, such as the longest
// datagram that reaches every rank and switch. Once it has attached to its switches, operation 1 is a barrier, after
// which every rank is known to have those terms.
type setup struct {
	cfg     *Config
	peers   *peer.Set
	uplinks *steer.Uplinks
	engine  *collective.Engine

	step      int
	waitUntil packet.Time
	// attaching is set while this rank's shared memory is awaited, and attached if it has come.
	attaching, attached bool

	// offer is int32s, of which operation 0 leaves the least: the datagram, whether there is a switch, MinStripes
	// negated, whether there is shared memory, and whether each of the transports can be used.
	offer    [4 * offerLen]byte
	terms    collective.Terms // zero until they are agreed
	stripe   int
	inMemory bool
}

// operations returns the two, which call the given functions when they end.
func (s *setup) operations(agreed, confirmed func(error)) [2]*collective.Operation {
	return [2]*collective.Operation{
		{Signature: wire.Signature{Collective: wire.AllReduce, Type: wire.Int32, Op: wire.Min, Count: offerLen}, Dst: s.offer[:], Src: s.offer[:], Done: agreed},
		{Signature: wire.Signature{Collective: wire.Barrier, Type: wire.Uint8}, Done: confirmed},
	}
}

func (s *setup) deadline() packet.Time {
	if s.step < confirming {
		return s.waitUntil
	}
	return packet.Never
}

// advance is called at the deadline, and whenever something that the setup waits for may have happened.
func (s *setup) advance(now packet.Time) {
	if now >= s.waitUntil {
		s.waitUntil = packet.Never
	}
	waited := s.waitUntil == packet.Never
	switch {
	case s.step == probing && s.peers.Datagram() > 0 && !s.attaching && (waited || s.uplinks.Sized()):
		s.makeOffer()
		s.step, s.waitUntil = agreeing, packet.Never
		s.engine.Allow(1)
	case s.step == agreeing && s.terms.Datagram > 0 && (!s.terms.Merging || waited || s.uplinks.Ready()):
		s.step = confirming
		s.engine.Allow(collective.SetupOperations)
	}
}

func (s *setup) makeOffer() {
	datagram, switches := s.uplinks.Measure()
	datagram = min(datagram, s.peers.Datagram())
	if small := s.cfg.Geometry.Datagram; small > 0 {
		datagram = small
	}
	stripes, memory := s.cfg.MinStripes, 0
	if switches > 1 {
		stripes = max(stripes, collective.PoolStripes(s.engine.Size, datagram))
	}
	if s.attached {
		memory = 1
	}
	terms, transports := []int{datagram, min(switches, 1), -stripes, memory}, s.transports()
	for i := range steer.NumTransports {
		terms = append(terms, int(transports>>i&1))
	}
	for i, n := range terms {
		binary.LittleEndian.PutUint32(s.offer[4*i:], uint32(n))
	}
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
	term := func(i int) int { return int(int32(binary.LittleEndian.Uint32(s.offer[4*i:]))) }
	s.terms = collective.Terms{Datagram: term(0), Merging: term(1) != 0, MinStripes: -term(2), Encrypt: s.cfg.Encrypt}
	for i := range steer.NumTransports {
		s.terms.Transports |= steer.Transports(term(4+i)&1) << i
	}
	s.inMemory = s.attached && term(3) != 0
	s.stripe = s.engine.Agree(s.terms)
	s.peers.SetDatagram(s.terms.Datagram)
	s.uplinks.SetDatagram(now, s.terms.Datagram)
	s.waitUntil = now + switchWait
	s.advance(now)
}

// finish follows operation 1. From here on, either all collectives go through shared memory or none does.
func (s *setup) finish() {
	s.step = setUp
	s.engine.AllowTransfers()
	if !s.inMemory {
		s.engine.Allow(^wire.Operation(0))
	}
}
