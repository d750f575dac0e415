package packet

import (
	"math/bits"
	"unsafe"
)

// Queue is a first-in, first-out ring that grows as needed. The zero value is empty.
type Queue[T any] struct {
	items   []T // its length is a power of two
	head, n int
}

// Len is the number of items.
func (q *Queue[T]) Len() int { return q.n }

// At points to the i-th oldest item, until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.items[(q.head+i)&(len(q.items)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.n == len(q.items) {
		q.resize(max(4, 2*q.n))
	}
	q.n++
	*q.At(q.n - 1) = item
}

// Pop removes the oldest item of a queue that is not empty.
func (q *Queue[T]) Pop() T {
	var zero T
	item := *q.At(0)
	*q.At(0) = zero
	q.head, q.n = (q.head+1)&(len(q.items)-1), q.n-1
	return item
}

func (q *Queue[T]) resize(length int) {
	items := make([]T, length)
	copy(items[copy(items, q.items[q.head:]):], q.items[:q.head])
	q.items, q.head = items, 0
}

// snug is the shortest length that holds the items.
func (q *Queue[T]) snug() int { return min(len(q.items), max(4, 1<<bits.Len(uint(q.n)))) }

// Spare is the number of bytes that Trim would free.
func (q *Queue[T]) Spare() int {
	var item T
	return (len(q.items) - q.snug()) * int(unsafe.Sizeof(item))
}

// Trim shrinks the ring to fit its items.
func (q *Queue[T]) Trim() {
	if q.snug() < len(q.items) {
		q.resize(q.snug())
	}
}
