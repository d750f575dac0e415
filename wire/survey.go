package wire

import (
	"net/netip"

	"github.com/braid-collectives/braid/internal/proto/maxlen"
)

// Survey asks a switch for some of its contacts.
type Survey struct{ First uint16 }

func (*Survey) kind() Kind      { return kindSurvey }
func (s *Survey) code(c *coder) { number(c, &s.First) }

// Surveyed answers a Survey.
type Surveyed struct {
	Switch       Nonce
	Name         string
	First, Total uint16
	Contacts     []Contact
}

// Contact is a switch that another has a link to, or a node whose ranks have attached to it.
type Contact struct {
	Name   string
	Switch *Neighbour // nil for a node
}

// Neighbour says who is at the other end of a link.
type Neighbour struct {
	ID   Nonce
	Addr netip.AddrPort
}

func (*Surveyed) kind() Kind { return kindSurveyed }

func (s *Surveyed) code(c *coder) {
	number(c, &s.Switch)
	c.text(&s.Name, MaxName)
	number(c, &s.First)
	number(c, &s.Total)
	page(c, &s.Contacts, maxlen.PageContacts, func(contact *Contact, c *coder) {
		c.text(&contact.Name, MaxName)
		optional(c, &contact.Switch, func(n *Neighbour, c *coder) { number(c, &n.ID); c.address(&n.Addr) })
	})
}
