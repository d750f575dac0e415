package session

import "time"

const (
	firstHold = 250 * time.Millisecond
	maxHold   = 3 * time.Second  // so that even then a job is back at full speed within five
	forgiven  = 10 * time.Second // of good service, after which earlier failures no longer count
)

// damper decides when a switch that has failed may be used again: once it has answered without a break for
// a time that doubles with each failure, from a quarter of a second to three. The zero value trusts at once.
type damper struct {
	hold      time.Duration
	answering bool
	since     time.Duration
}

// failed notes that the switch failed while it was in use.
func (d *damper) failed(now time.Duration) {
	if now-d.since > d.hold+forgiven {
		d.hold = 0
	}
	d.hold, d.answering = min(max(2*d.hold, firstHold), maxHold), false
}

// silent notes that the switch stopped answering, or was restarted, while it was not in use.
func (d *damper) silent() { d.answering = false }

// answered notes an answer from the switch, and reports whether it may be used.
func (d *damper) answered(now time.Duration) bool {
	if !d.answering {
		d.answering, d.since = true, now
	}
	return now-d.since >= d.hold
}
