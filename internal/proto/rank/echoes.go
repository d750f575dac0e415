package rank

import (
	"maps"
	"net/netip"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	echoPause = 10 * time.Millisecond // at least, between two to one address
	// A silence that no Node has told of for silenceOver has ended. Probes are at most half a second apart.
	silenceOver = 1500 * time.Millisecond
)

// echoes tell a path that is cut from a group that has gone. The far endpoint may outlive one of its groups, and a
// carrier that took that group's silence for the path's would move all the others to TCP. So an address that some Node
// finds silent is asked for an echo, and is only silent for as long as that goes unanswered too.
type echoes struct {
	ask      func(netip.AddrPort)
	silences map[netip.AddrPort]*silence
	sweepAt  packet.Time
}

// A silence is one address's, however many Nodes tell of it.
type silence struct {
	since           packet.Time
	toldAt, askedAt packet.Time
	answered        bool // since it was last asked

	witness      wire.Nonce // the first Node to tell of it
	witnessSince packet.Time
}

// since is told that a Node has had no answer from an address since some time, and returns that time for the endpoint.
func (e *echoes) since(now packet.Time, node wire.Nonce, addr netip.AddrPort, since packet.Time, ask bool) packet.Time {
	over := func(_ netip.AddrPort, s *silence) bool { return now-s.toldAt >= silenceOver }
	if now >= e.sweepAt {
		maps.DeleteFunc(e.silences, over)
		e.sweepAt = now + silenceOver
	}
	s := e.silences[addr]
	if s == nil || over(addr, s) || node == s.witness && since > s.witnessSince {
		s = &silence{since: since, askedAt: now - echoPause, witness: node, witnessSince: since}
		e.silences[addr] = s
	}
	s.toldAt = now
	if s.answered {
		s.since = now
	}
	if ask && now-s.askedAt >= echoPause {
		s.askedAt, s.answered = now, false
		e.ask(addr)
	}
	return s.since
}

func (e *echoes) answered(addr netip.AddrPort) {
	if s := e.silences[addr]; s != nil {
		s.answered = true
	}
}
