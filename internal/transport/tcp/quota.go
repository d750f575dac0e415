package tcp

import (
	"fmt"
	"syscall"

	"github.com/braid-collectives/braid/internal/transport/descriptor"
)

const (
	// maxConnections bounds the accepted connections, and again the dialled ones.
	maxConnections = 16384
	// connectionBytes is what Options.Fits counts in.
	connectionBytes = 4 << 10
)

// A quota says how many connections there may be, given the process's descriptors and the memory that Options.Fits
// grants. It always asks for the memory of one connection more than are open.
type quota struct {
	options *Options
	limit   int // of connections, each way
	most    int // the limit while memory is not short

	open     int   // connections
	held     int   // bytes that they take beyond connectionBytes each
	nextHeld int   // and that one more may
	shortage error // the first failure for want of descriptors
}

// newQuota takes the limit on open files, of which half are left to the program.
func newQuota(o *Options, files uint64) quota {
	most := int(min(maxConnections, files/4))
	return quota{options: o, limit: most, most: most}
}

// update is told how many connections are open. If there is no memory for another, the next takes the place of an old one.
func (q *quota) update(open int) {
	q.open = open
	switch {
	case q.options.Fits == nil:
	case q.fits():
		q.limit = q.most
	default:
		q.limit = max(1, open)
	}
}

// charge adds to the bytes held, or takes from them, whether or not that fits.
func (q *quota) charge(bytes int) {
	q.held += bytes
	q.update(q.open)
}

// resize changes the bytes held by so many, and reports false if there is no memory for an increase.
func (q *quota) resize(bytes int) bool {
	if bytes == 0 {
		return true
	}
	q.held += bytes
	if q.fits() || bytes < 0 { // Fits is told of a decrease too
		return true
	}
	q.held -= bytes
	return false
}

func (q *quota) fits() bool {
	extra := (q.held + q.nextHeld + connectionBytes - 1) / connectionBytes
	return q.options.Fits == nil || q.options.Fits(q.open+1+extra)
}

// full reports whether so many connections, all accepted or all dialled, leave no room for another.
func (q *quota) full(connections int) bool {
	if connections < q.limit {
		return false
	}
	if q.limit == q.most && q.most < maxConnections { // a lower limit is for want of memory
		q.noteShortage(syscall.EMFILE)
	}
	return true
}

// noteShortage keeps the first error that came of a want of descriptors, and warns of it.
func (q *quota) noteShortage(err error) {
	if q.shortage != nil {
		return
	}
	if err = descriptor.Shortage(err); err != nil {
		q.shortage = fmt.Errorf("a TCP connection could not be opened: %w", err)
		q.options.Log.Warn("tcp: ranks may be cut off", "why", q.shortage)
	}
}
