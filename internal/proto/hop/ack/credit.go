package ack

import (
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// InitialCredit is assumed until the first acknowledgement.
const InitialCredit = 8

// A hop counts as a sender for one to two creditPeriods after its last packet, or over a pause of all for idlePeriods.
const (
	creditPeriod = 12 * congestion.MaxTarget
	idlePeriods  = 8
)

// Senders counts the hops that have lately sent to one socket, to divide its receive buffer among them. The zero value is
// ready.
type Senders struct {
	period      int64 // its number, from 1
	now, before int   // in that period, and in the one before
}

// Heard counts a sender that was last heard in the given period, or 0 for never, and returns the current one.
func (s *Senders) Heard(now packet.Time, last int64) (period int64) {
	period = int64(now/creditPeriod) + 1
	if period != s.period {
		if period-s.period > idlePeriods {
			s.now = 0
		}
		*s = Senders{period: period, before: s.now}
	}
	if last != period {
		s.now++
	}
	return period
}

// Credit is one sender's part of a buffer of so many bytes, in datagrams of the given size.
func (s *Senders) Credit(buffer, datagram int) uint16 {
	return uint16(min(max(1, buffer/max(1, s.now, s.before)/datagram), MaxSpan))
}
