package wire

import "github.com/braid-collectives/braid/internal/proto/maxlen"

// Levels is how many service levels there are.
const Levels = 16

// Service is how a switch treats a job's traffic.
type Service struct {
	Governed bool // a policy decided it; if not, the rest is zero
	Level    uint8
	DSCP     uint8
	Reason   string
}

func (s *Service) code(c *coder) {
	c.flags(&s.Governed)
	number(c, &s.Level)
	number(c, &s.DSCP)
	c.text(&s.Reason, maxlen.ServiceReason)
	c.require(s.Level < Levels && s.DSCP < 64)
}
