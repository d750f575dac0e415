package rank

import (
	"cmp"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// Service returns the latest word of a switch. It holds on the direct path too, and after that switch has gone.
func (n *Node) Service() wire.Service {
	s := n.service
	s.Reason = cmp.Or(s.Reason, "no switch with a policy has served it")
	return s
}

// adoptService takes in a switch's word. Of several switches the one that has a policy counts.
func (u *uplink) adoptService(s wire.Service) {
	n := u.g.node
	if s == u.service || !s.Governed && n.service.Governed && !u.service.Governed {
		return
	}
	u.service, n.service, n.port.Marks[0] = s, s, 0
	if s.Governed {
		n.port.Marks[0] = packet.MarkOf(s.DSCP)
		n.Log.Info("service level", "level", s.Level, "dscp", s.DSCP, "why", s.Reason, "switch", u.Addr)
	}
}
