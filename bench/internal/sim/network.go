package sim

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// Weather is what the network does to datagrams. Rates are chances for each one.
type Weather struct {
	Latency                                time.Duration // one way
	Jitter                                 time.Duration // up to so much is added to each
	Loss, Duplicate, Corrupt, Reorder, Lag float64       // reordering delays by up to 4 latencies or 100 ms, and lag by up to 250 ms
	Replay                                 float64       // a datagram from long before, perhaps from another epoch, comes again
	Mark                                   float64       // a router marks data as having met congestion
}

const slowBy = 60 * time.Millisecond

// A network carries datagrams between any two hosts, through weather and partitions.
type network struct {
	*world
	Weather
	random   *rand.Rand
	counts   Counts
	cuts     map[[2]*host]int // from, to: how many partitions lie between
	slow     map[[2]*host]int // likewise, how many times slowBy is added
	sites    map[*host]int
	distance time.Duration // between any two of those
	holes    []*hole
	mtus     mtus
	ways     *Ways
	tap      func(to *end, parts [][]byte) // if set, it sees what a Stream is about to write
	recorded []recording
	// replayAll is for encrypted jobs, which withstand the replay of anything but the handshake.
	replayAll bool
}

type recording struct {
	flow
	datagram []byte
}

// A hole swallows some flows, while it is open.
type hole struct {
	swallows func(flow) bool
	open     bool
}

func (n *network) happens(rate float64, name string) bool {
	if rate == 0 || n.random.Float64() >= rate {
		return false
	}
	n.counts[name]++
	return true
}

func (n *network) upTo(d time.Duration) time.Duration {
	return time.Duration(n.random.Int64N(int64(d) + 1))
}

func (n *network) send(f flow, datagram []byte) {
	datagram = bytes.Clone(datagram)
	if kind, _, _ := wire.Peek(datagram); kind == wire.KindSegment {
		n.counts["segment sent"]++
	}
	n.record(recording{f, datagram})
	n.transit(f, datagram)
	if n.happens(n.Duplicate, "packet duplicated") {
		n.transit(f, datagram)
	}
	if len(n.recorded) > 0 && n.happens(n.Replay, "packet replayed") {
		old := n.recorded[n.random.IntN(len(n.recorded))]
		n.transit(old.flow, old.datagram)
	}
}

// record keeps a sample of the packets that could change a sum. A replayed probe or handshake can make a
// dead process seem alive, which takes an attacker on the path and is no accident of a network.
func (n *network) record(r recording) {
	switch kind, _, _ := wire.Peek(r.datagram); {
	case n.Replay == 0 || kind.Handshake() || !n.replayAll && !isData(r.datagram) && kind != wire.KindNumbering:
	case len(n.recorded) < 256:
		n.recorded = append(n.recorded, r)
	case n.random.IntN(8) == 0:
		n.recorded[n.random.IntN(len(n.recorded))] = r
	}
}

func isData(datagram []byte) bool {
	kind, _, _ := wire.Peek(datagram)
	return kind == wire.KindPartial || kind == wire.KindResult || kind == wire.KindSegment || kind == wire.KindPiece && len(datagram) > wire.MinDatagram
}

func (n *network) swallowed(f flow, datagram []byte) bool {
	// A process that is still joining has only its main port and the rails of its directories.
	kind, _, _ := wire.Peek(datagram)
	return !kind.Handshake() && n.inHole(f)
}

func (n *network) inHole(f flow) bool {
	return slices.ContainsFunc(n.holes, func(h *hole) bool { return h.open && h.swallows(f) })
}

// blocked reports whether a connection's packets are lost for now.
func (n *network) blocked(f flow) bool { return n.cuts[[2]*host{f.from, f.to}] > 0 || n.inHole(f) }

func (n *network) transit(f flow, datagram []byte) {
	ends := [2]*host{f.from, f.to}
	if len(datagram) > n.mtus.ofPath(f) {
		n.counts["packet too long for its path"]++
		return
	}
	if n.cuts[ends] > 0 || n.swallowed(f, datagram) || n.happens(n.Loss, "packet lost") {
		return
	}
	if f.rail > 0 && isData(datagram) {
		n.counts["data on a second rail"]++
	}
	marked := n.Mark > 0 && isData(datagram) && n.happens(n.Mark, "packet marked")
	if n.happens(n.Corrupt, "packet corrupted") {
		datagram = bytes.Clone(datagram)
		at := n.random.IntN(len(datagram))
		if n.random.IntN(4) == 0 {
			datagram = datagram[:at]
		} else {
			datagram[at] ^= byte(1 + n.random.IntN(255))
		}
	}
	n.after(n.delay(f), func() { n.deliver(f, marked, datagram) })
}

func (n *network) delay(f flow) time.Duration {
	delay := n.Latency + time.Duration(n.slow[[2]*host{f.from, f.to}])*slowBy
	if n.sites[f.from] != n.sites[f.to] {
		delay += n.distance
	}
	if n.happens(n.Reorder, "packet reordered") {
		delay += n.upTo(min(4*n.Latency, 100*time.Millisecond))
	}
	if n.Jitter > 0 {
		n.counts["packet on a long path with jitter"]++
		delay += n.upTo(n.Jitter)
	}
	if n.happens(n.Lag, "packet delayed") {
		delay += n.upTo(250 * time.Millisecond)
	}
	return delay
}

// partition cuts what goes from some hosts to others, or with change -1 mends it.
func (n *network) partition(from, to []*host, change int) {
	for _, a := range from {
		for _, b := range to {
			n.cuts[[2]*host{a, b}] += change
		}
	}
}
