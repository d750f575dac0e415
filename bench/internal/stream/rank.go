package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/braid-collectives/braid/bench/internal/pattern"
	"github.com/braid-collectives/braid/bench/internal/workload"
	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/wire"
)

// RankCommand is the command of this program that must run a Rank.
const RankCommand = "stream-rank"

// What a rank does on each signal.
const (
	finishSignal = syscall.SIGUSR1 // it ends its job cleanly
	LateSignal   = syscall.SIGUSR2 // it comes late to each further sum, by lateBy
	HangSignal   = syscall.SIGALRM // it makes no further call
)

const lateBy = 300 * time.Millisecond

// Rank runs checked float32 sums back to back, and reports each as an event, until it gets finishSignal.
type Rank struct {
	Count      int           `required:""`
	Operations int           // if positive, stay joined but idle after this many
	Shrink     bool          // survive the loss of other ranks
	Verdicts   bool          // print the library's log among the events
	DeadAfter  time.Duration // zero leaves it to the environment
}

// Run joins the job that the environment describes.
func (r Rank) Run(ctx context.Context, out io.Writer) (err error) {
	s := &summer{
		Rank: r, events: json.NewEncoder(out), buf: workload.Allocate(4 * (r.Count + 1)),
		finish: notify(finishSignal), late: notify(LateSignal), hang: notify(HangSignal),
	}
	cfg := allreduce.Config{DeadAfter: r.DeadAfter}
	if r.Verdicts {
		cfg.Logger = slog.New(slog.NewJSONHandler(out, nil)).WithGroup("log") // whose names then clash with none of an Event's
	}
	if s.group, err = allreduce.Join(ctx, cfg); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.group.Close()) }()
	for {
		err := s.sumUntilFinished(ctx)
		loss, isLoss := errors.AsType[*allreduce.RankLostError](err)
		if !isLoss || !r.Shrink {
			return err
		}
		if err := s.shrink(ctx, loss); err != nil {
			return err
		}
	}
}

func notify(s os.Signal) chan os.Signal {
	c := make(chan os.Signal, 1)
	signal.Notify(c, s)
	return c
}

type summer struct {
	Rank
	group              *allreduce.Group
	events             *json.Encoder
	finish, late, hang chan os.Signal
	// The tensor, and one more element that counts the ranks which want to finish. That way all stop
	// after the same sum, with no other operation between sums in which a stall could go unmeasured.
	buf []byte
}

func (s *summer) sumUntilFinished(ctx context.Context) error {
	c := pattern.Reduce(wire.Float32, wire.Sum, s.group.Rank(), s.group.Size())
	tensor, values := s.buf[:4*s.Count], workload.View[float32](s.buf)
	for i := 0; len(s.hang) == 0 && (s.Operations == 0 || i < s.Operations); i++ {
		if len(s.late) > 0 {
			time.Sleep(lateBy)
		}
		c.Input.Fill(tensor, i)
		values[s.Count] = float32(len(s.finish))
		start := Now()
		if err := allreduce.Sum(ctx, s.group, values); err != nil {
			return err
		}
		end := Now()
		if wrong := c.Want.Wrong(tensor, i); wrong > 0 {
			return fmt.Errorf("%d elements of sum %d are wrong", wrong, i)
		}
		if err := s.report(Event{Kind: Summed, Start: start, End: end, Operation: i}); err != nil || values[s.Count] != 0 {
			return err
		}
	}
	select {
	case <-s.finish:
		return s.group.Barrier(ctx) // which shows that idling broke nothing
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *summer) shrink(ctx context.Context, loss *allreduce.RankLostError) error {
	start := Now()
	if err := s.report(Event{Kind: Lost, End: start, Lost: loss.Ranks}); err != nil {
		return err
	}
	next, err := s.group.Shrink(ctx)
	if err != nil {
		return fmt.Errorf("shrinking: %w", err)
	}
	old, end := s.group, Now()
	s.group = next
	return errors.Join(old.Close(), s.report(Event{Kind: Shrunk, Start: start, End: end}))
}

func (s *summer) report(e Event) error {
	e.Ranks, e.Switches = s.group.Size(), s.group.Stats().Switches
	return s.events.Encode(e)
}
