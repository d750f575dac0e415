package join

import (
	"fmt"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// overlap is how long two processes with one rank must both have been alive. It is longer than a packet
// lingers, so that a process that was restarted is not taken for its own twin.
const overlap = 300 * time.Millisecond

// An applicant is a process that keeps asking to join.
type applicant struct {
	Request
	card         wire.Card
	first, heard packet.Time
}

func (a *applicant) alive(now packet.Time) bool { return a != nil && now-a.heard < lease }

// A roll collects the members of a job's first epoch, at its owner.
type roll struct {
	self   *wire.Card
	seats  []*applicant // by rank; the owner's own is nil
	rivals map[wire.Rank]*applicant
	filled int

	missing   []wire.Rank
	countedAt packet.Time
}

func newRoll(self *wire.Card, size int) *roll {
	return &roll{self: self, seats: make([]*applicant, size), rivals: map[wire.Rank]*applicant{}, filled: 1}
}

// enter records a Join. It returns the reason, if the job cannot start.
func (r *roll) enter(now packet.Time, req Request, j *wire.Join) (refusal string) {
	if j.Size != len(r.seats) {
		return fmt.Sprintf("world sizes differ: rank %d (%s) has %d, and rank 0 (%s) has %d",
			j.Rank, j.Card.Name, j.Size, r.self.Name, len(r.seats))
	}
	if j.Rank == 0 {
		return twins(0, r.self, &j.Card)
	}
	seat, rival := r.seats[j.Rank], r.rivals[j.Rank]
	newcomer := &applicant{req, j.Card, now, now}
	switch {
	case seat == nil:
		r.filled++
		r.seats[j.Rank], r.missing = newcomer, nil
	case seat.Nonce == req.Nonce:
		seat.Request, seat.heard = req, now
	case rival == nil || rival.Nonce != req.Nonce && !rival.alive(now):
		r.rivals[j.Rank] = newcomer
	case rival.Nonce == req.Nonce:
		rival.Request, rival.heard = req, now
	}
	return r.settle(now, j.Rank)
}

// settle decides between two processes that want one rank: either one has died, or the job is wrongly launched.
func (r *roll) settle(now packet.Time, rank wire.Rank) (refusal string) {
	seat, rival := r.seats[rank], r.rivals[rank]
	switch {
	case rival == nil:
	case min(seat.heard, rival.heard) > rival.first+overlap:
		return twins(rank, &seat.card, &rival.card)
	case !rival.alive(now):
		delete(r.rivals, rank)
	case !seat.alive(now):
		r.seats[rank] = rival
		delete(r.rivals, rank)
	}
	return ""
}

func twins(rank wire.Rank, a, b *wire.Card) string {
	return fmt.Sprintf("two processes have rank %d, on %s and on %s: give each process its own rank, and each job its own name in BRAID_JOB",
		rank, a.Name, b.Name)
}

// absent lists the ranks that have never asked or, if all have, those that have stopped asking.
func (r *roll) absent(now packet.Time) []wire.Rank {
	if r.missing != nil && now-r.countedAt < askEvery/2 {
		return r.missing
	}
	r.missing, r.countedAt = nil, now
	for rank, seat := range r.seats {
		if rank > 0 && (seat == nil || r.filled == len(r.seats) && !seat.alive(now)) {
			r.missing = append(r.missing, wire.Rank(rank))
		}
	}
	return r.missing
}

// cards returns the members once there is one living process for each rank.
func (r *roll) cards(now packet.Time) []wire.Card {
	if r.filled < len(r.seats) || len(r.rivals) > 0 || len(r.absent(now)) > 0 {
		return nil
	}
	cards := []wire.Card{*r.self}
	for _, seat := range r.seats[1:] {
		cards = append(cards, seat.card)
	}
	return cards
}

// tell sends m to every process that has asked.
func (r *roll) tell(gate *Gate, m wire.Message) {
	for rank, seat := range r.seats {
		for _, a := range []*applicant{seat, r.rivals[wire.Rank(rank)]} {
			if a != nil {
				gate.Answer(a.Request, m)
			}
		}
	}
}
