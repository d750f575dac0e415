package report

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/proto/diagnosis"
	"github.com/braid-collectives/braid/internal/proto/hop"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/proto/relay/budget"
	"github.com/braid-collectives/braid/internal/proto/relay/job"
	"github.com/braid-collectives/braid/internal/proto/relay/link"
	"github.com/braid-collectives/braid/internal/proto/relay/shard"
	"github.com/braid-collectives/braid/wire"
)

func TestReportsArePassedOnAndKeptForAWhile(t *testing.T) {
	self, memory := shard.New(1, packet.NewOutbox(), 1<<20), budget.NewAllowances(new(budget.Budget), 0)
	neighbour := &link.Link{ID: 2, Hop: self.Port.Open(hop.Config{Path: packet.Path{Remote: netip.MustParseAddrPort("192.0.2.2:7400")}})}
	s := New(self, func() []*link.Link { return []*link.Link{neighbour} }, &memory.Caches, 1<<20)
	jobs := job.NewTable(memory, new(job.Policy), false)
	j := jobs.Open(7, 2, 1472)

	s.Reported(0, j, wire.Sender{Rank: 1}, &wire.Report{From: wire.Party{Switch: 3}, HopLimit: 1})
	s.Reported(0, j, wire.Sender{Switch: true}, &wire.Report{From: wire.Party{Switch: 4}})
	require.Empty(t, s.Latest(), "a rank speaks only for itself, and a report goes only so far")
	s.Reported(0, j, wire.Sender{Switch: true}, &wire.Report{From: wire.Party{Switch: 2}, HopLimit: 1})
	require.Contains(t, s.Latest(), wire.Nonce(2))

	round := diagnosis.Round(j.Size)
	s.EndRound(3*round, jobs, 10, 1)
	j.Carried = true
	s.EndRound(4*round, jobs, 25, 3)
	require.Len(t, s.Latest(), 1)
	own := s.Latest()[self.ID]
	require.Equal(t, []any{uint32(15), uint32(2), round}, []any{own.Partials, own.Declined, own.Span})

	findings := &wire.Findings{Job: j.Token, Verdicts: []wire.Finding{{Kind: "late", Ranks: []wire.Rank{1}}}}
	s.Found(4*round, j, findings)
	s.Found(4*round, j, findings)
	sent := 0
	self.Out.Drain(func(packet.Path, []byte) { sent++ })
	require.Equal(t, 1, sent, "findings are passed on once")
	require.Len(t, s.Diagnosis(4*round, j).Verdicts, 1)

	s.Forget(j)
	require.Zero(t, memory.Caches.Claimed())
}
