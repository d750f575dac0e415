package rank

import (
	"encoding/binary"

	"github.com/braid-collectives/braid/internal/proto/steer"
)

// An offer is what one rank brings to an epoch. Operation 0 combines those of all ranks into one, as noted here.
type offer struct {
	datagram   int              // the shortest
	minStripes int              // the most
	transports steer.Transports // those that all can use
	memory     bool             // all have shared memory

	allSwitched, anySwitched bool // have a switch
	divided                  bool // some rank sees sites

	poolNICs int   // the fewest, if all have the same steer.Pool; otherwise 0
	poolName int32 // of that
}

// On the wire an offer is int32s, of which operation 0 leaves the least. So a term whose greatest is wanted is negated.
const (
	termDatagram = iota
	termAllSwitched
	termMinStripes // negated
	termMemory
	termTransports                                         // and on, one for each
	termAnySwitched = termTransports + steer.NumTransports // negated
	termDivided     = termAnySwitched + 1                  // negated
	termPoolNICs    = termDivided + 1
	termPool        = termPoolNICs + 1
	termLastPool    = termPool + 1 // termPool, negated
	offerLen        = termLastPool + 1
)

type encodedOffer [4 * offerLen]byte

func (o offer) encode() (b encodedOffer) {
	terms := [offerLen]int{
		termDatagram: o.datagram, termMinStripes: -o.minStripes, termMemory: oneIf(o.memory),
		termAllSwitched: oneIf(o.allSwitched), termAnySwitched: -oneIf(o.anySwitched), termDivided: -oneIf(o.divided),
		termPoolNICs: o.poolNICs, termPool: int(o.poolName), termLastPool: -int(o.poolName),
	}
	for i := range steer.NumTransports {
		terms[termTransports+i] = int(o.transports >> i & 1)
	}
	for i, n := range terms {
		binary.LittleEndian.PutUint32(b[4*i:], uint32(n))
	}
	return b
}

func (b *encodedOffer) decode() offer {
	term := func(i int) int { return int(int32(binary.LittleEndian.Uint32(b[4*i:]))) }
	o := offer{
		datagram: term(termDatagram), minStripes: -term(termMinStripes), memory: term(termMemory) != 0,
		allSwitched: term(termAllSwitched) != 0, anySwitched: term(termAnySwitched) != 0, divided: term(termDivided) != 0,
	}
	for i := range steer.NumTransports {
		o.transports |= steer.Transports(term(termTransports+i)&1) << i
	}
	if term(termPool) == -term(termLastPool) {
		o.poolNICs, o.poolName = max(0, term(termPoolNICs)), int32(term(termPool))
	}
	return o
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
