package join

import (
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// overlap is how long two processes with one rank must both have been alive. It is longer than a packet
// lingers, so that a process that was restarted is not taken for a second one.
const overlap = 300 * time.Millisecond

// An applicant is a process that keeps asking to join.
type applicant struct {
	request      Request // the latest
	card         wire.Card
	replacement  bool
	first, heard packet.Time
}

func newApplicant(now packet.Time, r Request, j *wire.Join) *applicant {
	return &applicant{r, j.Card, j.Replacement, now, now}
}

func (a *applicant) alive(now packet.Time) bool { return a != nil && now-a.heard < lease }

// A gathering collects the members of a job's first epoch, at its owner.
type gathering struct {
	self   *wire.Card
	byRank []*applicant             // by rank; the owner's own is nil
	rivals map[wire.Rank]*applicant // second processes that want a rank
	filled int                      // of byRank, the owner included

	missing   []wire.Rank // the latest answer of absent
	countedAt packet.Time
}

func newGathering(self *wire.Card, size int) *gathering {
	return &gathering{self: self, byRank: make([]*applicant, size), rivals: map[wire.Rank]*applicant{}, filled: 1}
}

// enter records a Join. It returns the reason, if the job cannot start.
func (g *gathering) enter(now packet.Time, req Request, j *wire.Join) (refusal string) {
	if j.Size != len(g.byRank) {
		return fmt.Sprintf("world sizes differ: rank %d (%s) has %d, and rank 0 (%s) has %d",
			j.Rank, j.Card.Name, j.Size, g.self.Name, len(g.byRank))
	}
	if j.Rank == 0 {
		return duplicateRank(0, g.self, &j.Card)
	}
	holder, rival := g.byRank[j.Rank], g.rivals[j.Rank]
	newcomer := newApplicant(now, req, j)
	switch {
	case holder == nil:
		g.filled++
		g.byRank[j.Rank] = newcomer
		g.missing = nil
	case holder.request.Nonce == req.Nonce:
		holder.request, holder.heard = req, now
	case rival == nil || rival.request.Nonce != req.Nonce && !rival.alive(now):
		g.rivals[j.Rank] = newcomer
	case rival.request.Nonce == req.Nonce:
		rival.request, rival.heard = req, now
	}
	return g.settle(now, j.Rank)
}

// settle decides between two processes that want one rank: either one has died, or the job is wrongly launched.
func (g *gathering) settle(now packet.Time, rank wire.Rank) (refusal string) {
	holder, rival := g.byRank[rank], g.rivals[rank]
	switch {
	case rival == nil:
	case min(holder.heard, rival.heard) > rival.first+overlap:
		return duplicateRank(rank, &holder.card, &rival.card)
	case !rival.alive(now):
		delete(g.rivals, rank)
	case !holder.alive(now):
		g.byRank[rank] = rival
		delete(g.rivals, rank)
	}
	return ""
}

func duplicateRank(rank wire.Rank, a, b *wire.Card) string {
	return fmt.Sprintf("two processes have rank %d, on %s and on %s: give each process its own rank, and each job its own name in BRAID_JOB",
		rank, a.Name, b.Name)
}

// absent lists the ranks that have never asked or, if all have, those that have stopped asking.
func (g *gathering) absent(now packet.Time) []wire.Rank {
	if g.missing != nil && now-g.countedAt < askEvery/2 {
		return g.missing
	}
	g.missing, g.countedAt = nil, now
	for rank, holder := range g.byRank {
		if rank > 0 && (holder == nil || g.filled == len(g.byRank) && !holder.alive(now)) {
			g.missing = append(g.missing, wire.Rank(rank))
		}
	}
	return g.missing
}

// cards returns the members once there is one living process for each rank.
func (g *gathering) cards(now packet.Time) []wire.Card {
	if g.filled < len(g.byRank) || len(g.rivals) > 0 || len(g.absent(now)) > 0 {
		return nil
	}
	cards := []wire.Card{*g.self}
	for _, holder := range g.byRank[1:] {
		cards = append(cards, holder.card)
	}
	return cards
}

// tell sends m to every process that has asked.
func (g *gathering) tell(gate *Gate, m wire.Message) {
	for rank, holder := range g.byRank {
		for _, a := range []*applicant{holder, g.rivals[wire.Rank(rank)]} {
			if a != nil {
				gate.Answer(a.request, m)
			}
		}
	}
}
