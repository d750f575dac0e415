package sim

import (
	"math/rand/v2"
	"time"

	"github.com/braid-collectives/braid/internal/proto/collective"
	"github.com/braid-collectives/braid/wire"
)

// The ranks' settings.
const (
	deadAfter = 3 * time.Second
	timeout   = 12 * time.Second
)

// Scenario is all that one run depends on.
type Scenario struct {
	Seed            uint64
	Ranks, Switches int
	Fabric          *Fabric // if nil, the switches are not linked, and every rank uses them all
	Shards          []int   // that each switch has beside its first; may be empty
	Static          bool
	Encrypt         bool
	Punctual        bool  // processes know that their timers are never late, so queue targets follow the round trip
	QPs             int   // on each rail of every hop
	SecondRail      bool  // ranks reach each other and their switches at two addresses
	MTUs            []int // the longest datagrams of interfaces, dealt out in turn; if empty, the least
	Memory          int64 // for each switch's slots
	Buffer          int   // of every socket
	Geometry        collective.Geometry
	Weather         Weather
	Operations      int           // in each epoch
	InFlight        int           // operations at once
	Long            *LongCall     // if nil, no operation has more than some forty datagrams
	Think           time.Duration // a rank pauses up to this long before some operations
	Replacements    int           // processes that the job takes in before it ends
	Places          []Place       // by process; if empty, each is on a host of its own
	Codes           bool          // most sums ask for one
	Messages        bool          // Sends and Recvs go beside the operations
	Varied          bool          // there are also bitwise and logical ops, parts of unequal lengths, tags and wildcards
	OnlyAllReduce   bool
	OnlySmallSums   bool   // of two datagrams at most, whose bits depend on the order of adding
	Ways            *Ways  // if nil, every block is one datagram
	Sites           *Sites // if nil, there is one
	Faults          []Fault
}

// Kind is a kind of fault.
type Kind string

// The kinds of fault. After a switch's, a link's, a path's or an MTU's, the job must go on without an error.
const (
	SwitchCrash  Kind = "switch crashed"
	SwitchReboot Kind = "switch restarted empty"
	SwitchDrain  Kind = "switch drained"
	SwitchFreeze Kind = "switch frozen"
	SwitchDeaf   Kind = "switch cut off one way, inward"
	SwitchMute   Kind = "switch cut off one way, outward"
	SwitchCut    Kind = "switch cut off both ways"
	LinkCut      Kind = "link between switches cut"
	LinkMute     Kind = "link between switches cut one way"
	LinkSlow     Kind = "link between switches slowed"
	RailCut      Kind = "one of two rails cut"
	FlowsCut     Kind = "link cut that some flows hash onto"

	MTUFall       Kind = "MTU of ranks' links lowered"
	SwitchMTUFall Kind = "MTU of a switch's link lowered"

	RankCrash  Kind = "rank crashed"
	RankReboot Kind = "rank restarted"
	RankFreeze Kind = "rank frozen"
	RankDeaf   Kind = "ranks cut off one way, inward"
	RankMute   Kind = "ranks cut off one way, outward"
	RankCut    Kind = "ranks cut off both ways"
	PairCut    Kind = "two ranks cut from each other"
	RankBusy   Kind = "rank late"
	RankAbort  Kind = "rank aborted"
	RankClose  Kind = "rank closed early"
	Mismatch   Kind = "unlike call"
	JobReboot  Kind = "job restarted under its name"
)

var (
	switchKinds = []Kind{SwitchCrash, SwitchReboot, SwitchDrain, SwitchFreeze, SwitchDeaf, SwitchMute, SwitchCut}
	linkKinds   = []Kind{LinkCut, LinkMute, LinkSlow, LinkSlow}
	pathKinds   = []Kind{RailCut, FlowsCut}
	mtuKinds    = []Kind{MTUFall, SwitchMTUFall}
	hostKinds   = []Kind{RankCrash, RankFreeze, RankDeaf, RankMute, RankCut} // those of rankKinds that can hit a whole host
	rankKinds   = []Kind{
		RankCrash, RankReboot, RankFreeze, RankDeaf, RankMute, RankCut, PairCut, RankBusy, RankAbort, RankClose, Mismatch, JobReboot,
	}
)

