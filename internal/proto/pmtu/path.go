package pmtu

import (
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	// doubtAfter is how many round trips in a row must lose a long packet before the limit is checked.
	doubtAfter = 2
	// A limit that is too low for the traffic is checked again, after pauses that double between these.
	firstPause = 250 * time.Millisecond
	lastPause  = 30 * time.Second
)

// Path keeps the limit of one path up to date while it is in use. The limit falls when long packets are lost and
// probes confirm that their length is the cause, and rises as soon as a longer probe is answered.
//
// It has no timer: a path that is in doubt has packets to send again, and those drive it.
type Path struct {
	limit int
	fell  int // the highest limit that it has fallen from, until it is back there

	suspect   int // the longest payload lost since one as long was delivered
	losses    int
	lastLoss  time.Duration
	searching bool
	search    Search
	// Rounds are numbered from 1: the latest, the first of the latest search, and the latest whose end was answered.
	round, first, ended int
	roundAt             time.Duration // the earliest time for the next round, in this search or another
	pause               time.Duration
}

// NewPath returns a Path that is taken to carry datagrams of up to limit bytes.
func NewPath(limit int) Path { return Path{limit: max(limit, wire.MinDatagram)} }

// Limit is the longest datagram to send whole.
func (p *Path) Limit() int { return p.limit }

// Fell returns the limit that the path had before it fell, or 0 if it has not or has recovered.
func (p *Path) Fell() int { return p.fell }

// Lost notes the loss of a packet with so much payload, which was sent at the given time.
func (p *Path) Lost(now, sent time.Duration, payload int) {
	p.suspect = max(p.suspect, payload)
	if sent < p.lastLoss {
		return
	}
	p.lastLoss = now
	p.losses++
	if p.losses == doubtAfter && !p.searching {
		p.roundAt, p.pause = now, 0
	}
}

// Delivered notes the delivery of a packet with so much payload.
func (p *Path) Delivered(payload int) {
	if payload >= p.suspect {
		p.suspect, p.losses = 0, 0
	}
}

// Probes returns the round of probes that is to go now, if one is, and its number. Top is the
// longest datagram that the sender has use for. A round that goes unanswered is repeated after the timeout.
func (p *Path) Probes(now time.Duration, top int, timeout time.Duration) (round uint8, lengths []int) {
	wanted := p.searching || top > p.limit || p.losses >= doubtAfter && top > wire.MinDatagram
	if !wanted || now < p.roundAt {
		return 0, nil
	}
	if !p.searching {
		p.searching, p.search = true, Search{Top: top}
		p.first = p.round + 1
	}
	p.round++
	p.roundAt = now + timeout
	return uint8(p.round), p.search.Lengths()
}

// Answered takes in the length of a probe that got through, and reports whether the limit has fallen. An answer may come
// several times.
func (p *Path) Answered(now time.Duration, number uint8, length int) (fallen bool) {
	round, short := p.round-int(uint8(p.round)-number), length < wire.MinDatagram // the short probe ends a round
	if round < max(1, p.first) || short && round <= p.ended {
		return false
	}
	if short {
		p.ended = round
	}
	p.search.Answered(length)
	before := p.limit
	if p.searching && p.search.Done() {
		p.conclude(now)
	} else if p.searching && short {
		p.roundAt = now
	}
	p.limit = max(p.limit, p.search.Best)
	if p.limit >= p.fell {
		p.fell = 0
	}
	return p.limit < before
}

func (p *Path) conclude(now time.Duration) {
	best, top := p.search.Best, p.search.Top
	if best < min(top, p.limit) {
		p.fell = max(p.fell, min(top, p.limit))
		p.limit = best
	}
	p.searching = false
	p.suspect, p.losses = 0, 0
	p.pause = min(max(2*p.pause, firstPause), lastPause)
	p.roundAt = now + p.pause
}
