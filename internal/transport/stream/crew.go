package stream

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/internal/transport/poll"
)

const (
	// Helpers are called in when the caller's thread has spent busyShare of a gaugePeriod on the jobs. They stay while
	// the jobs get more than one core in all. Under idleShare the work has merely ended.
	gaugePeriod          = 20 * time.Millisecond
	busyShare, idleShare = 0.75, 0.5
	// standBy is how long a helper looks for the next jobs before it sleeps. To wake it takes as long as a job.
	standBy = 200 * time.Microsecond
	// After helpers have found no core free, they are left alone for a pause that doubles up to longestRest.
	longestRest = 10 * time.Second
)

// A crew spreads the reads or writes of several connections over cores, with their checksums and encryption. The caller
// works too, and returns when all is done. So the Machine is only ever used by one goroutine, and nothing reads or writes
// a tensor while it runs.
type crew struct {
	cores   int
	screen  screen
	gauge   gauge
	current atomic.Pointer[round]
	helped  atomic.Int64 // processor time of the helpers' jobs, since the gauge took it
	call    chan struct{}
	helpers sync.WaitGroup
}

// A round is jobs that whoever is free may take.
type round struct {
	job        func(int)
	n          int32
	next, done atomic.Int32
}

func (r *round) work() {
	for i := r.next.Add(1) - 1; i < r.n; i = r.next.Add(1) - 1 {
		r.job(int(i))
		r.done.Add(1)
	}
}

func newCrew(cores int) *crew { return &crew{cores: cores, gauge: gauge{since: time.Now()}} }

// each calls job for 0 to n-1, and after each, on the caller's goroutine and while no job runs, then.
func (c *crew) each(n int, job, then func(int)) {
	if c.cores < 2 {
		c.alone(n, job, then)
		return
	}
	defer func(began time.Time) { c.screen.count(began, time.Now()) }(time.Now())
	if !c.screen.busy && !c.gauge.engaged {
		c.alone(n, job, then)
		return
	}
	began := threadTime()
	if c.gauge.engaged && n > 1 {
		c.together(n, job, then)
	} else {
		c.alone(n, job, then)
	}
	c.gauge.count(time.Now(), threadTime()-began, time.Duration(c.helped.Swap(0)))
}

// alone uses each job's bytes while they are in the cache.
func (c *crew) alone(n int, job, then func(int)) {
	for i := range n {
		job(i)
		then(i)
	}
}

func (c *crew) together(n int, job, then func(int)) {
	if c.call == nil {
		c.call = make(chan struct{}, c.cores-1)
		for range c.cores - 1 {
			c.helpers.Go(c.help)
		}
	}
	r := &round{job: job, n: int32(n)}
	c.current.Store(r)
	for range min(n, c.cores) - 1 - len(c.call) {
		c.call <- struct{}{}
	}
	r.work()
	for r.done.Load() < r.n {
		poll.Yield() // a helper may be waiting for this very core
	}
	for i := range n {
		then(i)
	}
}

func (c *crew) help() {
	for range c.call {
		for until := time.Now().Add(standBy); time.Now().Before(until); poll.Yield() {
			if r := c.current.Load(); r.next.Load() < r.n {
				began := threadTime()
				r.work()
				c.helped.Add(int64(min(max(threadTime()-began, 0), gaugePeriod)))
				until = time.Now().Add(standBy)
			}
		}
	}
}

func (c *crew) dismiss() {
	if c.call != nil {
		close(c.call)
		c.helpers.Wait()
	}
}

// A screen says whether the jobs take long enough by the wall clock for the gauge to look. A thread's processor time is a
// system call to read.
type screen struct {
	busy  bool
	since time.Time
	spent time.Duration // since then
}

func (s *screen) count(began, now time.Time) {
	s.spent += now.Sub(began)
	if period := now.Sub(s.since); period >= gaugePeriod {
		*s = screen{busy: float64(s.spent) >= idleShare*float64(period), since: now}
	}
}

// A gauge says whether one core is too little, and more are to be had.
type gauge struct {
	engaged     bool
	since       time.Time
	own, helped time.Duration // since then
	rest        time.Duration
	restUntil   time.Time
}

// count takes in the processor time of some jobs. A goroutine that changes thread meanwhile may bring any figure.
func (g *gauge) count(now time.Time, own, helped time.Duration) {
	g.own += min(max(own, 0), gaugePeriod/4)
	g.helped += helped
	period := now.Sub(g.since)
	if period < gaugePeriod {
		return
	}
	load := float64(g.own+g.helped) / float64(period)
	switch {
	case !g.engaged:
		g.engaged = load >= busyShare && now.After(g.restUntil)
	case load < idleShare:
		g.engaged = false
	case load < 1: // one core could have done that
		g.rest = min(max(2*g.rest, gaugePeriod), longestRest)
		g.engaged, g.restUntil = false, now.Add(g.rest)
	default:
		g.rest = 0
	}
	g.since, g.own, g.helped = now, 0, 0
}
