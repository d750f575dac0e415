package packet

import "github.com/braid-collectives/braid/wire"

// Limits of one segmented send, on every kernel that has them.
const (
	maxRunSegments = 64
	maxRunBytes    = 65507
)

const (
	outboxBytes     = 320 << 10
	controlHeadroom = 48 << 10 // data never takes the last of the room, so answers are not starved
)

// RunLength is how many datagrams of one size fit in a Run.
func RunLength(datagram int) int { return min(maxRunSegments, maxRunBytes/datagram) }

// RunRoom is the longest datagram that can follow so many of one size in a Run.
func RunRoom(datagram, n int) int {
	if n >= maxRunSegments {
		return 0
	}
	return min(datagram, maxRunBytes-n*datagram)
}

// Run is consecutive datagrams for one path. All are Segment bytes long, except that the last may be shorter.
type Run struct {
	Path    Path
	Segment int
	Bytes   []byte
	// Copies, if not 0, is how many of the runs that follow have the same Bytes.
	Copies int
}

// Outbox collects datagrams in the order that they are to leave. One that does not fit is dropped, as the
// network might have dropped it.
type Outbox struct {
	buf  []byte
	runs []Run
	open bool // the last run is data, and may grow
	full bool // the latest datagram was dropped
}

// NewOutbox returns an empty Outbox.
func NewOutbox() *Outbox { return &Outbox{buf: make([]byte, 0, outboxBytes)} }

// Tail is the empty slice to append the next datagram to, before passing it to Control or Data.
func (o *Outbox) Tail() []byte { return o.buf[len(o.buf):] }

// Roomy reports whether a full run of data fits.
func (o *Outbox) Roomy() bool {
	return cap(o.buf)-len(o.buf) >= maxRunBytes+wire.MaxDatagram+controlHeadroom
}

func (o *Outbox) fits(datagram []byte) bool {
	o.full = len(datagram) > cap(o.buf)-len(o.buf)
	return !o.full
}

// Control adds a datagram that travels alone.
func (o *Outbox) Control(to Path, datagram []byte) {
	if !o.fits(datagram) {
		return
	}
	o.buf = o.buf[:len(o.buf)+len(datagram)]
	o.runs = append(o.runs, Run{Path: to, Segment: len(datagram), Bytes: datagram})
	o.open = false
}

// Data adds a datagram, to the last run if it can.
func (o *Outbox) Data(to Path, datagram []byte) {
	if !o.fits(datagram) {
		return
	}
	n := len(datagram)
	if o.open {
		r := &o.runs[len(o.runs)-1]
		if total := len(r.Bytes) + n; r.Path == to && n <= r.Segment && total <= min(maxRunBytes, maxRunSegments*r.Segment) {
			o.buf, r.Bytes = o.buf[:len(o.buf)+n], r.Bytes[:total]
			o.open = n == r.Segment
			return
		}
	}
	o.Control(to, datagram)
	o.open = true
}

// Repeat adds the last run again for each further path. The copies share its bytes. After a datagram has been
// dropped it adds nothing, since the last run may then be somebody else's.
func (o *Outbox) Repeat(paths []Path) {
	if o.full {
		return
	}
	r := o.runs[len(o.runs)-1]
	o.runs[len(o.runs)-1].Copies = len(paths)
	o.open = false
	for i, to := range paths {
		r.Path, r.Copies = to, len(paths)-1-i
		o.runs = append(o.runs, r)
	}
}

// Cut ends the last run, so that the next datagram begins another.
func (o *Outbox) Cut() { o.open = false }

// Runs returns what is waiting. It stays valid until Discard.
func (o *Outbox) Runs() []Run { return o.runs }

// Discard removes the given number of bytes, which are whole datagrams, from the front.
func (o *Outbox) Discard(bytes int) {
	done := 0
	for ; done < len(o.runs) && bytes >= len(o.runs[done].Bytes); done++ {
		bytes -= len(o.runs[done].Bytes)
	}
	o.runs = o.runs[:copy(o.runs, o.runs[done:])]
	o.open = false
	if len(o.runs) == 0 {
		o.buf = o.buf[:0]
	} else if bytes > 0 {
		o.runs[0].Bytes = o.runs[0].Bytes[bytes:]
		o.runs[0].Copies = 0 // the next runs no longer have the same bytes
	}
}

// Drain passes each waiting datagram to send, and empties the Outbox.
func (o *Outbox) Drain(send func(to Path, datagram []byte)) {
	for _, r := range o.runs {
		for b := r.Bytes; len(b) > 0; b = b[min(len(b), r.Segment):] {
			send(r.Path, b[:min(len(b), r.Segment)])
		}
	}
	*o = Outbox{buf: o.buf[:0], runs: o.runs[:0], full: o.full}
}

// Divert offers each waiting run to take, and removes those that it takes. Their bytes stay as they are
// until something is added.
func (o *Outbox) Divert(take func(Run) bool) {
	kept := o.runs[:0]
	for _, r := range o.runs {
		if !take(r) {
			kept = append(kept, r)
		}
	}
	for i := 0; len(kept) < len(o.runs) && i < len(kept); i++ {
		kept[i].Copies = 0 // some of the copies may have been taken
	}
	o.runs = kept
	o.open = false
	if len(kept) == 0 {
		o.buf = o.buf[:0]
	}
}
