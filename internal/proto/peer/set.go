// Package peer keeps a rank's direct paths to the other ranks. It probes their rails, finds the longest datagram that
// reaches each, and gives each a hop. Routers hash every source port onto one path, so it tries several before a
// dead link can be taken for a dead rank.
package peer

import (
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/member"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/seal"
	"github.com/braid-collectives/braid/wire"
)

// maxSources is how many source ports probes try, at most.
const maxSources = 16

// Config describes one rank in one epoch.
type Config struct {
	Port      *hop.Port
	Out       *packet.Outbox
	Self      wire.Sender
	Card      *wire.Card
	Table     *join.Table
	Key       wire.Key
	Encrypt   bool
	DeadAfter time.Duration
	// View gives probes their status, and its Detector is told which go unanswered.
	View *member.View
	// Received is how many of a peer's Sends this rank has received, which probes tell too.
	Received func(wire.Rank) wire.Operation
	// Silent, if set, is told again and again of an address that has not answered since the given time.
	Silent func(now packet.Time, addr netip.AddrPort, since packet.Time)
}

// A Set is all the peers of an epoch.
type Set struct {
	cfg      Config
	peers    []Peer // by rank; this rank's own is unused
	agreed   bool   // the epoch has its datagram
	unsized  int
	unranged int
	lag      time.Duration // how long answers have lately taken
	farthest *Peer         // nil until one has answered

	probing     join.Silence // since the first probe
	mailboxUsed bool         // to or by some peer
}

// New opens a hop to every other rank. None can send before its peer has answered a probe.
func New(cfg Config) *Set {
	s := &Set{cfg: cfg, peers: make([]Peer, cfg.View.Size), unsized: cfg.View.Size - 1}
	for i := range s.peers {
		r, rails := wire.Rank(i), join.Rails(cfg.Card, &cfg.Table.Cards[i])
		h := cfg.Port.Open(hop.Config{Self: cfg.Self, Size: len(s.peers), Datagram: wire.MinDatagram, ToRank: true, Rank: r})
		a, b := uint64(cfg.Self.Rank), uint64(r)
		if cfg.Encrypt {
			h.Seal = seal.New(cfg.Key, seal.Ranks, a < b, uint64(cfg.Table.Epoch), min(a, b), max(a, b))
		}
		// Only a driver that sets Silent has real firewalls, and calls Crawling, which repeats the test.
		h.MainPortOnly = cfg.Silent != nil && s.Sources() > 1 && cfg.Card.Host != cfg.Table.Cards[i].Host
		s.peers[i] = Peer{Hop: h, set: s, rank: r, rails: railSet{all: rails}, sizer: newSizer(rails)}
		s.peers[i].ranging.sameHost = cfg.Card.Host == cfg.Table.Cards[i].Host
		if !s.peers[i].Ranged() {
			s.unranged++
		}
		if mailbox, ok := join.MailboxRail(cfg.Card, &cfg.Table.Cards[i]); ok && len(rails) < wire.MaxRails {
			s.peers[i].detour.Rail = mailbox
		}
	}
	return s
}

// At returns a peer.
func (s *Set) At(r wire.Rank) *Peer { return &s.peers[r] }

// Datagram is the longest that reaches every peer on some rail, or 0 until that is known.
func (s *Set) Datagram() int {
	if s.unsized > 0 {
		return 0
	}
	datagram := wire.MaxDatagram
	for r := range s.cfg.View.Others.All() {
		datagram = min(datagram, s.peers[r].sizer.best)
	}
	return datagram
}

// SetDatagram gives the hops the size that the epoch has agreed on. From then on further rails are tried.
func (s *Set) SetDatagram(datagram int) {
	s.agreed = true
	for r := range s.peers {
		s.peers[r].Hop.Datagram = datagram
	}
}

// Sources is how many source ports control packets may leave from.
func (s *Set) Sources() uint8 { return uint8(min(s.cfg.Port.Sources(), maxSources)) }

// Lag is how long answers to probes have lately taken.
func (s *Set) Lag() time.Duration { return s.lag }

// Distance is the shortest round trip to the farthest peer.
func (s *Set) Distance() time.Duration {
	if s.farthest == nil {
		return 0
	}
	return s.farthest.Hop.Distance()
}

// locate follows an answer from a peer.
func (s *Set) locate(p *Peer) {
	if p != s.farthest {
		if p.Hop.Distance() > s.Distance() {
			s.farthest = p
		}
		return
	}
	for i := range s.peers {
		if s.peers[i].Hop.Distance() > s.Distance() {
			s.farthest = &s.peers[i]
		}
	}
}

// CheckDistance probes the farthest peer, until enough answers have shown that it was not merely busy.
func (s *Set) CheckDistance(now packet.Time) {
	if p := s.farthest; p != nil && !p.Ranged() && !p.unanswered {
		p.Probe(now)
	}
}

// patience is how long an answer is awaited before the question is put again. Where the ranks are short of CPU,
// probes that came at their usual pace would take what is left of it, and all ranks would soon seem dead.
func (s *Set) patience() time.Duration { return min(2*s.lag, s.cfg.DeadAfter/8) }

// timeAnswer lets the lag rise slowly, so that one peer which was frozen counts for little.
func (s *Set) timeAnswer(took time.Duration) {
	if took = min(took, s.cfg.DeadAfter/8); took > s.lag {
		s.lag += (took - s.lag) / 16
	} else {
		s.lag -= (s.lag - took) / 8
	}
}

// Close closes the hops.
func (s *Set) Close() {
	for r := range s.peers {
		s.peers[r].Hop.Close()
	}
}
