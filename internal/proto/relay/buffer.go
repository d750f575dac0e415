package relay

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const (
	// recountAfter bounds how often a full buffer looks through all jobs.
	recountAfter = 10 * time.Millisecond
	// slowTurnover is well beyond the queue that any window keeps.
	slowTurnover = 100 * time.Millisecond
	// longestHold is well short of the silence after which a rank gives its switch up.
	longestHold = 400 * time.Millisecond
)

// A holding is one job's packets.
type holding struct {
	packet.Account
	mark     int64 // the Total at markedAt
	markedAt packet.Time
	slow     bool // what it held at the mark before took long to leave
}

// keepsUp reports whether the job's packets leave soon after they come.
func (h *holding) keepsUp(now packet.Time) bool {
	late := now-h.markedAt > slowTurnover
	if h.Total()-h.Bytes() < h.mark {
		return !h.slow && !late
	}
	h.slow = late && h.Bytes() > 0
	h.mark, h.markedAt = h.Total(), now
	return !h.slow
}

// A buffer shares out the memory for packets. Any job may fill half of it, and one whose receivers keep up three
// quarters. Beyond that only a job under its share of the half gets more.
//
// Any other job is slowed at the source. Its members get little credit, and what they send all the same goes
// unacknowledged, and is sent again. A link cannot be slowed for one job, so from seven eighths on the job's
// packets are dropped, and the ranks repair that directly. Acknowledgements are always taken in, so whatever
// is held drains.
type buffer struct {
	*allowance
	pool *packet.Pool
	jobs func() []*job
	shed func(*job) // drops what a job has waiting

	weights           int64 // of the jobs that hold packets
	recountAt, shedAt packet.Time
}

// share is a job's part of half the buffer.
func (b *buffer) share(now packet.Time, j *job) int64 {
	if now >= b.recountAt {
		b.recountAt, b.weights = now+recountAfter, 0
		for _, other := range b.jobs() {
			if other.packets.Bytes() > 0 {
				b.weights += other.weight
			}
		}
	}
	return b.size() / 2 * j.weight / max(b.weights, j.weight)
}

// admits sets a member's credit, and reports false if its packet is to be left for it to send again.
func (b *buffer) admits(now packet.Time, j *job, m *member) bool {
	if b.covers(2*b.pool.Booked()) || j.packets.keepsUp(now) && b.clears(now, 3, 4) {
		m.hop.MaxCredit = 0
		return true
	}
	room := b.share(now, j) - j.packets.Bytes()
	m.hop.MaxCredit = uint16(min(max(1, room/int64(j.attached*j.datagram)), math.MaxUint16))
	return room >= 0 || now-m.acceptedAt >= longestHold
}

// book counts a fragment as the job's, and reports false if there is no room for it.
func (b *buffer) book(now packet.Time, j *job, f *packet.Fragment) bool {
	if f.Booked() {
		return true
	}
	if !b.covers(b.pool.Booked()*8/7) && !b.excepts(now, j) {
		return false
	}
	f.Book(&j.packets.Account)
	if b.pool.Booked()+b.pool.Spare() > b.size() {
		b.pool.Trim()
	}
	return true
}

// excepts reports whether a job gets room though the buffer is nearly full.
func (b *buffer) excepts(now packet.Time, j *job) bool {
	return j.packets.Bytes() <= b.share(now, j) && b.clears(now, 1, 1) || j.packets.keepsUp(now) && b.clears(now, 7, 8)
}

// clears reports whether at most a fraction of the buffer is full. To that end it sheds slow jobs that hold over
// twice their share, as they may have taken before the others came. From a buffer that is quite full, quick ones go too.
func (b *buffer) clears(now packet.Time, numerator, denominator int64) bool {
	cleared := func() bool { return b.covers(b.pool.Booked() * denominator / numerator) }
	if cleared() || now < b.shedAt {
		return cleared()
	}
	b.shedAt, b.recountAt = now+recountAfter, now
	jobs, full := b.jobs(), b.pool.Booked() > b.size()
	slices.SortStableFunc(jobs, func(x, y *job) int { return cmp.Compare(y.packets.Bytes()/y.weight, x.packets.Bytes()/x.weight) })
	for _, j := range jobs {
		if 8*b.pool.Booked() > 5*b.size() && j.packets.Bytes() > 2*b.share(now, j) && (full || !j.packets.keepsUp(now)) {
			b.shed(j)
		}
	}
	return cleared()
}
