package hop

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
)

// Target is the queueing delay that the hop tolerates. It follows from the round trip, and from the jitter of both ends.
// Known is false, and it is the congestion.MaxTarget, until the neighbour has told its own.
func (h *Hop) Target() (target time.Duration, known bool) { return h.out.target, h.out.told }

// Retargeted reports whether the Target of any hop has changed since it was last called.
func (p *Port) Retargeted() bool {
	changed := p.retargeted
	p.retargeted = false
	return changed
}

// TellPunctuality has an acknowledgement sent though no data has come, so that an idle hop's Target is ready for data.
func (h *Hop) TellPunctuality(now packet.Time) {
	if h.port.Jitter.Punctuality() > 0 {
		h.in.SetDue(now)
		h.port.scheduler.wake(h)
	}
}

// punctuality is what acknowledgements tell. An end that does not know the round trip may hold them for as long as any.
func (h *Hop) punctuality() congestion.Punctuality {
	if h.Distance() == 0 {
		return 0
	}
	return h.port.Jitter.Punctuality()
}

// retarget follows an acknowledgement.
func (h *Hop) retarget(neighbour congestion.Punctuality) {
	o, roundTrip := &h.out, h.Distance()
	if roundTrip == 0 {
		return
	}
	for i := 1; i < len(o.rails); i++ {
		roundTrip = max(roundTrip, o.rails[i].window.Base())
	}
	target := min(neighbour, h.port.Jitter.Punctuality()).Target(roundTrip)
	if target == o.target && o.told {
		return
	}
	o.target, o.told = target, true
	h.port.retargeted = true
	for i := range o.rails {
		o.rails[i].setTarget(target)
	}
}

func (r *rail) setTarget(target time.Duration) {
	r.window.Target, r.roundTrip.Target, r.load.Target = target, target, target
	r.pacer.Slack = target / 8
	for i := range r.qps {
		r.qps[i].load.Target = target
	}
}

// ackDelay is the longest that either end holds an acknowledgement.
func (o *outbound) ackDelay() time.Duration { return o.target * 5 / 8 }
