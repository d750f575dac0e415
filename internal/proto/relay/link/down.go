package link

import (
	"net/netip"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// forgetDown is how long a neighbour that does not come back is missed. It may have been retired.
const forgetDown = 24 * time.Hour

// A Down is a neighbour whose link has failed.
type Down struct {
	ID   wire.Nonce
	Name string
	Addr netip.AddrPort
	Why  error
	At   packet.Time
}

// Down lists the neighbours that have had no link since one failed, oldest first.
func (s *Set) Down(now packet.Time) []Down {
	return slices.DeleteFunc(slices.Clone(s.down), func(d Down) bool { return now-d.At > forgetDown })
}

// miss is for a link that is about to end by failure. A neighbour that has drained was meant to go.
func (s *Set) miss(now packet.Time, l *Link, why error) {
	linked := slices.ContainsFunc(s.links, func(other *Link) bool { return other != l && other.ID == l.ID })
	drained := slices.ContainsFunc(s.records.Records(wire.TopicLinks), func(r *wire.Record) bool { return r.Origin == l.ID && r.Links.Draining })
	if !linked && !drained {
		s.down = slices.Delete(s.down, 0, max(0, len(s.down)+1-maxlen.Neighbours))
		s.down = append(s.down, Down{l.ID, l.Name, l.Hop.Path.Remote, why, now})
	}
}

// welcome is for a link that has come up. A neighbour that has restarted has another id, and may have another address.
func (s *Set) welcome(l *Link) {
	s.down = slices.DeleteFunc(s.down, func(d Down) bool {
		return d.ID == l.ID || d.Addr == l.Hop.Path.Remote || d.Name == l.Name && l.Name != ""
	})
}
