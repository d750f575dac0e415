package steer

import "time"

const (
	// frameTime is about how long a frame is to take. Where that makes it shorter than a run, frames would save nothing.
	frameTime = time.Millisecond
	// A sample is operations of at least sampleBytes. A reading is the better of two, since the first after a change
	// opens connections and windows, and any may have waited for a late rank; or one of loneSample.
	sampleBytes = 4 << 20
	loneSample  = 64 << 20
	// A route must beat the best by margin to take its place.
	margin = 1.03
	// Trying a slower route again may cost one part in regret of the job's time.
	regret = 100
	// spillReadings make a trial of a route that spills, whose split takes some windows to settle.
	spillReadings = 3
)

// A Chooser finds the quickest Way by trying them on the job's own operations. Its clock is the time that those take.
type Chooser struct {
	transports Transports
	ranks      int
	run        int // bytes

	way    Way // the best so far
	fast   bool
	scores map[Route]*score
	clock  time.Duration

	switches int // in sight when the latest operation ended

	trial        Route
	wanted       int // readings that have yet to begin, of the trial
	begun, ended sampler
}

type score struct {
	rate    float64 // bytes a second
	retryAt time.Duration
	losses  int  // trials in a row
	cold    bool // the route has had only its first reading
}

// A sampler divides the operations that take one Way into samples, and those into readings.
type sampler struct {
	way           Way
	bytes         int
	took, reading time.Duration
	samples       int
	best          float64
}

// add returns the rate of the sample that an operation ends, and of the reading; or 0 for what it does not end.
func (s *sampler) add(way Way, bytes int, took time.Duration) (sample, reading float64) {
	if way.Route != s.way.Route || (way.Size == 0) != (s.way.Size == 0) {
		*s = sampler{way: way}
	}
	if s.samples == 0 && s.bytes == 0 {
		s.best, s.reading = 0, 0
	}
	s.bytes += bytes
	s.took += took
	s.reading += took
	if s.bytes < sampleBytes {
		return 0, 0
	}
	sample = float64(s.bytes) / max(s.took, 1).Seconds()
	s.best = max(s.best, sample)
	s.samples++
	if s.samples == 2 || s.bytes >= loneSample {
		reading, s.samples = s.best, 0
	}
	s.bytes, s.took = 0, 0
	return sample, reading
}

// Sight is what the rank that chooses knows of its switches now.
type Sight struct {
	Switches int  // that serve it
	Behind   bool // they hold the job up
	Pooled   bool // they are on servers, whose links could cost the job many times its speed
}

func (s Sight) switched() bool { return s.Switches > 0 }

// NewChooser returns the Chooser of so many ranks, whose longest run has so many bytes.
func NewChooser(transports Transports, ranks, run int, first Way) *Chooser {
	return &Chooser{transports: transports, ranks: ranks, run: run, way: first, scores: map[Route]*score{}}
}

// Begin notes that an operation takes a Way. Proposals take effect late, so a trial must be ended before its result is in.
func (c *Chooser) Begin(way Way, bytes int) {
	if _, reading := c.begun.add(way, bytes, 0); reading > 0 && c.wanted > 0 && way.Route == c.trial && way.Size > 0 {
		c.wanted--
	}
}

// End notes how long it took.
func (c *Chooser) End(way Way, bytes int, took time.Duration, sight Sight) {
	c.clock += took
	changed := sight.Switches != c.switches
	c.switches = sight.Switches
	if changed && c.fast {
		c.forget()
		return
	}
	sample, reading := c.ended.add(way, bytes, took)
	switch {
	case !c.fast && sample > 0:
		c.watch(sample, sight)
	case c.fast && sample > 0 && way.Size > 0:
		c.warm(way.Route, sample)
		if reading > 0 {
			c.judge(way.Route, reading, c.ended.reading, sight)
		}
	}
}

// forget drops all that was measured before a switch came or went, and any trial. A rail may have come or gone with it,
// and a slower route would then win against the best one's old rate, and keep its place until the next trial.
func (c *Chooser) forget() {
	clear(c.scores)
	c.wanted, c.ended = 0, sampler{way: c.ended.way}
}

// warm lets any quicker sample take the place of a route's first reading, all of which may have paid for connections,
// slow start and fresh buffers. The first route pays most, and the first trial cuts its second reading short.
func (c *Chooser) warm(r Route, sample float64) {
	if s := c.scores[r]; s != nil && s.cold {
		s.rate = max(s.rate, sample)
	}
}

