// Package backlog keeps the data that waits at a hop, and says what is to be sent next.
package backlog

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/hop/segment"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A Class is a kind of a job's waiting data.
type Class int

// The classes, in the order that they are served.
const (
	Signals Class = iota // with no payload: they cost nothing, and others wait for them
	Results
	Partials
	classes
)

// AllLevels is the mask of all service levels.
const AllLevels = 1<<wire.Levels - 1

// emptyJobBytes is the memory of a jobQueues that holds nothing.
const emptyJobBytes = 256

// A Queue has one class of one job. Only its Backlog may change it.
type Queue = packet.Queue[*packet.Fragment]

// noData stands for the queue of a hop that has only lost packets to send. It stays empty.
var noData Queue

// In a Backlog jobs take turns, a run each, so that none waits behind another. The zero value is ready.
type Backlog struct {
	// OneJob says that the hop carries one job, whatever the tokens of its fragments.
	OneJob bool

	jobs    []*jobQueues
	len     int     // fragments in all
	frames  int     // in the queues
	cutting Cutting // it counts in len, and is in no queue
	turn    int
}

// Cutting is the frame whose segments are going out. They take consecutive numbers, so nothing new goes between them.
type Cutting struct {
	Fragment    *packet.Fragment // nil if there is none
	Next, Count int              // of its segments
	recalled    bool
}

type jobQueues struct {
	token  wire.Token
	level  uint8
	queues [classes]Queue
}

func (j *jobQueues) len() int {
	return j.queues[Signals].Len() + j.queues[Results].Len() + j.queues[Partials].Len()
}

// of returns a job's queues. A new job takes over empty ones, if there are any.
func (b *Backlog) of(job wire.Token) *jobQueues {
	var spare *jobQueues
	for _, j := range b.jobs {
		if j.token == job || b.OneJob {
			return j
		} else if j.len() == 0 {
			spare = j
		}
	}
	if spare == nil {
		spare = new(jobQueues)
		b.jobs = append(b.jobs, spare)
	}
	spare.token = job
	return spare
}

// Len is the number of fragments, with the one that is being cut.
func (b *Backlog) Len() int { return b.len }

// LenOf is the number that a job has in its queues.
func (b *Backlog) LenOf(job wire.Token) int { return b.of(job).len() }

// Frames is how many of the fragments in the queues are frames.
func (b *Backlog) Frames() int { return b.frames }

// Queue returns a queue of a Backlog that has OneJob, and has been given data.
func (b *Backlog) Queue(class Class) *Queue { return &b.jobs[0].queues[class] }

// ClassOf returns a fragment's.
func ClassOf(f *packet.Fragment) Class {
	switch {
	case len(f.Payload) == 0:
		return Signals
	case f.Kind == wire.KindResult:
		return Results
	}
	return Partials
}

// Push queues a fragment, and holds it.
func (b *Backlog) Push(f *packet.Fragment, class Class) {
	j := b.of(f.Token)
	j.level = f.Level
	j.queues[class].Push(f.Hold())
	b.len++
	if segment.IsFrame(f) {
		b.frames++
	}
}

// Pop takes a fragment from one of the backlog's queues. The hold on it passes to the caller.
func (b *Backlog) Pop(q *Queue) *packet.Fragment {
	b.len--
	if segment.IsFrame(*q.At(0)) {
		b.frames--
	}
	return q.Pop()
}

// Cutting returns the frame that is being cut.
func (b *Backlog) Cutting() *Cutting { return &b.cutting }

// BeginCut takes the frame at the front of a queue, to go in so many segments. No other is being cut.
func (b *Backlog) BeginCut(q *Queue, segments int) {
	b.cutting = Cutting{Fragment: b.Pop(q), Count: segments}
	b.len++
}

// NextSegment returns the frame that is being cut, with a hold, and the part of it that goes next.
func (b *Backlog) NextSegment() (*packet.Fragment, segment.Part) {
	c := &b.cutting
	f, p := c.Fragment.Hold(), segment.Part{Index: uint16(c.Next), Count: uint16(c.Count)}
	c.Next++
	if p.Last() {
		b.endCut()
	}
	return f, p
}

// RecallCut shows take the frame that is being cut, unless it has been shown before. Its segments still go.
func (b *Backlog) RecallCut(take func(*packet.Fragment)) {
	if c := &b.cutting; c.Fragment != nil && !c.recalled {
		c.recalled = true
		take(c.Fragment)
	}
}

func (b *Backlog) endCut() {
	if b.cutting.Fragment != nil {
		b.cutting.Fragment.Release()
		b.cutting = Cutting{}
		b.len--
	}
}

// Levels returns the service levels that have data, as a mask.
func (b *Backlog) Levels() (mask uint16) {
	if f := b.cutting.Fragment; f != nil {
		mask = 1 << f.Level
	}
	for _, j := range b.jobs {
		if j.len() > 0 {
			mask |= 1 << j.level
		}
	}
	return mask
}

// Next returns the queue to serve. It belongs to the job whose turn it is among those with data at the given levels,
// and is that job's most urgent, up to lastClass.
func (b *Backlog) Next(levels uint16, lastClass Class) *Queue {
	for i := range b.jobs {
		at := (b.turn + i) % len(b.jobs)
		if j := b.jobs[at]; j.len() > 0 && levels&(1<<j.level) != 0 {
			b.turn = at
			class := Signals
			for class < lastClass && j.queues[class].Len() == 0 {
				class++
			}
			return &j.queues[class]
		}
	}
	return &noData
}

// EndTurn follows a run, and gives the turn to the next job.
func (b *Backlog) EndTurn() { b.turn++ }

// Close lets go of all.
func (b *Backlog) Close() {
	b.Drain(func(*packet.Fragment) {})
	b.endCut()
}

// Drain empties the queues. take may queue the fragment again, and must hold one that it keeps.
func (b *Backlog) Drain(take func(*packet.Fragment)) {
	for _, j := range b.jobs {
		b.drainJob(j, take)
	}
}

func (b *Backlog) drainJob(j *jobQueues, take func(*packet.Fragment)) {
	for class := range j.queues {
		for range j.queues[class].Len() {
			f := b.Pop(&j.queues[class])
			take(f)
			f.Release()
		}
	}
}

// Forget drops what a job has in its queues.
func (b *Backlog) Forget(job wire.Token) {
	for _, j := range b.jobs {
		if j.token == job {
			b.drainJob(j, func(*packet.Fragment) {})
		}
	}
}

func (b *Backlog) allQueues(yield func(*Queue) bool) {
	for _, j := range b.jobs {
		for class := range j.queues {
			if !yield(&j.queues[class]) {
				return
			}
		}
	}
}

// All yields the fragments in the queues.
func (b *Backlog) All(yield func(*packet.Fragment) bool) {
	for q := range b.allQueues {
		for i := range q.Len() {
			if !yield(*q.At(i)) {
				return
			}
		}
	}
}

func (b *Backlog) unused(j *jobQueues) bool { return !b.OneJob && j.len() == 0 }

// Spare is about how many bytes trim would free.
func (b *Backlog) Spare() (bytes int) {
	for q := range b.allQueues {
		bytes += q.Spare()
	}
	for _, j := range b.jobs {
		if b.unused(j) {
			bytes += emptyJobBytes
		}
	}
	return bytes
}

// Trim shrinks the queues to what they hold.
func (b *Backlog) Trim() {
	b.jobs = slices.DeleteFunc(b.jobs, b.unused)
	for q := range b.allQueues {
		q.Trim()
	}
}
