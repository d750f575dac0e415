package allreduce

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

// ticketEvery is how often a replacement asks whether the job has a new ticket.
const ticketEvery = 250 * time.Millisecond

// Ticket returns what a replacement needs to find a group that met by ticket: see [MeetFunc]. It is the same on all
// ranks, and good for as long as rank 0 is the same process, so publish it again after Shrink and Grow.
func (g *Group) Ticket() (ticket []byte, err error) {
	p := g.process
	if p.meeting.plan.meet == nil {
		return nil, errors.New("allreduce: this group did not meet by ticket: its replacements find it by its name")
	}
	p.loop.Do(func(packet.Time) {
		if g.replaced {
			err = ErrClosed
			return
		}
		table, _ := p.node.Agent().Result()
		ticket = writeTicket(p.key, &table.Cards[0])
	})
	return ticket, err
}

// followTickets keeps a replacement that meets by ticket applying to whoever is rank 0, until stop is called.
func (p *process) followTickets(ctx context.Context, meet MeetFunc) (stop func()) {
	if meet == nil || !p.Replacement {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		complaint := ""
		for sleep(ctx, ticketEvery) {
			err := p.renewTicket(ctx, meet)
			if err != nil && ctx.Err() == nil && err.Error() != complaint {
				complaint = err.Error()
				p.Logger.Warn("joining: keeping the ticket that it has", "why", err)
			}
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

func (p *process) renewTicket(ctx context.Context, meet MeetFunc) error {
	text, err := meet(ctx, nil)
	if err != nil {
		return err
	}
	t, err := parseTicket(p.key, text)
	if err != nil {
		return err
	}
	return p.useTicket(t)
}