// sizeFor returns that of the longest frames which take little more than frameTime, within their limits.
func (c *Chooser) sizeFor(rate float64) uint8 {
	size := uint8(MinSize)
	for size < MaxSize && float64(c.run<<(size+1)>>RunSize) <= 1.4*rate*frameTime.Seconds() {
		size++
	}
	return size
}

// resize follows the rate, but not its every dip.
func (c *Chooser) resize(rate float64) {
	c.way.Size = min(max(c.way.Size, c.sizeFor(rate)), c.sizeFor(1.6*rate))
}

// watch looks for a rate at which a processor may be the limit. Streams are then the likely best, and through a switch
// if that has anything to merge.
func (c *Chooser) watch(rate float64, sight Sight) {
	c.fast = c.transports != 0 && c.sizeFor(rate) >= RunSize
	if c.fast {
		c.way.Route = c.transports.first(sight.switched() && c.ranks > 2,
			Route{Streamed: true}, Route{Streamed: true, Direct: true}, Route{}, Route{Direct: true})
		c.way.Route = c.spare(c.way.Route, sight)
	}
	if c.fast || c.way.Streamed {
		c.resize(rate)
	}
}

// spare lets a route through a pool spill, if the transports allow that.
func (c *Chooser) spare(r Route, sight Sight) Route {
	if spilling := (Route{Streamed: r.Streamed, Spills: true}); sight.Pooled && !r.Direct && c.transports.allow(spilling) {
		return spilling
	}
	return r
}

func (c *Chooser) judge(r Route, rate float64, took time.Duration, sight Sight) {
	s := c.scores[r]
	if s == nil {
		s = &score{rate: rate, cold: true}
		c.scores[r] = s
	} else {
		s.cold = false
	}
	best := c.scores[c.way.Route]
	if s == best {
		s.rate += (rate - s.rate) / 4
	} else {
		s.rate += (rate - s.rate) * 3 / 4
	}
	switch {
	case s == best:
	case best == nil || s.rate > margin*best.rate:
		c.way.Route, s.losses = r, 0
		c.postpone(best, s, took)
	default:
		c.postpone(s, best, took)
	}
	quickest := 0.0
	for r, s := range c.scores {
		if r == c.way.Route || c.clock < s.retryAt { // an overdue route may never be tried again
			quickest = max(quickest, s.rate)
		}
	}
	c.resize(quickest)
	if c.way.Size < RunSize {
		c.fast, c.wanted, c.way = false, 0, c.transports.FirstWay(sight.switched())
		clear(c.scores)
	}
}

// postpone puts off the next trial of a route that has lost: by what a trial costs, and the more often it has lost.
func (c *Chooser) postpone(loser, winner *score, took time.Duration) {
	if loser == nil {
		return
	}
	lost := float64(took) * max(0, 1-loser.rate/winner.rate)
	loser.retryAt = c.clock + max(time.Duration(regret*lost), took<<min(2+loser.losses, 6))
	loser.losses++
}

// Propose returns the Way that operations should take next.
func (c *Chooser) Propose(sight Sight) Way {
	if !c.fast {
		return c.way
	}
	if c.wanted == 0 {
		c.nextTrial(sight)
	}
	if c.wanted > 0 {
		return Way{Size: c.way.Size, Route: c.trial}
	}
	return c.way
}

// nextTrial begins one of a route that differs from the best in one respect, or in two if the transports leave nothing
// between them. A route is due if it is untried, has served its time, or was well ahead of what the best has now.
func (c *Chooser) nextTrial(sight Sight) {
	best, now := c.scores[c.way.Route], c.way.Route
	if best == nil {
		return
	}
	otherPath := Route{Streamed: now.Streamed, Direct: !now.Direct}
	if !c.transports.allow(otherPath) {
		otherPath.Streamed = !otherPath.Streamed
	}
	otherCarrier, otherSplit := now, Route{Streamed: now.Streamed, Spills: !now.Spills}
	otherCarrier.Streamed = !now.Streamed
	for _, r := range [...]Route{otherPath, otherCarrier, otherSplit} {
		r = c.spare(r, sight)
		s := c.scores[r]
		due := s == nil || c.clock >= s.retryAt || s.rate > 1.2*best.rate
		useful := r.Direct || sight.switched() && (!r.Spills || sight.Pooled || sight.Behind && c.ranks > 2)
		if due && useful && c.transports.allow(r) && r != now && r != c.begun.way.Route && r != c.ended.way.Route {
			c.trial, c.wanted = r, 1
			if r.Spills {
				c.wanted = spillReadings
			}
			return
		}
	}
}
