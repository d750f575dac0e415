package hop

import (
	"slices"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// The classes of a job's waiting data, in the order that they are served.
const (
	signals = iota // with no payload: they cost nothing, and others wait for them
	results
	partials
	classes
)

const (
	allLevels     = 1<<wire.Levels - 1 // as a mask
	emptyJobBytes = 256                // the memory of a jobQueues that holds nothing
)

type queue = packet.Queue[*packet.Fragment]

// noData stands for the queue of a hop that has only lost packets to send. It stays empty.
var noData queue

// A backlog is the data that waits at a hop. Jobs take turns, a run each, so that none waits behind another.
type backlog struct {
	oneJob  bool // the hop carries one job, whatever the tokens of its fragments
	jobs    []*jobQueues
	len     int     // fragments in all
	frames  int     // in the queues
	cutting cutting // it counts in len, and is in no queue
	turn    int
}

type jobQueues struct {
	token  wire.Token
	level  uint8
	queues [classes]queue
}

func (j *jobQueues) len() int {
	return j.queues[signals].Len() + j.queues[results].Len() + j.queues[partials].Len()
}

// of returns a job's queues. A new job takes over empty ones, if there are any.
func (b *backlog) of(job wire.Token) *jobQueues {
	var spare *jobQueues
	for _, j := range b.jobs {
		if j.token == job || b.oneJob {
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

func (b *backlog) push(f *packet.Fragment, class int) {
	j := b.of(f.Token)
	j.level = f.Level
	j.queues[class].Push(f.Hold())
	b.len++
	if isFrame(f) {
		b.frames++
	}
}

// endCutting lets go of the frame that is being cut, if there is one.
func (b *backlog) endCutting() {
	if b.cutting.fragment != nil {
		b.cutting.fragment.Release()
		b.cutting = cutting{}
		b.len--
	}
}

// pop takes a fragment from one of the backlog's queues. The hold on it passes to the caller.
func (b *backlog) pop(q *queue) *packet.Fragment {
	b.len--
	if isFrame(*q.At(0)) {
		b.frames--
	}
	return q.Pop()
}

// levels returns the service levels that have data, as a mask.
func (b *backlog) levels() (mask uint16) {
	if f := b.cutting.fragment; f != nil {
		mask = 1 << f.Level
	}
	for _, j := range b.jobs {
		if j.len() > 0 {
			mask |= 1 << j.level
		}
	}
	return mask
}

// next returns the queue to serve. It belongs to the job whose turn it is among those with data at the given levels,
// and is that job's most urgent, up to lastClass.
func (b *backlog) next(levels uint16, lastClass int) *queue {
	for i := range b.jobs {
		at := (b.turn + i) % len(b.jobs)
		if j := b.jobs[at]; j.len() > 0 && levels&(1<<j.level) != 0 {
			b.turn = at
			class := signals
			for class < lastClass && j.queues[class].Len() == 0 {
				class++
			}
			return &j.queues[class]
		}
	}
	return &noData
}

// drain empties the queues. take may queue the fragment again, and must hold one that it keeps.
func (b *backlog) drain(take func(*packet.Fragment)) {
	for _, j := range b.jobs {
		b.drainJob(j, take)
	}
}

func (b *backlog) drainJob(j *jobQueues, take func(*packet.Fragment)) {
	for class := range j.queues {
		for range j.queues[class].Len() {
			f := b.pop(&j.queues[class])
			take(f)
			f.Release()
		}
	}
}

func (b *backlog) forget(job wire.Token) {
	for _, j := range b.jobs {
		if j.token == job {
			b.drainJob(j, func(*packet.Fragment) {})
		}
	}
}

func (b *backlog) allQueues(yield func(*queue) bool) {
	for _, j := range b.jobs {
		for class := range j.queues {
			if !yield(&j.queues[class]) {
				return
			}
		}
	}
}

func (b *backlog) unused(j *jobQueues) bool { return !b.oneJob && j.len() == 0 }

// spare is about how many bytes trim would free.
func (b *backlog) spare() (bytes int) {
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

func (b *backlog) trim() {
	b.jobs = slices.DeleteFunc(b.jobs, b.unused)
	for q := range b.allQueues {
		q.Trim()
	}
}
