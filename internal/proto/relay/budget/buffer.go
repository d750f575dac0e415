package budget

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// recountAfter bounds how often a full buffer looks through all jobs.
	recountAfter = 10 * time.Millisecond
	// slowTurnover is well beyond the queue that any window keeps.
	slowTurnover = 100 * time.Millisecond
)

// A Holding is one job's packets.
type Holding struct {
	Job    wire.Token
	Weight int64 // of its claim on memory that is short

	account  packet.Account
	mark     int64 // the account's Total at markedAt
	markedAt packet.Time
	slow     bool // what it held at the mark before took long to leave
}

// keepsUp reports whether the job's packets leave soon after they come.
func (h *Holding) keepsUp(now packet.Time) bool {
	late := now-h.markedAt > slowTurnover
	if h.account.Total()-h.account.Bytes() < h.mark {
		return !h.slow && !late
	}
	h.slow = late && h.account.Bytes() > 0
	h.mark, h.markedAt = h.account.Total(), now
	return !h.slow
}

// A Buffer shares out the memory for packets. Any job may fill half of it, and one whose receivers keep up three
// quarters. Beyond that only a job under its share of the half gets more.
//
// Any other job is slowed at the source. Its members get little credit, and what they send all the same goes
// unacknowledged, and is sent again. A link cannot be slowed for one job, so from seven eighths on the job's
// packets are dropped, and the ranks repair that directly. Acknowledgements are always taken in, so whatever
// is held drains.
type Buffer struct {
	Room     *Allowance
	Pool     *packet.Pool
	Holdings func() []*Holding    // of all jobs, in a fixed order
	Shed     func(job wire.Token) // drops what a job has waiting

	weights           int64 // of the jobs that hold packets
	recountAt, shedAt packet.Time
}

// share is a job's part of half the buffer.
func (b *Buffer) share(now packet.Time, h *Holding) int64 {
	if now >= b.recountAt {
		b.recountAt = now + recountAfter
		b.weights = 0
		for _, other := range b.Holdings() {
			if other.account.Bytes() > 0 {
				b.weights += other.Weight
			}
		}
	}
	return b.Room.Size() / 2 * h.Weight / max(b.weights, h.Weight)
}

// Credit returns how many packets each member of a job may have on their way, or 0 for no limit, and whether
// the job has room for one more. A round is the bytes of one packet from every member.
func (b *Buffer) Credit(now packet.Time, h *Holding, round int) (credit uint16, fits bool) {
	if b.Room.covers(2*b.Pool.Booked()) || h.keepsUp(now) && b.clears(now, 3, 4) {
		return 0, true
	}
	room := b.share(now, h) - h.account.Bytes()
	return uint16(min(max(1, room/int64(round)), math.MaxUint16)), room >= 0
}

// Book counts a fragment as the job's, and reports false if there is no room for it.
func (b *Buffer) Book(now packet.Time, h *Holding, f *packet.Fragment) bool {
	if f.Booked() {
		return true
	}
	if !b.Room.covers(b.Pool.Booked()*8/7) && !b.exempts(now, h) {
		return false
	}
	f.Book(&h.account)
	if b.Pool.Booked()+b.Pool.Spare() > b.Room.Size() {
		b.Pool.Trim()
	}
	return true
}

// exempts reports whether a job gets room though the buffer is nearly full.
func (b *Buffer) exempts(now packet.Time, h *Holding) bool {
	return h.account.Bytes() <= b.share(now, h) && b.clears(now, 1, 1) || h.keepsUp(now) && b.clears(now, 7, 8)
}

// clears reports whether at most a fraction of the buffer is full. To that end it sheds slow jobs that hold over
// twice their share, as they may have taken before the others came. From a buffer that is quite full, quick ones go too.
func (b *Buffer) clears(now packet.Time, numerator, denominator int64) bool {
	cleared := func() bool { return b.Room.covers(b.Pool.Booked() * denominator / numerator) }
	if cleared() || now < b.shedAt {
		return cleared()
	}
	b.shedAt, b.recountAt = now+recountAfter, now
	jobs := b.Holdings()
	full := b.Pool.Booked() > b.Room.Size()
	slices.SortStableFunc(jobs, func(x, y *Holding) int { return cmp.Compare(y.account.Bytes()/y.Weight, x.account.Bytes()/x.Weight) })
	for _, h := range jobs {
		if 8*b.Pool.Booked() > 5*b.Room.Size() && h.account.Bytes() > 2*b.share(now, h) && (full || !h.keepsUp(now)) {
			b.Shed(h.Job)
		}
	}
	return cleared()
}
