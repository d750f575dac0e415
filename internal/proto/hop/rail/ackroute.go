package rail

import "github.com/braid-collectives/braid/internal/proto/packet"

// An AckRoute chooses the QPs that acknowledgements take. The zero value takes the first rail's main port.
type AckRoute struct {
	via       Addr        // it delivered lately and in good time
	copyUntil packet.Time // until then they take every other rail too
}

// Source is the source port that they leave from.
func (a *AckRoute) Source() uint8 { return a.via.Source }

// Troubled reports whether they may lately have been lost.
func (a *AckRoute) Troubled(now packet.Time) bool { return now < a.copyUntil }

// Append adds the QPs for one acknowledgement, the usual one first, and at most one more than there are rails.
// Probed says that the neighbour has probed for what had arrived already, and timedOut that it has stopped acknowledging.
func (a *AckRoute) Append(qps []Addr, now packet.Time, l List, probed, timedOut bool) []Addr {
	qps = append(qps, a.via)
	if probed { // acknowledgements may not get through on this QP
		if next := a.next(now, l); next != a.via {
			a.via = next
			qps = append(qps, next)
		}
	}
	if probed || timedOut { // the next QP may be on a dead rail too
		a.copyUntil = now + MaxBackoff
	}
	for i := range uint8(len(l)) {
		if a.Troubled(now) && i != a.via.Rail {
			qps = append(qps, Addr{i, a.via.Source})
		}
	}
	return qps
}

// next goes through all source ports, since a hop that only acknowledges never replaces its QPs. It leaves out slow rails,
// which would hold up the others, and ports that are not validated.
func (a *AckRoute) next(now packet.Time, l List) Addr {
	for via := a.via; ; {
		via.Rail++
		if int(via.Rail) == len(l) {
			via = Addr{0, uint8((int(via.Source) + 1) % l[0].QPs.cfg.Sources)}
		}
		if r := &l[via.Rail]; r.QPs.validated(via.Source) && !l.outpaced(now, r) {
			return via
		}
	}
}
