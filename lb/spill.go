package lb

const (
	// reserve is how much Spill it takes before any stripe goes directly: noise alone should move none.
	reserve       = whole / 2
	leastSwitched = whole / 1024
	// An overloaded server can cost a job many times its speed, and an idle one never half. So Spill counts
	// this many times as much as its absence, and the share settles where one leader in four reports it.
	caution = 3
	maxCalm = 3
	// lagWindows is how long a change takes to show: advice waits a window, and a queue must grow or drain.
	lagWindows = 3
	// A presumed split gives the switches this part of what their links could carry. They take in each stripe from all
	// ranks at once, so a short operation is held up well before they are full.
	presumedLoad = whole * 5 / 8
	// It rises in strides, since those links may be faster, and has this calm from the first Spill.
	presumedCalm = 2
)

// spilling is the share of the stripes that go round the switches.
//
// Advice tells of a share that was set a lag earlier. So the share first moves in strides,
// which overshoot, and then in steps that halve after each lag in which it was about right or turned round.
// They grow again while it stays far off on one side.
type spilling struct {
	spilt         int32 // the share, plus what is used of the reserve
	calm          int   // how often the step has been halved
	heard, spills int   // in this lag
	side, streak  int   // on which it was far off in the last lag, or 0; and in how many before that too
	presumed      int32 // the switches' share as it was presumed, until the first Spill; otherwise 0
}

func (s *spilling) share() uint32 { return uint32(max(0, s.spilt-reserve)) }

func (s *spilling) follow(spill bool, lag int) {
	if spill && s.presumed > 0 {
		s.calm, s.presumed = presumedCalm, 0
	}
	step := (whole + reserve - s.spilt) / int32(lag<<s.calm)
	switch {
	case spill:
		s.spills++
		s.spilt = min(s.spilt+max(1, step), whole+reserve-leastSwitched)
	case s.presumed > 0 && whole+reserve-s.spilt > 2*s.presumed: // their links have proved faster than the ranks'
		s.spilt = max(0, s.spilt-max(1, step))
	default:
		s.spilt = max(0, s.spilt-max(1, step/caution))
	}
	s.heard++
	if s.heard >= lag {
		s.review()
	}
}

func (s *spilling) review() {
	side := 0
	if 4*s.spills > 3*s.heard {
		side = 1
	} else if 12*s.spills < s.heard {
		side = -1
	}
	switch {
	case s.share() == 0:
		s.calm, s.streak = 0, 0
	case side == 0 || side == -s.side:
		s.calm, s.streak = min(s.calm+1, maxCalm), 0
	case side != s.side:
		s.streak = 0
	default:
		s.streak++
		if s.streak > s.calm {
			s.calm = max(s.calm-1, 0)
		}
	}
	s.side, s.heard, s.spills = side, 0, 0
}
