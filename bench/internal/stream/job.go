// Package stream runs a job of checked sums back to back, and follows it while things happen to it.
package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/braid-collectives/braid/bench/internal/child"
	"github.com/braid-collectives/braid/bench/internal/cluster"
)

// A Job is a set of running Ranks, and what they have reported. It is for one goroutine.
type Job struct {
	Ranks    []*child.Process
	patience time.Duration
	messages chan message  // each rank's events in order, then its exit
	closed   chan struct{} // frees the senders of messages that nobody will read
	killed   map[int]bool
	exited   int

	pending   map[int]*Sum
	Completed []Sum     // by all ranks that were started, in order
	Faults    []Event   // every event other than a sum of the whole job
	Verdicts  []Verdict // the first of each kind and culprit, if the Rank prints them
}

type message struct {
	Event
	Msg  string // of a line of the log, which is no Event
	Log  Verdict
	exit bool
	err  error
}

// Run runs a job for as long as watch does, and then ends it cleanly. No wait may outlast patience.
func Run(ctx context.Context, c *cluster.Cluster, access cluster.Access, patience time.Duration, r Rank, watch func(*Job) error) error {
	j, err := startJob(c, access, patience, r)
	defer j.close()
	if err != nil {
		return err
	}
	if err := watch(j); err != nil {
		// This may be only a symptom, with the exit of the rank that knows the cause still on its way.
		return errors.Join(err, j.Follow(ctx, 500*time.Millisecond))
	}
	return j.finish(ctx)
}

func startJob(c *cluster.Cluster, access cluster.Access, patience time.Duration, r Rank) (*Job, error) {
	j := &Job{
		patience: patience, messages: make(chan message, 1024), closed: make(chan struct{}),
		killed: map[int]bool{}, pending: map[int]*Sum{},
	}
	args := []string{
		RankCommand, fmt.Sprint("--count=", r.Count), fmt.Sprint("--operations=", r.Operations),
		fmt.Sprint("--shrink=", r.Shrink), fmt.Sprint("--dead-after=", r.DeadAfter), fmt.Sprint("--verdicts=", r.Verdicts),
	}
	var err error
	j.Ranks, err = c.StartJob(access, args, func(rank int, cmd *exec.Cmd) {
		cmd.Stdout = child.Lines(func(line string) {
			m := message{Event: Event{Rank: rank}, Log: Verdict{At: time.Now()}}
			if err := json.Unmarshal([]byte(line), &m); err != nil {
				m.err = fmt.Errorf("rank %d printed %q: %w", rank, line, err)
			}
			j.send(m)
		})
	})
	for rank, p := range j.Ranks {
		go func() { j.send(message{Event: Event{Rank: rank}, exit: true, err: p.Wait()}) }()
	}
	return j, err
}

func (j *Job) send(m message) {
	select {
	case j.messages <- m:
	case <-j.closed:
	}
}

func (j *Job) close() {
	close(j.closed)
	cluster.KillAll(j.Ranks)
}

// Kill sends SIGKILL to a rank, whose end is then no error.
func (j *Job) Kill(rank int) error {
	j.killed[rank] = true
	return j.Ranks[rank].Signal(syscall.SIGKILL)
}

// Until follows the job until done holds. The error for running out of patience names what was awaited.
func (j *Job) Until(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, j.patience, fmt.Errorf("waited %v (--patience) for %s", j.patience, what))
	defer cancel()
	for !done() {
		if j.exited == len(j.Ranks) {
			return fmt.Errorf("the ranks ended before %s", what)
		}
		select {
		case m := <-j.messages:
			if err := j.note(m); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Sums follows the job until it has completed n more sums, and returns them.
func (j *Job) Sums(ctx context.Context, n int) ([]Sum, error) {
	first := len(j.Completed)
	for i := range n {
		if err := j.Until(ctx, "the next sum", func() bool { return len(j.Completed) > first+i }); err != nil {
			return nil, err
		}
	}
	return j.Completed[first:], nil
}

// Follow follows the job for a time.
func (j *Job) Follow(ctx context.Context, d time.Duration) error {
	for end := time.After(d); ; {
		select {
		case m := <-j.messages:
			if err := j.note(m); err != nil {
				return err
			}
		case <-end:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// finish ends the job cleanly. Every rank must have reported a sum, or it might not yet catch the signal.
func (j *Job) finish(ctx context.Context) (err error) {
	for rank, p := range j.Ranks {
		if !j.killed[rank] {
			err = errors.Join(err, p.Signal(finishSignal))
		}
	}
	return errors.Join(err, j.Until(ctx, "the ranks to finish", func() bool { return j.exited == len(j.Ranks) }))
}

func (j *Job) note(m message) error {
	switch {
	case m.exit:
		j.exited++
		if j.killed[m.Rank] {
			return nil
		}
	case m.err != nil:
	case m.Msg != "":
		known := func(v Verdict) bool { return v.Kind == m.Log.Kind && v.Culprit == m.Log.Culprit }
		if m.Msg == "diagnosis" && !slices.ContainsFunc(j.Verdicts, known) {
			j.Verdicts = append(j.Verdicts, m.Log)
		}
	case m.Kind != Summed || m.Ranks != len(j.Ranks):
		j.Faults = append(j.Faults, m.Event)
	default:
		j.noteSum(m.Event)
	}
	return m.err
}

func (j *Job) noteSum(e Event) {
	if j.pending[e.Operation] == nil {
		j.pending[e.Operation] = new(Sum)
	}
	o := j.pending[e.Operation]
	o.add(e)
	if o.Reports == len(j.Ranks) {
		j.Completed = append(j.Completed, *o)
		delete(j.pending, e.Operation)
	}
}
