package relay

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/history"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/internal/proto/route"
	"github.com/braid-collectives/braid/wire"
)

// reception checks the packets of the handshake, and hands each request to the part that serves it.
type reception struct {
	self      *shard.Self
	gate      *join.Gate
	directory *join.Directory
	links     *link.Set
	members   *job.Members
	lobby     *history.Lobby
}

func newReception(self *shard.Self, gate *join.Gate, fabric *route.Fabric, links *link.Set, members *job.Members, lobby *history.Lobby) *reception {
	gate.Sources = self.Port.Sources()
	directory := join.NewDirectory(gate)
	directory.PerTenant = members.Limits().Jobs
	directory.Changed, directory.Elsewhere = fabric.PublishName, fabric.OwnerElsewhere
	return &reception{self, gate, directory, links, members, lobby}
}

func (s *reception) receive(now packet.Time, from packet.Path, kind wire.Kind, datagram []byte) {
	if !kind.Request() && s.links.Answered(now, wire.Answerer(from.Remote, datagram), datagram) {
		return
	}
	r, ok := s.gate.Admit(now, from, datagram)
	if !ok {
		return
	}
	if refusal := s.refusal(&r); refusal != nil {
		s.gate.Answer(r, refusal)
		return
	}
	switch m := r.Message.(type) {
	case *wire.Lookup:
		s.directory.Serve(now, r, m)
	case *wire.Wait:
		s.lobby.Heard(now, r.Tenant, r.Nonce, m)
	case *wire.Attach:
		if m.Attempt > 0 {
			s.lobby.Joined(r.Tenant, m.Job, r.Nonce)
		}
		s.gate.Answer(r, s.members.Attach(now, r, m))
	case *wire.Peer:
		s.gate.Answer(r, s.links.Accept(now, r, m))
	case *wire.Survey:
		s.gate.Answer(r, s.survey(m))
	default:
		s.self.Drops[packet.Unknown]++
	}
}

// refusal returns why a request that has passed the gate is not served, if it is not.
func (s *reception) refusal(r *join.Request) *wire.Refusal {
	switch r.Message.(type) {
	case *wire.Lookup, *wire.Attach, *wire.Wait:
	case *wire.Peer:
		if r.Tenant != "" {
			return &wire.Refusal{Reason: "that is a tenant's key, and switches must share the one of --key-file"}
		}
	default:
		if r.Tenant != "" {
			return &wire.Refusal{Reason: "that is a tenant's key, and this takes the one of --key-file"}
		}
		return nil
	}
	return r.Unlike("the switch", s.self.Encrypt)
}

// survey answers with a page of the links, and after them the nodes.
func (s *reception) survey(m *wire.Survey) wire.Message {
	links := slices.SortedFunc(slices.Values(s.links.All()), func(a, b *link.Link) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), a.Hop.Path.Remote.Compare(b.Hop.Path.Remote))
	})
	answer := &wire.Surveyed{Switch: s.self.ID, Name: s.self.Name, First: m.First, Total: uint16(len(links) + len(s.members.Nodes()))}
	for i := int(m.First); i < int(answer.Total) && len(answer.Contacts) < maxlen.PageContacts; i++ {
		if i < len(links) {
			answer.Contacts = append(answer.Contacts, wire.Contact{Name: links[i].Name, Switch: &wire.Neighbour{ID: links[i].ID, Addr: links[i].Hop.Path.Remote}})
		} else {
			answer.Contacts = append(answer.Contacts, wire.Contact{Name: s.members.Nodes()[i-len(links)]})
		}
	}
	return answer
}
