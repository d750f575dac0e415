package diagnosis

import (
	"maps"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// trickles tells a slow receiver from a path that drops large packets. Both leave a hop's oldest packet
// unacknowledged for seconds while probes are answered. But the slow one still acknowledges a packet now and then,
// or its answers come late, since they wait behind the data.
type trickles map[direction]int // the latest round in which it showed either

type direction struct{ from, to wire.Party }

// note takes in a report of a rank that makes no progress.
func (t trickles) note(r *wire.Report, round int, late time.Duration) {
	for _, h := range r.Hops {
		if h.Large && (h.Packets > 0 || h.Answers && h.Delay >= late) {
			t[direction{r.From, h.To}] = round
		}
	}
}

func (t trickles) forget(before int) {
	maps.DeleteFunc(t, func(_ direction, round int) bool { return round < before })
}

func (t trickles) into(p wire.Party) bool {
	for d := range t {
		if d.to == p {
			return true
		}
	}
	return false
}

func (t trickles) over(l link) bool {
	_, forth := t[direction{l[0], l[1]}]
	_, back := t[direction{l[1], l[0]}]
	return forth || back
}
