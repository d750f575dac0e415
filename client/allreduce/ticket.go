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
//
// A replacement (see Config.Replacement) is given nil too, and returns the latest [Group.Ticket]. Since rank 0 may be
// lost while it waits, it is asked again four times a second until it is admitted; errors are then only logged.
type MeetFunc func(ctx context.Context, ticket []byte) ([]byte, error)

// MaxTicket is the most bytes in a ticket.
const MaxTicket = 1024

// A ticket is one that has come from rank 0, or zero.
type ticket struct {
	owner  *wire.Card
	signed bool
}

func (t ticket) ownerOr(self wire.Nonce) wire.Nonce {
	if t.owner == nil {
		return self
	}
	return t.owner.Nonce
}

// awaitTicket returns rank 0's, on the other ranks of a job that meets that way. It comes before they have an endpoint,
// since only the ticket says which job they are in.
func (s *settings) awaitTicket(ctx context.Context, meet MeetFunc) (ticket, error) {
	if meet == nil || s.issuesTicket() {
		return ticket{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	text, err := meet(ctx, nil)
	if errors.Is(err, context.DeadlineExceeded) {
		late := &TimeoutError{Ranks: []int{0}, detail: fmt.Sprintf("gave up joining job %q: no ticket from rank 0", s.Job)}
		return ticket{}, fmt.Errorf("%w: %w", late, err)
	} else if err != nil {
		return ticket{}, s.cannotJoin(err)
	}
	t, err := parseTicket(s.key, text)
	return t, s.cannotJoin(err)
}

func (s *settings) issuesTicket() bool { return s.Rank == 0 && !s.Replacement }

func writeTicket(key wire.Key, owner *wire.Card) []byte {
	return key.AppendHandshake(nil, wire.Handshake{Message: &wire.Found{Owner: owner}})
}

func parseTicket(key wire.Key, text []byte) (ticket, error) {
	h, err := wire.ParseHandshake(text)
	found, ok := h.Message.(*wire.Found)
	if err != nil || !ok || found.Owner == nil {
		return ticket{}, errors.New("the ticket is damaged, or from another release of Braid")
	}
	return ticket{found.Owner, key.Signed(text)}, nil
}

// passTicket publishes rank 0's ticket, or uses it on another rank, if that is how the job meets.
func (p *process) passTicket(ctx context.Context, meet MeetFunc, t ticket) error {
	switch {
	case meet == nil:
		return nil
	case p.issuesTicket():
		ctx, cancel := context.WithTimeout(ctx, p.Timeout)
		defer cancel()
		_, err := meet(ctx, writeTicket(p.key, &p.node.Card))
		return p.cannotJoin(err)
	}
	return p.cannotJoin(p.useTicket(t))
}

func (p *process) useTicket(t ticket) error {
	self := &p.node.Card
	switch {
	case !join.Reachable(self, t.owner):
		return errors.New(join.NoRail(self, t.owner, 0))
	case !t.signed:
		return errors.New("the ticket was made with the " + join.WrongKey)
	}
	p.loop.Do(func(packet.Time) { p.node.Agent().Found(t.owner) })
	return nil
}

func (s *settings) cannotJoin(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("allreduce: cannot join job %q: %w", s.Job, err)
}
