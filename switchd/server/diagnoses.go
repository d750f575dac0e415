package server

import (
	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay"
)

// Diagnoses returns how each job in the fabric stands. The verdicts are the job's own, and the same at every
// switch. The matrix has the hops of this switch and its ranks, and of the switches that report through it.
func (s *Server) Diagnoses() []faulttol.Diagnosis {
	all := []faulttol.Diagnosis{}
	s.datapath.shards[0].do(func(now packet.Time, m *relay.Switch) {
		v := m.View()
		for _, j := range v.Jobs.Sorted() {
			all = append(all, v.Reporter.Diagnosis(now, j))
		}
	})
	return all
}
