package steer

import "time"

// A payoff finds whether codes make a job quicker, by sending some of the operations that ask for one the other way.
// Where a processor is the limit, rounding may cost more than the bytes that it saves. Its clock is the time that
// those operations take.
type payoff struct {
	waives bool // the better so far
	forms  [2]form
	clock  time.Duration
	lostAt time.Duration // when the worse has last been tried
	pause  time.Duration // from then until its next trial
	losses int           // trials in a row

	trying bool // until the trial's sample has ended
	wanted int  // bytes of it that have yet to begin
}

// A form is the record of the coded operations, or of the waived.
type form struct {
	bytes int
	took  time.Duration
	rates [2]float64 // of the latest samples, in bytes of tensor a second
}

// rate leaves out a sample that has waited for a late rank.
func (f *form) rate() float64 { return max(f.rates[0], f.rates[1]) }

func (p *payoff) begin(waived bool, bytes int) {
	if waived != p.waives {
		p.wanted = max(0, p.wanted-bytes)
	}
}

// end notes an operation, which its code would make so many times shorter. Unless the job is fast, a link is the likely
// limit, and the first trial is put off as if it had lost by all of that.
func (p *payoff) end(waived bool, bytes int, took time.Duration, shrinks float64, fast bool) {
	p.clock += took
	f := &p.forms[flag(waived)]
	f.bytes += bytes
	f.took += took
	if f.bytes < sampleBytes {
		return
	}
	took = max(f.took, 1)
	*f = form{rates: [2]float64{float64(f.bytes) / took.Seconds(), f.rates[0]}}
	best, other := &p.forms[flag(p.waives)], &p.forms[flag(!p.waives)]
	p.trying = p.trying && f == best
	switch {
	case f == other && other.rate() > margin*best.rate():
		p.waives, p.losses = waived, 0
		p.postpone(took, best.rate()/other.rate())
	case f == other:
		p.postpone(took, other.rate()/best.rate())
	case other.rate() == 0 && fast:
		p.pause = 0
	case other.rate() == 0:
		p.pause = time.Duration(regret * (shrinks - 1) * float64(took))
	case other.rate() > 1.2*best.rate(): // the network has changed
		p.pause = 0
	}
}

// postpone puts off the next trial of a form that has had so much of the other's rate. The first may have been slow
// only because it was the first.
func (p *payoff) postpone(took time.Duration, share float64) {
	p.lostAt = p.clock
	p.pause = max(time.Duration(regret*max(0, 1-share)*float64(took)), took<<min(2+p.losses, 6))
	if p.forms[flag(!p.waives)].rates[1] == 0 && share > 2.0/3 {
		p.pause = took
	}
	p.losses++
}

// try begins a trial, if one is due.
func (p *payoff) try() {
	if !p.trying && p.forms[flag(p.waives)].rates[1] > 0 && p.clock-p.lostAt >= p.pause {
		p.trying, p.wanted = true, sampleBytes
	}
}

// skip notes an operation that cannot be compared, since it has taken another route. A trial must then begin again.
func (p *payoff) skip(waived bool) { p.trying = p.trying && waived == p.waives }

func (p *payoff) propose() (waive bool) { return p.waives != (p.wanted > 0) }
