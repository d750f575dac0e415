// Package lb divides a job's stripes among its switches and the direct path. Partials only merge if all ranks
// send a stripe by the same path, so another implementation must make these very picks. This code is their
// definition, so a change to it changes the protocol. "Choice of path" in docs/protocol.md says when each method is called.
package lb

// MaxShares is the most switches that Shares can divide stripes among.
const MaxShares = 63

// Advice is a leader's verdict on its paths at one stripe. The low bits are 0, or 1 more than the index of
// a switch that is well behind the others.
type Advice = uint8

// Spill is set in Advice when the switches, and not the ranks' own links, are what holds the job up.
const Spill Advice = MaxShares + 1

const (
	whole       = 1 << 20
	leastWeight = whole / 64 // so that a switch is still tried, and found to be well again
	// Advice takes effect a window of stripes after its cause, so each may only move a share a little.
	complaintDivisor = 64
	recoveryDivisor  = 1024
)

// golden is 2^64 over the golden ratio. Its multiples interleave choices evenly, where a hash would send
// several stripes in a row down a slow path.
const golden = 0x9e3779b97f4a7c15

// Shares divides stripes between the direct path and the switches, and among those by weight. Its arithmetic
// is in integers and has no clock in it, so all who feed it the same advice and stripes make the same picks.
// The zero value divides them equally among the switches.
type Shares struct {
	lack [MaxShares]uint32 // of the full weight
	used int               // no switch from here on lacks anything
	turn uint64            // stripes that have gone to switches

	direct spilling
	owed   []uint32 // to the direct path, by leader: each leader's stripes alternate evenly, which spreads the incast
}

// Follow takes weight from the switch that the advice complains of, gives a little back to all, and moves
// the direct path's share up or down. A window holds so many stripes.
func (s *Shares) Follow(advice Advice, window int) {
	for i := range s.used {
		s.lack[i] -= (s.lack[i] + recoveryDivisor - 1) / recoveryDivisor
	}
	if i := int(advice%Spill) - 1; i >= 0 {
		s.lack[i] = min(s.lack[i]+(whole-s.lack[i])/complaintDivisor, whole-leastWeight)
		s.used = max(s.used, i+1)
	}
	s.direct.follow(advice&Spill != 0, lagWindows*window)
}

// Presume sets the direct path's share for so many hosts, which share each of so many links to the switches. It takes
// all links to be alike, and leaves those of the switches some room.
func (s *Shares) Presume(hosts, links int) {
	if links >= hosts {
		return
	}
	// With a fraction f through the switches a host's link carries (1-f)2(n-1)/n + f of the data, and a switch's nf/k.
	n, k := uint64(hosts), uint64(links)
	switched := int32(max(presumedLoad*2*(n-1)*k/(n*n+(n-2)*k), leastSwitched))
	s.direct = spilling{spilt: reserve + whole - switched, presumed: switched}
}

func (s *Shares) owing(leader int) uint32 {
	for len(s.owed) <= leader {
		s.owed = append(s.owed, uint32(uint64(len(s.owed))*golden>>44))
	}
	return s.owed[leader] + s.direct.share()
}

// Spilling reports whether any stripes go round the switches.
func (s *Shares) Spilling() bool { return s.direct.share() > 0 }

// Direct reports whether a leader's next long stripe goes round the switches.
func (s *Shares) Direct(leader int) bool { return s.Spilling() && s.owing(leader) >= whole }

// Pick returns which of n switches the next stripe takes, unless it goes directly.
func (s *Shares) Pick(n int) int {
	var total uint64
	for _, lack := range s.lack[:n] {
		total += uint64(whole - lack)
	}
	point := (s.turn * golden >> 32) * total >> 32
	i := 0
	for ; point >= uint64(whole-s.lack[i]); i++ {
		point -= uint64(whole - s.lack[i])
	}
	return i
}

// Take moves on to the next stripe, after one of the given leader. A short one never goes directly.
func (s *Shares) Take(leader int, long bool) {
	if !long || !s.Direct(leader) {
		s.turn++
	}
	if long && s.Spilling() {
		owing := s.owing(leader)
		s.owed[leader] = owing % whole
	}
}
