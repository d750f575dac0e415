package congestion

import "time"

// In queue targets.
const (
	loadLife   = 32 // what was measured fades to nothing over this long, so that a path is tried again
	maxPenalty = 8
)

// Load is what a path has lately shown of congestion, as a delay.
type Load struct {
	Target time.Duration

	queued, penalty     time.Duration
	queuedAt, penaltyAt time.Duration
}

// Queued takes in how long a packet was queued. One sample moves the estimate half way.
func (l *Load) Queued(now, delay time.Duration) {
	l.queued, l.queuedAt = (l.Queue(now)+max(0, delay))/2, now
}

// Penalize counts a loss or a congestion mark as one queue target of delay.
func (l *Load) Penalize(now time.Duration) {
	l.penalty, l.penaltyAt = min(l.Penalty(now)+l.Target, maxPenalty*l.Target), now
}

// Queue is the recent queueing delay.
func (l *Load) Queue(now time.Duration) time.Duration {
	life := loadLife * l.Target
	return time.Duration(float64(l.queued) * float64(max(0, life-(now-l.queuedAt))) / float64(life))
}

// Penalty is what recent losses and marks count as.
func (l *Load) Penalty(now time.Duration) time.Duration {
	return max(0, l.penalty-(now-l.penaltyAt)/(loadLife/maxPenalty))
}
