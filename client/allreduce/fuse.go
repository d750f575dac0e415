package allreduce

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/braid-collectives/braid/wire"
)

const defaultBucket = 512 << 10

// A Fuser reduces many small tensors at nearly the speed of one large one, and while the caller is still
// computing the rest. It packs them into buckets, and starts each bucket as soon as it is full:
//
//	f := allreduce.NewFuser[float32](g, allreduce.OpAvg, 0)
//	for _, layer := range slices.Backward(layers) {
//		f.Add(ctx, layer.Backward())
//	}
//	err := f.Wait(ctx)
//
// All ranks add tensors of the same lengths in the same order, or get a [*MismatchError]. Buckets are cut by
// length alone, never by time, so other operations may be started on the group in between. A Fuser is for one
// goroutine, and keeps its buckets from one Wait to the next.
type Fuser[T Element] struct {
	group    *Group
	op       Op
	capacity int // of a bucket, in elements
	lengths  lengthHash
	filling  *bucket[T]
	inFlight []*bucket[T] // oldest first
	spare    []*bucket[T]
	err      error // the first since Wait
}

// A lengthHash stands for the lengths of the tensors added since the last operation was started, and goes in the
// next one's signature. So each length is compared no later than the first of its values would be added.
// A tag has room for 31 bits of it, and costs no packet.
type lengthHash uint64

func (h *lengthHash) add(length int) {
	const golden = 0x9e3779b97f4a7c15
	x := (uint64(*h) + uint64(length) + 1) * golden
	*h = lengthHash((x ^ x>>32) * golden)
}

func (h lengthHash) tag() wire.Tag { return wire.TagFused | wire.Tag(h>>33) }

// A bucket holds copies of its parts, end to end. One with no parts stands for a tensor reduced where it lies.
type bucket[T Element] struct {
	values  []T
	parts   [][]T
	request *Request
}

// NewFuser returns a Fuser whose buckets hold the given number of bytes, which all ranks must agree on.
// With zero or less, it is 512 KiB. The group's code goes by the size of a bucket, not of a tensor, so what must
// stay exact needs a Fuser whose Op is [Op.Coded] with CodeNone.
func NewFuser[T Element](g *Group, op Op, bucketBytes int) *Fuser[T] {
	if bucketBytes <= 0 {
		bucketBytes = defaultBucket
	}
	return &Fuser[T]{group: g, op: op, capacity: max(bucketBytes/int(unsafe.Sizeof(T(0))), 1)}
}

// Add has a tensor reduced in place, and does not block. The tensor must be left alone until Wait returns,
// and the context governs what Add starts until then. One that would fill a bucket by itself is not copied.
func (f *Fuser[T]) Add(ctx context.Context, tensor []T) {
	f.lengths.add(len(tensor))
	if len(tensor) >= f.capacity {
		f.start(ctx, f.take(), tensor)
		return
	}
	for len(tensor) > 0 {
		if f.filling == nil {
			f.filling = f.take()
		}
		b := f.filling
		n := min(len(tensor), f.capacity-len(b.values))
		if len(b.values)+n > cap(b.values) {
			b.values = append(make([]T, 0, min(f.capacity, 4*(len(b.values)+n))), b.values...)
		}
		b.values, b.parts = append(b.values, tensor[:n]...), append(b.parts, tensor[:n])
		tensor = tensor[n:]
		if len(b.values) == f.capacity {
			f.Flush(ctx)
		}
	}
}

// Flush starts the bucket that is partly full. All ranks must call it at the same point.
func (f *Fuser[T]) Flush(ctx context.Context) {
	if b := f.filling; b != nil {
		f.filling = nil
		f.start(ctx, b, b.values)
	}
	f.lengths = 0 // those of empty tensors, which start nothing
}

// Wait flushes, and returns when every tensor added since the last Wait is the caller's again. If the
// context ends first, the group breaks. After an error, which is the first that occurred, all are undefined.
func (f *Fuser[T]) Wait(ctx context.Context) error {
	f.Flush(ctx)
	for len(f.inFlight) > 0 {
		r := f.inFlight[0].request
		select {
		case <-r.Done():
		case <-ctx.Done():
			f.group.cancel(ctx, r)
		}
		f.completeOldest()
	}
	err := f.err
	f.err = nil
	return err
}

func (f *Fuser[T]) start(ctx context.Context, b *bucket[T], values []T) {
	b.request = f.group.start(ctx, allReduce(f.group, f.op, values, values).tagged(f.lengths.tag()))
	f.lengths = 0
	f.inFlight = append(f.inFlight, b)
}

// take returns an empty bucket: one whose operation has completed, if it can.
func (f *Fuser[T]) take() *bucket[T] {
	if len(f.spare) == 0 && len(f.inFlight) > 0 {
		select {
		case <-f.inFlight[0].request.Done():
			f.completeOldest()
		default:
		}
	}
	last := len(f.spare) - 1
	if last < 0 {
		return new(bucket[T])
	}
	b := f.spare[last]
	f.spare = f.spare[:last]
	return b
}

// completeOldest waits for the oldest bucket, and hands its results out.
func (f *Fuser[T]) completeOldest() {
	b := f.inFlight[0]
	f.err = cmp.Or(f.err, b.request.Wait())
	results := b.values
	for _, part := range b.parts {
		results = results[copy(part, results):]
	}
	clear(b.parts)
	b.values, b.parts, b.request = b.values[:0], b.parts[:0], nil
	f.inFlight, f.spare = f.inFlight[1:], append(f.spare, b)
}
