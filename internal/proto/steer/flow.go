package steer

import "github.com/braid-collectives/braid/internal/proto/packet"

// A Flow chooses the Way of a rank's large Sends to one other, by timing them. Their receiver takes blocks of any Way, so
// nothing has to be agreed, and each pair finds what suits its own path.
type Flow struct {
	chooser *Chooser // nil if the transports leave nothing to choose
	endedAt packet.Time
}

// NewFlow returns the Flow of an epoch that has those transports, and whose longest run has so many bytes.
func NewFlow(transports Transports, run int) *Flow {
	direct := transports & (DirectUDP | DirectTCP)
	if direct == 0 {
		return &Flow{}
	}
	return &Flow{chooser: NewChooser(direct, 2, run, direct.FirstWay(false))}
}

// Begin returns the Way of a Send whose values are about to leave. That is the Way of the epoch's collectives, until the
// Sends have run so fast that a processor may be the limit.
func (f *Flow) Begin(epoch Way, bytes int) Way {
	way := Way{Size: epoch.Size, Route: Route{Streamed: epoch.Streamed, Direct: true}}
	if f.chooser == nil {
		return way
	}
	if f.chooser.fast {
		way = f.chooser.Propose(Sight{})
	}
	f.chooser.Begin(way, bytes)
	return way
}

// End notes that such a Send has been confirmed. Time in which several were on their way is counted once.
func (f *Flow) End(now, began packet.Time, way Way, bytes int) {
	if f.chooser != nil {
		f.chooser.End(way, bytes, now-max(began, f.endedAt), Sight{})
	}
	f.endedAt = now
}
