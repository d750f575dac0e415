package congestion

import (
	"math"
	"slices"
	"time"
)

// Unusable is the load of a path that a packet cannot take.
const Unusable time.Duration = math.MaxInt64 / 4

const (
	spareRun = 44 // packets that take one alternative before the others are looked at again: a full batch
	// A path is shunned for this many thresholds at first, and at most.
	firstShun, lastShun = 2, 64
	maxMargin           = 4 // in thresholds
)

// Choice picks, packet by packet, among the paths to one destination.
//
// A packet takes its default path, on which it meets the others of its block, unless that is loaded more
// than a margin above the best. Then it takes the least loaded, and so do those after it, in a run. A
// path that was found loaded is shunned for a while, and twice as long each time that it is soon found so
// again: without that, a slow path would look idle once it had drained, and traffic would swing to and fro.
//
// The margin is a threshold and twice the median load. A packet that leaves its path merges less, or is copied
// sooner, and so adds to the load of all. Where most paths are busy, that would drive still more from theirs.
type Choice struct {
	threshold time.Duration
	margin    time.Duration
	paths     []shunning
	loads     []time.Duration // the buffer of rescan
	spare     int             // the alternative in use
	spareLoad time.Duration
	left      int // of its run
}

type shunning struct{ until, length time.Duration }

// NewChoice returns a Choice among n paths, to which a difference in load matters from threshold on.
func NewChoice(n int, threshold time.Duration) Choice {
	return Choice{threshold: threshold, margin: threshold, paths: make([]shunning, n), loads: make([]time.Duration, n)}
}

// Choose returns the path for a packet, given each one's load as a delay. It reports false if all are Unusable.
func (c *Choice) Choose(now time.Duration, def int, load func(path int) time.Duration) (int, bool) {
	own := load(def)
	if own <= c.threshold && now >= c.paths[def].until {
		return def, true
	}
	spare := load(c.spare)
	c.left--
	if c.left < 0 || spare > c.spareLoad+c.threshold/2 || spare >= Unusable {
		c.rescan(now, def, load)
		spare = c.spareLoad
	}
	if c.weigh(now, def, own) <= c.weigh(now, c.spare, spare)+c.margin {
		return def, own < Unusable
	}
	return c.spare, spare < Unusable
}

// weigh makes a shunned path lose to any that is not clearly worse.
func (c *Choice) weigh(now time.Duration, path int, load time.Duration) time.Duration {
	if now < c.paths[path].until {
		return load + c.margin + c.threshold
	}
	return load
}

// rescan finds the least loaded path, and shuns those far above it. Among equals it takes the one after
// the default, so that what leaves different paths does not all crowd onto one.
func (c *Choice) rescan(now time.Duration, def int, load func(int) time.Duration) {
	best, usable := 2*Unusable, c.loads[:0]
	for i := range c.paths {
		path := (def + 1 + i) % len(c.paths)
		l := load(path)
		if c.weigh(now, path, l) < best {
			best = c.weigh(now, path, l)
			c.spare, c.spareLoad = path, l
		}
		if l < Unusable {
			usable = append(usable, l)
		}
	}
	c.left = spareRun
	if len(usable) > 0 {
		slices.Sort(usable)
		c.margin = min(c.threshold+2*usable[(len(usable)-1)/2], maxMargin*c.threshold)
	}
	for path := range c.paths {
		if p := &c.paths[path]; now >= p.until {
			if l := load(path); l > c.spareLoad+c.margin && l < Unusable {
				p.shun(now, c.threshold)
			}
		}
	}
}

func (p *shunning) shun(now, threshold time.Duration) {
	if now > p.until+lastShun*threshold {
		p.length = 0
	}
	p.length = min(max(2*p.length, firstShun*threshold), lastShun*threshold)
	p.until = now + p.length
}
