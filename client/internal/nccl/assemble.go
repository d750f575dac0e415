package nccl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/text/printable"
	"github.com/braid-collectives/braid/wire"
)

// An invitation is what rank 0 tells the others.
type invitation struct {
	Root   int // rank 0's place among the handles
	Job    string
	Ticket []byte
}

const maxInvitation = 8 << 10

// An assembly passes an invitation down a binary tree of listeners. When they were opened nobody knew which would be rank
// 0's, and NCCL need not list their handles in the order of the ranks.
type assembly struct {
	listener *Listener
	handles  []handle
	place    int // of the listener's own
}

// Assemble waits until all ranks of a collective communicator have called it, for at most BRAID_TIMEOUT: NCCL cannot
// interrupt it.
func (l *Listener) Assemble(handles []Handle, rank int) (*Collective, error) {
	a, err := newAssembly(l, handles, rank)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), duration("BRAID_TIMEOUT", setting.DefaultTimeout))
	defer cancel()
	joined, err := a.join(ctx, rank)
	if err != nil {
		return nil, err
	}
	g, err := introduce(ctx, joined)
	if err != nil {
		return nil, err
	}
	if err := agreeOnSwitch(ctx, g); err != nil {
		_ = g.Close()
		return nil, err
	}
	return &Collective{Requests{group: g}, enabled("BRAID_REPRODUCIBLE")}, nil
}

func newAssembly(l *Listener, handles []Handle, rank int) (*assembly, error) {
	a := &assembly{listener: l}
	for i := range handles {
		h, err := handles[i].parse()
		if err != nil {
			return nil, err
		}
		a.handles = append(a.handles, h)
	}
	a.place = slices.IndexFunc(a.handles, func(h handle) bool { return h.listener == l.id() })
	switch {
	case rank < 0 || rank >= len(handles):
		return nil, Refuse("%d is not a rank of a communicator of %d", rank, len(handles))
	case a.place < 0:
		return nil, Refuse("none of the handles is this listener's")
	}
	return a, nil
}

func (a *assembly) join(ctx context.Context, rank int) (*allreduce.Group, error) {
	log := a.listener.inbox.network.sink.logger()
	if rank == 0 {
		job := jobName(a.listener.id())
		return allreduce.JoinWith(ctx, collectiveConfig(rank, len(a.handles), job, log), func(_ context.Context, ticket []byte) ([]byte, error) {
			return nil, a.passOn(ctx, invitation{a.place, job, ticket})
		})
	}
	invited, err := a.await(ctx)
	if err == nil {
		err = a.passOn(ctx, invited)
	}
	if err != nil {
		return nil, err
	}
	return allreduce.JoinWith(ctx, collectiveConfig(rank, len(a.handles), invited.Job, log), given(invited.Ticket))
}

// jobName tells a run's communicators apart at a switch.
func jobName(root listenerID) string {
	own := fmt.Sprintf("/nccl-%08x", uint32(root.inbox)+root.tag)
	return strings.TrimPrefix(printable.Text(runName(), wire.MaxJob-len(own))+own, "/")
}

func (a *assembly) await(ctx context.Context) (invited invitation, err error) {
	select {
	case <-a.listener.settled:
	case <-ctx.Done():
		return invited, fmt.Errorf("no invitation within BRAID_TIMEOUT: %w", &allreduce.TimeoutError{Ranks: []int{0}})
	}
	conn, err := a.listener.Accept()
	if err != nil {
		return invited, err
	}
	defer conn.Close()
	text := make([]byte, maxInvitation)
	envelope, err := allreduce.RecvUpTo(ctx, conn.group.Group, text, sender, conn.tag)
	if err != nil {
		return invited, conn.group.explain(err)
	}
	if json.Unmarshal(text[:envelope.Bytes], &invited) != nil || invited.Root < 0 || invited.Root >= len(a.handles) {
		return invited, errors.New("the invitation to a collective communicator is damaged")
	}
	return invited, nil
}

func (a *assembly) passOn(ctx context.Context, invited invitation) error {
	text, err := json.Marshal(invited)
	size := len(a.handles)
	self := (a.place - invited.Root + size) % size
	for child := 2*self + 1; err == nil && child <= 2*self+2 && child < size; child++ {
		err = a.tell(ctx, a.handles[(child+invited.Root)%size], text)
	}
	return err
}

func (a *assembly) tell(ctx context.Context, h handle, text []byte) error {
	in := a.listener.inbox
	conn, err := in.network.dial(ctx, in.owner, h)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := allreduce.SendTagged(ctx, conn.group.Group, text, receiver, conn.tag); err != nil {
		return fmt.Errorf("inviting %v: %w", h.process, err)
	}
	return nil
}

// agreeOnSwitch fails on all ranks if their tuners would choose unlike algorithms, which would hang NCCL.
func agreeOnSwitch(ctx context.Context, g *group) error {
	has := make([]uint8, g.Size())
	if HasSwitch() {
		has[g.Rank()] = 1
	}
	if err := allreduce.Max(ctx, g.Group, has); err != nil {
		return g.explain(err)
	}
	with, without := slices.Index(has, 1), slices.Index(has, 0)
	if with >= 0 && without >= 0 {
		return fmt.Errorf("%v has a switch and %v has none: give BRAID_SWITCH or BRAID_SWITCH_MAP to all ranks", g.processes[with], g.processes[without])
	}
	return nil
}
