package qos

// Lanes is the number of lanes that carry data.
const Lanes = 15

const (
	// weightUnit is how many bytes a weight of 1 stands for. Only ratios show in the shares, and InfiniBand's
	// 64 bytes would cut every run short.
	weightUnit = 1 << 10
	limitUnit  = 4 << 10
	noLimit    = 255
	maxEntries = 64 // of a table
)

// Entry is a lane's turn in an arbitration table. A weight of 0 is skipped.
type Entry struct{ Lane, Weight uint8 }

// Tables say how an egress serves its lanes, as in InfiniBand: by weighted round robin in High and, while that
// has nothing to send, in Low. A lane may be in both, and more than once.
type Tables struct {
	High, Low []Entry
	// HighLimit times 4 KiB may leave by High before Low sends one packet. 0 is one packet, and 255 no limit.
	HighLimit uint8
}

// Weight is a lane's weight in both tables together.
func (t *Tables) Weight(lane int) (weight int) {
	for _, table := range [...][]Entry{t.High, t.Low} {
		for _, e := range table {
			if int(e.Lane) == lane {
				weight += int(e.Weight)
			}
		}
	}
	return weight
}

// HighLanes are those that High serves, as a mask.
func (t *Tables) HighLanes() (mask uint16) {
	for _, e := range t.High {
		if e.Weight > 0 {
			mask |= 1 << e.Lane
		}
	}
	return mask
}

// Arbiter is one egress's place in its Tables. The zero value is ready, and stays usable if they change.
type Arbiter struct {
	high, low cursor
	highSent  int // bytes, since Low last sent
	chosen    *cursor
}

type cursor struct {
	entry int
	left  int // bytes of the entry's turn; an overdraft is owed by its next one
	owed  [maxEntries]int32
}

// Next chooses among the lanes that are ready, as a mask, and says how many bytes it may send: a packet that
// starts within them may go whole. It reports false if no table has any of them. Charge follows a sending.
func (a *Arbiter) Next(t *Tables, ready uint16) (lane, bytes int, ok bool) {
	high, low := wants(t.High, ready), wants(t.Low, ready)
	left := max(1, int(t.HighLimit)*limitUnit) - a.highSent
	switch {
	case high && (!low || t.HighLimit == noLimit):
		a.chosen = &a.high
		return a.high.seek(t.High, ready), a.high.left, true
	case high && left > 0:
		a.chosen = &a.high
		return a.high.seek(t.High, ready), min(a.high.left, left), true
	case high:
		a.chosen = &a.low
		return a.low.seek(t.Low, ready), 1, true
	case low:
		a.chosen = &a.low
		return a.low.seek(t.Low, ready), a.low.left, true
	}
	a.chosen = nil
	return 0, 0, false
}

// Urgent reports whether the latest choice was from High.
func (a *Arbiter) Urgent() bool { return a.chosen == &a.high }

// Charge counts bytes against the latest choice.
func (a *Arbiter) Charge(bytes int) {
	switch a.chosen {
	case nil:
		return
	case &a.high:
		a.highSent = min(a.highSent+bytes, noLimit*limitUnit)
	default:
		a.highSent = 0
	}
	a.chosen.left -= bytes
}

func (e Entry) wants(ready uint16) bool { return e.Weight > 0 && ready&(1<<e.Lane) != 0 }

func wants(table []Entry, ready uint16) bool {
	for _, e := range table {
		if e.wants(ready) {
			return true
		}
	}
	return false
}

// seek moves on to an entry that is ready and has some of its turn left, and returns its lane.
func (c *cursor) seek(table []Entry, ready uint16) int {
	for c.entry >= len(table) || c.left <= 0 || !table[c.entry].wants(ready) {
		c.owed[c.entry] = int32(max(0, -c.left))
		c.entry = (c.entry + 1) % len(table)
		c.left = int(table[c.entry].Weight)*weightUnit - int(c.owed[c.entry])
	}
	return int(table[c.entry].Lane)
}
