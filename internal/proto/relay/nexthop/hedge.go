package nexthop

import (
	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Hedges reports whether results may be sent a second way. That takes punctual switches: where one may pause for a
// threshold, a missing acknowledgement says too little of the link.
func (m *Monitor) Hedges() bool { return !m.static && m.loads.threshold < congestion.MaxTarget }

// Hedge gives resend the results that other traffic is holding up on a link, with a Trip that avoids that link. All ranks
// wait for them, and the switch at the end drops the later copy. Partials are left alone: two copies could go into
// different sums, of which the leader can use only one.
func (m *Monitor) Hedge(now packet.Time, resend func(*packet.Fragment, Trip)) {
	if now < m.hedgeAt {
		return
	}
	threshold := m.loads.threshold
	m.hedgeAt = packet.Never
	if m.links.Idle(now) < threshold && m.Hedges() {
		m.hedgeAt = now + threshold/4
	}
	if !m.hasRoom() {
		return
	}
	overdue := now - threshold*3/4 // a link with no queue has acknowledged what is older
	for _, l := range m.routes.Links() {
		if m.neighbours[l.Index].rivalled {
			l.Hop.Stragglers(overdue, func(f *packet.Fragment) { resend(f.Hold(), Trip{From: l, Limit: int(f.HopLimit), Shortest: true}) })
		}
	}
}

// hasRoom reports whether a quarter of the links that could take a copy are idle. Where jobs fill them, it is their own traffic that
// holds results up, and copies would add to it.
func (m *Monitor) hasRoom() bool {
	rivals, busy := 0, 0
	for _, l := range m.routes.Links() {
		if m.neighbours[l.Index].rivalled {
			rivals++
			if l.Hop.Busy() {
				busy++
			}
		}
	}
	return 4*busy <= 3*rivals
}
