// Package pmtu finds the longest datagram that a path carries, from probes alone, in the manner of RFC 8899.
// It asks nothing of the kernel or of ICMP, so it also works where a path drops long datagrams silently.
package pmtu

import "github.com/braid-collectives/braid/wire"

// ladder has the datagrams that common MTUs carry over IPv4 and IPv6: 9000, 4096, 2044, 1500, and those under tunnels.
var ladder = [...]int{8952, 8922, 8892, 4048, 1996, 1472, 1452, 1422, 1392, 1372, 1352, 1252, 1232, 1152, 952}

// maxMisses is how often a short probe must get through without the longest, before that is given up.
const maxMisses = 4

// A Search goes in rounds. Each ends with a short probe, whose answer shows that the long ones were dropped, and
// are not just waiting for a busy receiver. On a long path many rounds are on their way before the first is answered,
// and those count as one, since none of them has tried the ladder.
type Search struct {
	Top    int // the longest that is of any use
	Best   int // the longest that got through; 0 until something has
	misses int
	asked  bool // a round has gone since the latest miss
}

// Lengths lists the probes of a round, longest first; 0 is as short as can be.
func (s *Search) Lengths() (lengths []int) {
	s.asked = true
	if s.Best < s.Top {
		lengths = append(lengths, s.Top)
	}
	for _, n := range ladder {
		if s.misses > 0 && s.Best < n && n < s.Top {
			lengths = append(lengths, n)
		}
	}
	return append(lengths, 0)
}

// Answered takes in the length of a probe that got through.
func (s *Search) Answered(length int) {
	if length < wire.MinDatagram && (s.asked || s.misses == 0) {
		s.misses++
		s.asked = false
	}
	s.Best = max(s.Best, min(length, s.Top), wire.MinDatagram)
}

// Exhausted reports whether there have been rounds enough to give up on whatever has not been answered.
func (s *Search) Exhausted() bool { return s.misses >= maxMisses }

// Done reports whether Best is the result.
func (s *Search) Done() bool { return s.Best > 0 && (s.Best >= s.Top || s.Exhausted()) }
