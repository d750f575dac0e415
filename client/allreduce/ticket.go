package allreduce

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

// A MeetFunc carries a ticket, which says where rank 0 is, to the other ranks by some means that the program
// already has: a key-value store, MPI_Bcast, a channel. JoinWith calls it once. On rank 0 it is given the
// ticket to publish, and what it returns is not used; on the others it is given nil, and returns that ticket.
//
// A ticket has at most [MaxTicket] bytes and is good for one job. It admits only those who have the job's key,
// which with no KeyFile means this user's processes, and with Insecure anyone.
// A group that met this way has no name to be found under, so it cannot take in replacements.
type MeetFunc func(ctx context.Context, ticket []byte) ([]byte, error)

// MaxTicket is the most bytes in a ticket.
const MaxTicket = 1024

// passTicket does this process's part in a meeting by ticket, if that is how it meets.
func (p *process) passTicket(ctx context.Context, meet MeetFunc) error {
	if meet == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	owner, err := p.exchangeTicket(ctx, meet)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && p.Rank != 0:
		late := &TimeoutError{Ranks: []int{0}, detail: fmt.Sprintf("gave up joining job %q: no ticket from rank 0", p.Job)}
		return fmt.Errorf("%w: %w", late, err)
	case err != nil:
		return fmt.Errorf("allreduce: cannot join job %q: %w", p.Job, err)
	case owner != nil:
		p.loop.Do(func(packet.Time) { p.node.Agent().Found(owner) })
	}
	return nil
}

// exchangeTicket returns rank 0's card, except on rank 0.
func (p *process) exchangeTicket(ctx context.Context, meet MeetFunc) (*wire.Card, error) {
	self := &p.node.Card
	if p.Replacement {
		return nil, errors.New("a replacement finds its job by name, and cannot use a ticket")
	}
	if p.Rank == 0 {
		_, err := meet(ctx, p.key.AppendHandshake(nil, wire.Handshake{Message: &wire.Found{Owner: self}}))
		return nil, err
	}
	ticket, err := meet(ctx, nil)
	if err != nil {
		return nil, err
	}
	h, err := wire.ParseHandshake(ticket)
	found, ok := h.Message.(*wire.Found)
	switch {
	case err != nil || !ok || found.Owner == nil:
		return nil, errors.New("the ticket is damaged, or from another release of Braid")
	case !join.Reachable(self, found.Owner):
		return nil, errors.New(join.NoRail(self, found.Owner, 0))
	case !p.key.Signed(ticket):
		return nil, errors.New("the ticket was made with the " + join.WrongKey)
	}
	return found.Owner, nil
}
