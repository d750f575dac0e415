// Package meter counts and times what hops send, for reports and monitoring.
package meter

import (
	"math"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// roundTripLife is how long a round trip counts as recent, at least.
const roundTripLife = 30 * time.Second

// A Reading is what the sending half of a hop has done since it was opened.
type Reading struct {
	Delivered, Resent uint64        // packets
	Probes            uint64        // packets repeated to get an answer, and not for a loss. The Port's Resent has both.
	Busy              time.Duration // with something unacknowledged
	Delay             time.Duration // the sum of so many Samples of the round trip, less queueing on the reverse path
	Samples           uint64
}

// A Meter keeps one hop's Reading. The zero value is ready.
type Meter struct {
	// The sender adds to these counts of the Reading itself.
	Delivered, Resent, Probes uint64

	outstanding int // packets and frames
	busySince   packet.Time
	busy        time.Duration // before that

	delay   time.Duration
	samples uint64
	delays  *histogram // since the last report; nil until there is one

	shortest [2]time.Duration // round trips: until turnAt, and in the roundTripLife before
	turnAt   packet.Time

	reported Reading
}

// Sent notes a new packet or frame. The hop is busy until all are Settled.
func (m *Meter) Sent(now packet.Time) {
	if m.outstanding == 0 {
		m.busySince = now
	}
	m.outstanding++
}

// Settled notes that so many have been acknowledged or given up.
func (m *Meter) Settled(now packet.Time, n int) {
	m.outstanding -= n
	if n > 0 && m.outstanding == 0 {
		m.busy += now - m.busySince
	}
}

// BusySince is when the hop last became busy.
func (m *Meter) BusySince() packet.Time { return m.busySince }

// Observe notes how long an acknowledgement took, and the delay: what is left of that without the time that the neighbour held
// it back, and without queueing on the reverse path. A driver reads its clock once for many packets, so the delay may be
// nothing at all, and is no measure of the shortest round trip.
func (m *Meter) Observe(now packet.Time, took, delay time.Duration) {
	if now >= m.turnAt {
		m.shortest = [2]time.Duration{took, m.shortest[0]}
		m.turnAt = now + roundTripLife
	}
	m.shortest[0] = min(m.shortest[0], took)

	if m.delays == nil {
		m.delays = new(histogram)
	}
	delay = max(0, delay)
	m.delay += delay
	m.samples++
	m.delays.add(delay)
}

// RoundTrip is the shortest of the recent ones and one that is known otherwise; 0 if there is none.
func (m *Meter) RoundTrip(known time.Duration) (shortest time.Duration) {
	for _, rtt := range [...]time.Duration{m.shortest[0], m.shortest[1], known} {
		if rtt >= time.Microsecond && (shortest == 0 || rtt < shortest) {
			shortest = rtt
		}
	}
	return shortest
}

// Reading returns the totals so far.
func (m *Meter) Reading(now packet.Time) Reading {
	r := Reading{Delivered: m.Delivered, Resent: m.Resent, Probes: m.Probes, Busy: m.busy, Delay: m.delay, Samples: m.samples}
	if m.outstanding > 0 {
		r.Busy += now - m.busySince
	}
	return r
}

// Report returns what has been done since the last call, and false if that is nothing.
func (m *Meter) Report(now packet.Time, to wire.Party) (wire.HopReport, bool) {
	r, last := m.Reading(now), m.reported
	if r == last {
		return wire.HopReport{}, false
	}
	m.reported = r
	return wire.HopReport{
		To: to, Packets: uint32(min(r.Delivered-last.Delivered, math.MaxUint32)), Resent: uint32(r.Resent - last.Resent),
		Busy: r.Busy - last.Busy, Delay: (r.Delay - last.Delay) / time.Duration(max(1, r.Samples-last.Samples)),
		Floor: m.delays.takeQuartile(r.Samples - last.Samples),
	}, true
}
