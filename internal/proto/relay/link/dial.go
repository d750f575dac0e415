package link

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/session"
	"github.com/braid-collectives/braid/wire"
)

// A dial is a peer that this switch was told of, and keeps asking for a link while there is none.
type dial struct {
	addr   netip.AddrPort
	dialer session.Dialer
	warned bool // of a refusal
}

func (s *Set) dialTo(addr netip.AddrPort) *dial {
	if i := slices.IndexFunc(s.dials, func(d *dial) bool { return d.addr == addr }); i >= 0 {
		return s.dials[i]
	}
	return nil
}

// SetPeers changes the neighbours that are asked for a link. Links to those that stay are not touched,
// and neither are links that the other end asked for.
func (s *Set) SetPeers(now packet.Time, peers []netip.AddrPort) {
	gone := func(d *dial) bool { return !slices.Contains(peers, d.addr) }
	for _, d := range s.dials {
		if l := s.byAddr[d.addr]; gone(d) && l != nil && l.ours {
			s.self.Tell(l.Hop, &wire.Pulse{Leave: true})
			s.close(now, l)
		}
	}
	s.dials = slices.DeleteFunc(s.dials, gone)
	for _, addr := range peers {
		if s.dialTo(addr) == nil {
			s.dials = append(s.dials, &dial{addr: addr, dialer: session.NewDialer(now, new(session.Remote))})
			s.Wake(now)
		}
	}
}

// wants reports whether a peer is still to be asked. One list of peers may be given to every switch, so it may be this one.
func (s *Set) wants(d *dial) bool { return s.byAddr[d.addr] == nil && d.dialer.ID != s.self.ID }

// Unlinked lists the peers that have no link at any address.
func (s *Set) Unlinked() (addrs []netip.AddrPort) {
	for _, d := range s.dials {
		if s.wants(d) && !slices.ContainsFunc(s.links, func(l *Link) bool { return l.ID == d.dialer.ID }) {
			addrs = append(addrs, d.addr)
		}
	}
	return addrs
}

func (s *Set) redial(now packet.Time) {
	for _, d := range s.dials {
		if s.draining || !s.wants(d) {
			continue
		}
		if now >= d.dialer.Deadline() {
			s.client.AskShard(d.addr, s.self.Index, &wire.Peer{Name: s.self.Name, Attempt: d.dialer.Ask(now)})
		}
		s.Wake(d.dialer.Deadline())
	}
}

// Answered takes in a datagram of the handshake that is no request. It reports false if that is not from a peer,
// or may be a request of another version after all.
func (s *Set) Answered(now packet.Time, from netip.AddrPort, datagram []byte) bool {
	d := s.dialTo(from)
	if d == nil {
		return false
	}
	switch m := s.client.Open(from, datagram).(type) {
	case nil:
		_, _, err := wire.Peek(datagram)
		return !errors.Is(err, wire.ErrVersion)
	case *wire.Refusal:
		if !d.warned {
			s.self.Log.Warn("a peer refuses a link", "peer", d.addr, "why", m.Reason)
		}
		d.warned = true
	case *wire.Peered:
		s.peered(now, d, m)
	}
	return true
}

func (s *Set) peered(now packet.Time, d *dial, m *wire.Peered) {
	granted := d.dialer.Answered(m.Switch, m.Attempt)
	switch old := s.byAddr[d.addr]; {
	case m.Switch == s.self.ID:
	case granted:
		d.warned = false
		if (old == nil || s.self.ID < m.Switch) && len(s.links) < maxlen.Neighbours {
			s.connect(now, packet.Path{Remote: d.addr}, &Link{ID: m.Switch, Name: m.Name, epoch: m.Epoch, attempt: m.Attempt, ours: true})
			s.byAddr[d.addr].Hop.Expect(now - d.dialer.RequestedAt())
		}
	case old == nil && d.dialer.Trusts(now):
		s.attempts++
		d.dialer.Request(now, s.attempts)
		s.Wake(now)
	}
}

// Accept answers a neighbour's ping or request for a link. When two ask each other at once, the link of the lower id stands.
func (s *Set) Accept(now packet.Time, r join.Request, m *wire.Peer) wire.Message {
	answer := &wire.Peered{Switch: s.self.ID, Name: s.self.Name}
	l := s.byAddr[r.From.Remote]
	switch same := l != nil && l.ID == r.Nonce; {
	case m.Attempt == 0 || r.Nonce == s.self.ID || s.draining || same && l.ours && s.self.ID < r.Nonce:
		return answer
	case l == nil && len(s.links) >= maxlen.Neighbours:
		return &wire.Refusal{Reason: fmt.Sprintf("it already has %d links, which is its limit", maxlen.Neighbours)}
	case !same || l.ours || l.attempt < m.Attempt:
		l = &Link{ID: r.Nonce, Name: m.Name, epoch: wire.Epoch(s.self.Random.Uint64()), attempt: m.Attempt}
		s.connect(now, r.From, l)
	}
	answer.Attempt, answer.Epoch = l.attempt, l.epoch
	return answer
}
