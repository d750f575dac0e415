package diagnosis

import (
	"fmt"
	"math"
	"time"

	"github.com/braid-collectives/braid/wire"
)

const (
	smallBuffer = 512 << 10
	// A hop's credit lets a socket fill once in emptyEvery, however long the path, and that caps what it takes in.
	emptyEvery = 500 * time.Microsecond
	nearCap    = 0.75
	// minOverflows in a round are more than a process causes by being descheduled once.
	minOverflows = 16
)

// An Intake follows a socket from one report to the next.
type Intake struct {
	Buffer    int           // bytes of datagrams that it holds
	Overflows func() uint32 // batches that the kernel has dropped there; nil if that is not known
	Bytes     uint64        // of the datagrams that have come, for its owner to count

	reported   uint64
	overflowed uint32
}

// Report fills in what has happened since the last call.
func (in *Intake) Report(r *wire.Report) {
	r.Buffer = uint32(in.Buffer)
	r.Intake = uint32(min((in.Bytes-in.reported)>>10, math.MaxUint32))
	in.reported = in.Bytes
	if in.Overflows != nil && in.Buffer < smallBuffer {
		total := in.Overflows()
		r.Overflows, in.overflowed = uint16(min(total-in.overflowed, math.MaxUint16)), total
	}
}

// BufferCaps returns the evidence that a socket's buffer is what holds it to so many bytes a second, or nothing.
func BufferCaps(buffer int, rate float64) string {
	most := float64(buffer) / emptyEvery.Seconds()
	if buffer >= smallBuffer || rate == 0 || rate < nearCap*most {
		return ""
	}
	return fmt.Sprintf("its socket takes in %.1f Gbit/s, and its %d KiB assure only %.1f: raise net.core.rmem_max", 8*rate/1e9, buffer>>10, 8*most/1e9)
}

// bufferCost returns the evidence that a small buffer has cost something in a round, or nothing.
func bufferCost(r *wire.Report) string {
	if r.Buffer < smallBuffer && r.Overflows >= minOverflows && r.Intake >= bulk {
		return fmt.Sprintf("its socket of %d KiB overflowed %d times in %v: raise net.core.rmem_max", r.Buffer>>10, r.Overflows, rough(r.Span))
	}
	return BufferCaps(int(r.Buffer), float64(r.Intake)*1024/max(r.Span, time.Millisecond).Seconds())
}
