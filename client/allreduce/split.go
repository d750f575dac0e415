package allreduce

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

// pollEvery is how often ranks that are still joining their subgroups check on each other.
const pollEvery = 200 * time.Millisecond

// Split divides the ranks into new groups, one for each colour, numbered in the order of their keys and
// then of their ranks in g. A rank with a negative colour is in none, and gets nil. All ranks of g call it,
// and start nothing else on g meanwhile.
//
// A new group has g's settings, switches and sockets, but needs no meeting point, and from then on is independent:
// it has its own order of operations, breaks by itself, and is closed by itself, before or after g.
// An error breaks g, and names ranks by their numbers there.
func (g *Group) Split(ctx context.Context, colour, key int) (*Group, error) {
	choices := make([]int64, 2*g.Size())
	choices[2*g.Rank()], choices[2*g.Rank()+1] = int64(colour), int64(key)
	if err := g.call(ctx, allReduce(g, OpSum, choices, choices).tagged(wire.TagSplit)); err != nil {
		return nil, err
	}
	d := divide(choices, g.Rank())
	if colour < 0 {
		if _, err := d.exchangeTickets(ctx, g, nil); err != nil {
			return nil, err
		}
		return nil, g.awaitAll(ctx, nil)
	}
	return g.joinPart(ctx, colour, d)
}

// A division is what the ranks' colours and keys come to for one of them.
type division struct {
	parts, part int // part counts the lower colours
	rank, size  int
}

// divide takes each rank's colour and key in turn.
func divide(choices []int64, self int) (d division) {
	var colours []int64
	for r := range len(choices) / 2 {
		colour, key := choices[2*r], choices[2*r+1]
		if colour >= 0 {
			colours = append(colours, colour)
		}
		if colour == choices[2*self] {
			d.size++
			if cmp.Or(cmp.Compare(key, choices[2*self+1]), cmp.Compare(r, self)) < 0 {
				d.rank++
			}
		}
	}
	slices.Sort(colours)
	colours = slices.Compact(colours)
	d.parts = len(colours)
	d.part, _ = slices.BinarySearch(colours, choices[2*self])
	return d
}

// exchangeTickets is the MeetFunc of all parts at once: each has a place, which only its rank 0 fills.
func (d division) exchangeTickets(ctx context.Context, g *Group, ticket []byte) ([]byte, error) {
	const place = 2 + MaxTicket
	all := make([]byte, max(d.parts, 1)*place)
	own := all[d.part*place:]
	binary.LittleEndian.PutUint16(own, uint16(len(ticket)))
	copy(own[2:], ticket)
	if err := Sum(ctx, g, all); err != nil {
		return nil, err
	}
	return own[2:][:binary.LittleEndian.Uint16(own)], nil
}

func (g *Group) joinPart(ctx context.Context, colour int, d division) (*Group, error) {
	s, plan := *g.process.settings, *g.process.meeting.plan
	g.process.loop.Do(func(packet.Time) {
		s.Timeout = g.inner.Timeout()
		if moved := g.process.node.KnownSwitches().Addresses(); len(moved) > 0 {
			plan.switches = moved
		}
	})
	s.Rank, s.WorldSize, s.Replacement = d.rank, d.size, false
	s.Job = printable.Text(fmt.Sprintf("%s/%d", s.Job, colour), wire.MaxJob)
	s.Logger = s.Logger.With("colour", colour)
	met, done := make(chan error, 1), make(chan struct{})
	plan.meet = func(_ context.Context, ticket []byte) ([]byte, error) {
		ticket, err := d.exchangeTickets(ctx, g, ticket)
		met <- err
		return ticket, err
	}
	joining, cancel := context.WithCancel(ctx)
	defer cancel()
	var part *Group
	var joinErr, err error
	go func() {
		defer close(done)
		joinErr = checkDescriptors()
		if joinErr == nil {
			part, joinErr = s.join(joining, &plan, g.process.lease)
		}
		if joinErr != nil {
			g.Abort(fmt.Errorf("in Split, colour %d: %w", colour, joinErr))
		}
	}()
	select {
	case err = <-met:
	case <-done:
	}
	if err == nil {
		err = g.awaitAll(ctx, done)
	}
	if err == nil {
		return part, nil
	}
	cancel()
	<-done
	if part != nil {
		_ = part.Close()
	}
	return nil, err
}

// awaitAll returns once done is closed, or nil, on every rank. Waiting in g, and not only in the new group,
// finds a rank that dies before it has joined within DeadAfter, where Join would wait for the Timeout.
func (g *Group) awaitAll(ctx context.Context, done <-chan struct{}) error {
	for {
		busy := []uint8{0}
		if done != nil {
			select {
			case <-done:
			case <-time.After(pollEvery):
				busy[0] = 1
			}
		}
		if err := Max(ctx, g, busy); err != nil || busy[0] == 0 {
			return err
		}
	}
}
