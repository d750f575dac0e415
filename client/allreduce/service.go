package allreduce

import "github.com/braid-collectives/braid/internal/proto/packet"

// Service is how the operator's policy treats a job.
type Service struct {
	Level  int    // from 0 to 15
	DSCP   int    // that its data is marked with; without a policy, that of Config.TrafficClass
	Reason string // why it has that level
}

// Service returns what this rank's switch has last said. It may change while the job runs.
func (g *Group) Service() (s Service) {
	g.process.loop.Do(func(packet.Time) {
		given := g.process.node.KnownSwitches().Service()
		s = Service{int(given.Level), int(given.DSCP), given.Reason}
		if !given.Governed {
			s.DSCP = g.process.TrafficClass >> 2
		}
	})
	return s
}
