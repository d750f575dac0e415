package relay

import (
	"cmp"
	"slices"

	"github.com/braid-collectives/braid/wire"
)

// maxVisitors bounds the names of nodes that a switch remembers. Beyond it the oldest is forgotten.
const maxVisitors = 4096

// visitors are the nodes whose ranks have attached to this switch, oldest first. They outlast their jobs, so
// that a survey of an idle fabric still shows which node is where.
type visitors struct {
	names []string
	known map[string]bool
}

func (v *visitors) add(node string) {
	if node == "" || v.known[node] {
		return
	}
	if v.known == nil {
		v.known = map[string]bool{}
	}
	if len(v.names) == maxVisitors {
		delete(v.known, v.names[0])
		v.names = v.names[1:]
	}
	v.names, v.known[node] = append(v.names, node), true
}

// survey answers with a page of the links, and after them the nodes.
func (s *Switch) survey(m *wire.Survey) wire.Message {
	links := slices.SortedFunc(slices.Values(s.links), func(a, b *link) int {
		return cmp.Or(cmp.Compare(a.id, b.id), a.hop.Path.Remote.Compare(b.hop.Path.Remote))
	})
	answer := &wire.Surveyed{Switch: s.id, Name: s.Name, First: m.First, Total: uint16(len(links) + len(s.visitors.names))}
	for i := int(m.First); i < int(answer.Total) && len(answer.Contacts) < wire.PageContacts; i++ {
		if i < len(links) {
			answer.Contacts = append(answer.Contacts, wire.Contact{Name: links[i].name, Switch: &wire.Neighbour{ID: links[i].id, Addr: links[i].hop.Path.Remote}})
		} else {
			answer.Contacts = append(answer.Contacts, wire.Contact{Name: s.visitors.names[i-len(links)]})
		}
	}
	return answer
}