// Fault is one thing that goes wrong.
type Fault struct {
	Kind Kind
	// Ranks are those that it hits, as first numbered; for a partition of a switch, those that it is cut from.
	Ranks     []int
	WholeHost bool // Ranks are all that share one host
	Switch    int  // or, for a link's fault, its index in the Fabric
	Rail      int  // of a RailCut, or of an MTU that falls
	Datagram  int  // the longest that passes once an MTU has fallen
	// It begins Delay after the job's ranks have completed After operations among them or, if InShrink,
	// after the first of them has called Shrink.
	After    int
	InShrink bool
	Delay    time.Duration
	For      time.Duration // until it heals, where it can
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// Generate returns the Scenario of a seed. Draw a new choice after all others, so that seeds keep the rest of theirs.
func Generate(seed uint64) Scenario {
	r := rand.New(rand.NewPCG(seed, 0))
	rate := func(most float64) float64 { return pick(r, 0, 0, most/10, most*r.Float64()) }
	s := Scenario{
		Seed: seed, Ranks: pick(r, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8), Switches: pick(r, 0, 1, 1, 1, 2),
		Memory: pick[int64](r, 0, 128, 384, 2048, 1<<20), Buffer: pick(r, 1, 2048, 1<<20),
		Weather: Weather{
			Latency: pick(r, 20*time.Microsecond, 300*time.Microsecond, 3*time.Millisecond),
			Loss:    rate(0.2), Duplicate: rate(0.2), Corrupt: rate(0.05), Reorder: rate(0.5), Lag: rate(0.02), Replay: rate(0.2),
		},
		Operations: 2 + r.IntN(7), InFlight: pick(r, 1, 1, 2, 5), Think: pick(r, 0, time.Millisecond, 400*time.Millisecond),
		Replacements: pick(r, 0, 0, 0, 0, 0, 0, 1, 2),
	}
	if r.IntN(50) == 0 {
		s.Ranks = 10 + r.IntN(8) // too many for all to watch all
	}
	s.Geometry = collective.Geometry{Datagram: wire.DataHeaderLen(32) + pick(r, 8, 16, 40), Stripe: 1 + r.IntN(5), Window: pick(r, 1, 3, 8, 24)}
	if r.IntN(4) == 0 {
		s.Fabric = pick(r, fabrics...)
		s.Switches, s.Static = s.Fabric.Switches, r.IntN(8) == 0
		for range r.IntN(4) {
			f := s.fault(r, pick(r, linkKinds...))
			f.Switch = r.IntN(len(s.Fabric.Links))
			s.Faults = append(s.Faults, f)
		}
	}
	for range min(s.Switches, 2) * r.IntN(3) {
		s.Faults = append(s.Faults, s.fault(r, pick(r, switchKinds...)))
	}
	if s.Ranks > 1 && r.IntN(2) == 0 {
		s.Faults = append(s.Faults, s.fault(r, pick(r, rankKinds...)))
		if r.IntN(3) == 0 {
			second := s.fault(r, pick(r, RankCrash, RankCrash, RankFreeze, RankCut))
			second.InShrink = true
			s.Faults = append(s.Faults, second)
		}
	}
	s.addPaths(r)
	s.addPlaces(r)
	s.Messages = r.IntN(2) == 0
	s.Encrypt = r.IntN(5) == 0
	if s.Encrypt {
		s.Geometry.Datagram += wire.SealLen
	}
	s.addShortcuts(r)
	s.addMTUs(r)
	s.addFullHosts(r)
	s.addShippedSizes(r)
	s.addWays(r)
	s.addSites(r)
	s.addDistance(r)
	s.Punctual = r.IntN(4) == 0
	s.Codes = r.IntN(4) == 0
	s.Varied = r.IntN(2) == 0
	return s
}

// addDistance puts the hosts of some scenarios from 30 to 300 ms of round trip apart.
func (s *Scenario) addDistance(r *rand.Rand) {
	if r.IntN(6) > 0 || s.Sites != nil {
		return
	}
	w := &s.Weather
	near := w.Latency
	w.Latency = pick(r, 15*time.Millisecond, 65*time.Millisecond, 150*time.Millisecond)
	w.Jitter = pick(r, 0, w.Latency/50, w.Latency/5)
	w.Loss, w.Corrupt = w.Loss/4, w.Corrupt/4 // each costs a round trip, of which the timeouts hold only some tens
	for i := range s.Faults {
		s.Faults[i].Delay *= w.Latency / near
	}
	if s.Long != nil { // marks at random keep a window to a few datagrams
		w.Mark = 0
	}
	if s.Ways != nil { // or a datagram or two in each round trip would make an operation outlast them
		s.Ways.Stretch, s.Ways.Buffer = 1, max(s.Ways.Buffer, 64<<10)
	}
}

// addShortcuts turns on shared runs, which are otherwise for long ones only, and shards, not always as many everywhere.
func (s *Scenario) addShortcuts(r *rand.Rand) {
	s.Geometry.ShareFrom = r.IntN(2)
	if further := pick(r, 0, 0, 0, 1, 2); further > 0 {
		for range s.Switches {
			s.Shards = append(s.Shards, pick(r, further, further, further, r.IntN(3)))
		}
	}
}

func (s *Scenario) addPaths(r *rand.Rand) {
	s.QPs, s.SecondRail, s.Weather.Mark = pick(r, 0, 1, 4, 4, 8), r.IntN(3) == 0, pick(r, 0, 0, 0.3*r.Float64())
	switch {
	case r.IntN(2) == 0:
	case s.SecondRail:
		f := s.fault(r, RailCut)
		f.Rail = r.IntN(maxRails)
		s.Faults = append(s.Faults, f)
	case s.QPs > 0:
		s.Faults = append(s.Faults, s.fault(r, FlowsCut))
	}
}

func (s *Scenario) fault(r *rand.Rand, kind Kind) Fault {
	f := Fault{
		Kind: kind, Switch: r.IntN(max(s.Switches, 1)), After: r.IntN(s.Ranks*(s.Operations-1) + 1),
		Delay: time.Duration(r.Int64N(int64(12 * s.Weather.Latency))),
		For:   pick(r, 30*time.Millisecond, 700*time.Millisecond, deadAfter+time.Duration(r.Int64N(int64(time.Second))), 2*timeout),
	}
	hit := 1
	switch kind {
	case SwitchDeaf, SwitchMute, SwitchCut, RailCut, FlowsCut, MTUFall:
		hit = 1 + r.IntN(s.Ranks)
	case RankCrash, RankDeaf, RankMute, RankCut:
		hit = pick(r, 1, 1+r.IntN(s.Ranks-1))
	case PairCut:
		hit = 2
	}
	f.Ranks = r.Perm(s.Ranks)[:hit]
	return f
}
