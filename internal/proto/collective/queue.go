package collective

import (
	"time"

	"github.com/braid-collectives/braid/internal/cpu/prefetch"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/steer"
	"github.com/braid-collectives/braid/wire"
)

// SetupOperations come before the user's in every epoch. They go directly, in the smallest datagrams.
const SetupOperations = 2

// UserNumber is an operation's number as users see it: their first is 1.
func UserNumber(number wire.Operation) uint64 {
	return uint64(max(number, SetupOperations) - SetupOperations + 1)
}

// Operation is one call. Its buffers are the group's from when it starts until Done.
type Operation struct {
	Signature wire.Signature
	// Dst and Src are apart, or one is the other or this rank's part of it. One that this rank has no use
	// for is empty.
	Dst, Src []byte
	Parts    *Parts    // of an Uneven signature; Dst and Src are then their Sum
	Peer     wire.Rank // of a Send or Recv
	Match    Match     // of a Recv
	Envelope Envelope  // which a Recv sets, before it succeeds
	Feedback *Feedback // if its Code is to round to nearest, and make up for that later
	Done     func(error)

	progress
}

// progress is how far an Operation has come.
type progress struct {
	layout             // set with its first stripe; number, from the start
	startedAt          packet.Time
	way                steer.Way   // likewise; of a small operation, only whether it Spills
	positions          int         // that each stripe takes in the window, at the least; 0 until it is laid out
	firstDoneAt        packet.Time // of a stripe
	firstStripe        uint64      // its place among all of the epoch's
	started, completed uint64      // stripes

	transferring bool // its transfers have begun
	sending      int  // transfers
	expecting    int  // bytes of transfers
	arrived      arrivals

	line    *line  // that a message waits in, until it ends
	order   uint64 // of a Recv, among all and the offers
	eager   bool   // a Send's values went with its offer
	handles frameHandles

	flow   *steer.Flow // of a large Send that has been accepted
	leftAt packet.Time // when its way was chosen
}

// Number counts a collective within its epoch, from 0.
func (op *Operation) Number() wire.Operation { return op.number }

// StartedAt is when it was called.
func (op *Operation) StartedAt() packet.Time { return op.startedAt }

// IsMessage reports whether it is a Send or a Recv.
func (op *Operation) IsMessage() bool { return op.Signature.Collective >= wire.Send }

// exchanges reports whether a collective's values go in transfers, once its one stripe is whole.
func (op *Operation) exchanges() bool { return op.sig.Pairwise() || op.Parts != nil }

func (op *Operation) setsUp() bool { return op.number < SetupOperations }

// source returns the values that a leader's stripes are cut from.
func (op *Operation) source(leader wire.Rank) []byte {
	if op.sig.Collective == wire.ReduceScatter {
		return op.partOf(op.Src, leader)
	}
	return op.Src
}

// bytes is the length of its longer buffer, as all ranks have it.
func (op *Operation) bytes() int {
	n := int(op.Signature.Count) * op.Signature.Type.Size()
	if c := op.Signature.Collective; c == wire.AllGather || c == wire.ReduceScatter {
		n *= op.ranks
	}
	return n
}

// travels is that as it is coded.
func (op *Operation) travels() int {
	return op.sig.BlockLen(op.bytes()/op.sig.Type.Size(), false)
}

// target returns where in Dst a result of a leader's belongs. That is empty if this rank does not want it.
func (op *Operation) target(leader wire.Rank, b wire.Block) []byte {
	dst := op.Dst
	if op.sig.Collective == wire.AllGather {
		dst = op.partOf(dst, leader)
	}
	if len(dst) == 0 {
		return nil
	}
	return op.part(dst, b, op.per)
}

// store puts a result there, unless a stream has.
func (op *Operation) store(leader wire.Rank, b wire.Block, result []byte) {
	if len(result) == 0 {
		return
	}
	part := op.target(leader, b)
	if len(part) == 0 || &part[0] == &result[0] {
		return
	}
	copy(part, result)
	if !op.frames {
		prefetch.Bytes(part[len(part):min(2*len(part), cap(part))]) // results mostly come in a row
	}
}

// A Queue numbers a rank's collectives, and holds those in flight. They complete in order, whatever performs them.
type Queue struct {
	ops                packet.Queue[*Operation]
	entered, completed wire.Operation
	progressAt         packet.Time
	bytes              int // of their Src
}

// Entered is how many have started.
func (q *Queue) Entered() wire.Operation { return q.entered }

// Completed is how many have succeeded.
func (q *Queue) Completed() wire.Operation { return q.completed }

// Len is how many are in flight.
func (q *Queue) Len() int { return q.ops.Len() }

// At returns the i-th oldest of those.
func (q *Queue) At(i int) *Operation { return *q.ops.At(i) }

// ProgressAt is when they last moved, or the first of them started.
func (q *Queue) ProgressAt() packet.Time { return q.progressAt }

// Progressed notes that they are moving.
func (q *Queue) Progressed(now packet.Time) { q.progressAt = now }

// Excuse takes a time in which this process did not run off their wait.
func (q *Queue) Excuse(now packet.Time, frozen time.Duration) {
	q.progressAt = min(now, q.progressAt+frozen)
}

// Push starts a collective.
func (q *Queue) Push(now packet.Time, op *Operation) {
	if q.Len() == 0 {
		q.progressAt = now
	}
	op.progress = progress{layout: layout{number: q.entered}, startedAt: now}
	if op.Feedback != nil {
		op.Feedback.spoilt = false
	}
	q.entered++
	q.bytes += len(op.Src)
	q.ops.Push(op)
}

// Pop returns the oldest, which has succeeded. Its Done is the caller's to call.
func (q *Queue) Pop() *Operation {
	q.completed++
	q.bytes -= len(q.At(0).Src)
	return q.ops.Pop()
}

// Fail ends all with an error.
func (q *Queue) Fail(err error) {
	q.bytes = 0
	for q.Len() > 0 {
		q.ops.Pop().Done(err)
	}
}

// find returns the operation with the given number, if it is in flight.
func (q *Queue) find(number wire.Operation) *Operation {
	if i := number - q.completed; i < wire.Operation(q.Len()) {
		return q.At(int(i))
	}
	return nil
}
