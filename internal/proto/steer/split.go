package steer

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/congestion"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/peer"
	"github.com/braid-collectives/braid/lb"
	"github.com/braid-collectives/braid/wire"
)

// spreadAdvice takes the place of a complaint, and says that long stripes are to use all shards from then on.
const spreadAdvice lb.Advice = lb.MaxShares

// A Split divides the stripes among switches and the direct path by load. Only long stripes, which are enough to load
// a path, show anything of it, use further shards, or go round a switch.
//
// A rank cannot act on its own view of the load. Instead each leader puts its view into its stripe's first result, and
// every rank follows that advice from exactly one window further on: the first position at which all are sure to have
// it. So Advise may use this rank's own measurements, and Follow and Choose only advice.
type Split struct {
	Ways Ways // which change as shares do

	uplinks    *Uplinks
	peers      *peer.Set
	switchOnly bool
	pooled     bool // the switches are on servers, which are too few for all stripes unless their links are faster

	window, stripes int // in a window: datagrams, and stripes
	started         uint64
	shares          lb.Shares
	advice          packet.Queue[dueAdvice]
	bottleneck      bottleneckTest
	spread          bool      // long stripes use all shards
	eligible        []*Uplink // reused
}

type dueAdvice struct {
	from uint64 // it holds for stripes that end here or later
	lag  int    // stripes between it and those
	Advice
}

// Advice is what a leader says with a long stripe.
type Advice struct {
	Shares   lb.Advice
	Proposal uint8 // of a Way, from rank 0
}

// NewSplit returns a Split with equal shares. With switchOnly, no stripe goes directly to spare a switch.
func NewSplit(uplinks *Uplinks, peers *peer.Set, switchOnly bool) *Split {
	s := &Split{uplinks: uplinks, peers: peers, switchOnly: switchOnly}
	s.Ways = Ways{log: uplinks.switches.log, sight: s.sight}
	return s
}

// SetWindow gives the datagrams in the epoch's window, and in its longest stripe.
func (s *Split) SetWindow(window, stripe int) { s.window, s.stripes = window, window/stripe }

// SetWays gives the transports that all ranks have, whether they began with a switch, and the bytes of a run and of frames.
func (s *Split) SetWays(transports Transports, switched bool, run int, frameBytes func(Way) int) {
	s.Ways.current, s.Ways.frameBytes = transports.FirstWay(switched), frameBytes
	if s.self() == 0 && transports != 0 {
		s.Ways.chooser = NewChooser(transports, s.uplinks.cfg.Request.Size, run, s.Ways.current)
	}
}

// SetPool says that so many hosts share each of the switches' NICs. The split then begins about where it would settle
// if all links were alike.
func (s *Split) SetPool(hosts, nics int) {
	s.shares.Presume(hosts, nics)
	s.pooled = s.shares.Spilling()
}

func (s *Split) sight() Sight {
	return Sight{Switches: s.uplinks.Serving(), Behind: s.bottleneck.atSwitch, Pooled: s.pooled}
}

// Choose returns the switch for the next stripe, or nil for the direct path. It changes nothing.
func (s *Split) Choose(leader wire.Rank, long bool, route Route) *Uplink {
	switches := s.switchesFor(leader, long)
	if len(switches) == 0 || route.Direct || long && route.Spills && s.shares.Direct(int(leader)) {
		return nil
	}
	return switches[s.shares.Pick(len(switches))]
}

// Start moves on past a stripe. It is called for every one, whichever path it could take.
func (s *Split) Start(now packet.Time, d *Delegates, long bool, route Route) {
	if long && !route.Direct && d.leader == s.self() {
		s.testBottleneck(now, d)
	}
	s.shares.Take(int(d.leader), long && route.Spills)
	s.started++
}

// Complete notes the advice that came with a long stripe, which ends at one position. All ranks have it from another.
func (s *Split) Complete(end, from uint64, advice Advice) {
	s.advice.Push(dueAdvice{from, s.stripes * int(from-end) / s.window, advice})
}

