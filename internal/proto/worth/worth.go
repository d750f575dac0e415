// Package worth sets what a rank moves over its links against what it would have moved in a ring.
package worth

import (
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/wire"
)

// span is the least time that a rate is taken over, and the pause after which it is 0.
const span = 2 * time.Second

// A Place is where a rank is in its group.
type Place struct {
	Size int
	// Sharing is how many ranks use its links, itself included. A ring crosses those once for all of them.
	Sharing  int
	Datagram int
}

// ring returns the values that a ring's rank sends and receives for a call with buffers of the given lengths,
// in the mean over ranks. Calls in which each value has one receiver go straight there.
func (p Place) ring(c wire.Collective, dst, src int) float64 {
	n := float64(p.Size)
	pass := 2 * (n - 1) / n * float64(max(dst, src)) / float64(p.Sharing)
	switch c {
	case wire.AllReduce:
		return 2 * pass
	case wire.Broadcast, wire.Reduce, wire.ReduceScatter, wire.AllGather:
		return pass
	}
	return float64(dst+src) * float64(p.Size-p.Sharing) / n
}

// A Meter follows one rank through all its epochs. The zero value counts nothing until Begin.
type Meter struct {
	place   Place // zero while no operation takes a link
	ring    uint64
	settled wire.Worth // as the latest operation completed: until then it is in what has moved, and not yet in the ring's
	began   wire.Worth // as this epoch did

	latest, older, newer mark
}

// A mark is the bytes of all tensors that had been completed at some time.
type mark struct {
	at    time.Duration
	bytes uint64
}

// Begin starts an epoch. Traffic is the hop.Port's, here and below.
func (m *Meter) Begin(p Place, traffic uint64) {
	m.place = p
	m.Settle(traffic)
	m.began = m.settled
}

// Settle is for whenever no operation is in flight.
func (m *Meter) Settle(traffic uint64) { m.settled = wire.Worth{Moved: traffic, Ring: m.ring} }

// Start comes before a collective while none is in flight. A long pause is no part of the rate that follows it.
func (m *Meter) Start(now time.Duration) {
	if now-m.latest.at > span || m.latest.bytes == 0 {
		m.latest.at = now
		m.older, m.newer = m.latest, m.latest
	}
}

// Complete ends a collective on a tensor of the given length, once it has been counted.
func (m *Meter) Complete(now time.Duration, length int, traffic uint64) {
	m.latest = mark{now, m.latest.bytes + uint64(length)}
	if now-m.newer.at >= span {
		m.older, m.newer = m.newer, m.latest
	}
	m.Settle(traffic)
}

// Count adds what a ring moves for a collective with buffers of the given lengths.
func (m *Meter) Count(c wire.Collective, dst, src int) {
	if m.place.Size > 0 {
		m.Pass(int(m.place.ring(c, dst, src)))
	}
}

// Pass adds values that any library would pass over a link, as those of a Send or Recv.
func (m *Meter) Pass(bytes int) {
	if m.place.Size > 0 {
		m.ring += hop.StreamBytes(uint64(bytes), m.place.Datagram)
	}
}

// Total is the worth of all epochs. It is given when a collective last made progress.
func (m *Meter) Total(now, progressAt time.Duration) wire.Worth {
	w := m.settled
	if took := m.latest.at - m.older.at; took > 0 && now-max(progressAt, m.latest.at) <= span {
		w.Rate = uint64(float64(m.latest.bytes-m.older.bytes) / took.Seconds())
	}
	return w
}

// Epoch is Total since Begin.
func (m *Meter) Epoch(now, progressAt time.Duration) wire.Worth {
	w := m.Total(now, progressAt)
	w.Moved -= m.began.Moved
	w.Ring -= m.began.Ring
	return w
}

// Saving is the share of a ring's bytes that were not moved, or 0 if a ring would have moved none.
func Saving(w wire.Worth) float64 {
	if w.Ring == 0 {
		return 0
	}
	return 1 - float64(w.Moved)/float64(w.Ring)
}