// Follow brings the shares up to the end of the next stripe, which must be within the window.
func (s *Split) Follow(end uint64) {
	for s.advice.Len() > 0 && s.advice.At(0).from <= end {
		due := s.advice.Pop()
		if way, ok := wayOf(due.Proposal); ok {
			s.Ways.adopt(way)
		}
		advice := due.Shares
		if advice&^lb.Spill == spreadAdvice {
			s.spread, advice = true, advice&lb.Spill
		}
		s.shares.Follow(advice, due.lag)
	}
}

// Advise returns this rank's view of the load, for a stripe that it leads.
func (s *Split) Advise(now packet.Time, route Route) Advice {
	advice := Advice{Shares: s.adviseShares(now, route)}
	if s.self() == 0 {
		advice.Proposal = s.Ways.proposal()
	}
	return advice
}

func (s *Split) adviseShares(now packet.Time, route Route) lb.Advice {
	advice := spreadAdvice
	if s.spread || !slices.ContainsFunc(s.uplinks.firsts, func(u *Uplink) bool { return u.crowded && u.Hop != nil }) {
		advice = s.complain(now)
	}
	if s.bottleneck.atSwitch && route.Spills {
		advice |= lb.Spill
	}
	return advice
}

// Uses reports whether stripes may have gone by an uplink.
func (s *Split) Uses(u *Uplink) bool { return u.first == nil || s.spread }

// PeerAnswered notes a peer's answer to a probe.
func (s *Split) PeerAnswered(now packet.Time, r wire.Rank) { s.bottleneck.peerAnswered(now, r) }

// SwitchAnswered notes a switch's answer to a poll.
func (s *Split) SwitchAnswered(now packet.Time, u *Uplink) { s.bottleneck.switchAnswered(now, u) }

func (s *Split) self() wire.Rank { return s.uplinks.cfg.Self.Rank }

// switchesFor lists, of the switches that serve both this rank and a leader, those that serve the most
// ranks, in an order that does not depend on how each rank lists them. For a long stripe their shards may follow.
func (s *Split) switchesFor(leader wire.Rank, long bool) []*Uplink {
	best := s.eligible[:0]
	for _, u := range s.uplinks.firsts {
		switch {
		case u.served < 2 || !u.Serves(s.self()) || !u.Serves(leader):
		case len(best) == 0 || u.served > best[0].served:
			best = append(best[:0], u)
		case u.served == best[0].served:
			best = append(best, u)
		}
	}
	slices.SortFunc(best, func(a, b *Uplink) int { return cmp.Compare(a.ID(), b.ID()) })
	if long && s.spread {
		best = withShards(best)
	}
	s.eligible = best
	return best[:min(len(best), int(spreadAdvice)-1)]
}

// complain names this rank's slowest switch, if it is well behind the quickest.
func (s *Split) complain(now packet.Time) (advice lb.Advice) {
	switches := s.switchesFor(s.self(), true)
	if len(switches) < 2 {
		return 0
	}
	least, most, margin := packet.Never, packet.Time(0), time.Duration(0)
	for i, u := range switches {
		delay := u.Hop.Delay(now)
		target, _ := u.Hop.Target()
		least, margin = min(least, delay), max(margin, 2*target)
		if delay > most {
			most, advice = delay, lb.Advice(i+1)
		}
	}
	if most-least <= margin {
		return 0
	}
	return advice
}

// testBottleneck begins a test, if one is due.
func (s *Split) testBottleneck(now packet.Time, d *Delegates) {
	t := &s.bottleneck
	t.expire(now, congestion.MaxTarget+s.peers.Distance())
	switches := s.switchesFor(d.leader, true)
	if len(switches) == 0 || len(d.hosts) < 2 || s.switchOnly {
		t.atSwitch = false
		return
	}
	if !t.due(s.started, s.stripes, s.shares.Spilling()) {
		return
	}
	u, far := switches[s.shares.Pick(len(switches))], d.far(s.self(), t.count+1)
	target, _ := u.Hop.Target()
	t.begin(now, s.started, target, u, far)
	u.poll()
	s.peers.At(far).ProbeNear(now, u.Addr.Addr())
}
