// Package preflight tries the paths that a job will use, before it starts.
//
// It runs as the job's ranks, with their settings, and measures with the library itself: in each round the ranks
// pair off, and each pair joins as a group of two. So it meets the firewalls, interfaces and keys that the job would,
// and a pair that fails leaves the others going.
package preflight

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/median"
	"github.com/braid-collectives/braid/internal/proto/maxlen"
	"github.com/braid-collectives/braid/internal/text/printable"
)

const (
	firstTrial = 64 << 10 // bytes; trials double from here
	lastTrial  = 64 << 20
	repeats    = 3
	pings      = 9
	maxPaths   = 1 << 20
)

// Options say how long to measure.
type Options struct {
	Rounds   int           // the most partners for each rank; 0 for all
	Trial    time.Duration // transfers grow until one takes this long
	Patience time.Duration // for a partner to answer
}

// A Report is what was measured, and what follows from it.
type Report struct {
	Verdicts []faulttol.Verdict `json:"verdicts"`
	Nodes    []Node             `json:"nodes"`                     // by rank
	Rate     float64            `json:"allreduce_bits_per_second"` // of all ranks together, through their switches
	Datagram int                `json:"datagram"`                  // likewise
	Gain     *Gain              `json:"gain,omitempty"`            // nil with no switch, or where ranks cannot do without
}

// A Node is one rank.
type Node struct {
	Name     string `json:"name"`
	Host     string `json:"host"`   // equal where ranks share a loopback interface
	Buffer   int    `json:"buffer"` // bytes of datagrams that a socket holds
	Given    int    `json:"switches_given"`
	Switches int    `json:"switches_used"`
	Paths    []Path `json:"paths"`
}

// A Path leads from a Node straight to another rank, over UDP.
type Path struct {
	To        int           `json:"to"`
	Error     string        `json:"error,omitempty"`
	Datagram  int           `json:"datagram"`
	RoundTrip time.Duration `json:"round_trip_ns"`
	Rate      float64       `json:"bits_per_second"`
	Resent    uint64        `json:"resent"`
}

// Measure is called by all ranks of g, each with what it knows of itself. Rank 0 gets the Report, without verdicts.
func Measure(ctx context.Context, g *allreduce.Group, self Node, o Options) (*Report, error) {
	rounds := g.Size() - 1 + g.Size()%2
	if o.Rounds > 0 {
		rounds = min(rounds, o.Rounds)
	}
	if rounds*g.Size() > maxPaths {
		return nil, fmt.Errorf("%d ranks have more than %d paths: give --rounds %d or fewer", g.Size(), maxPaths, maxPaths/g.Size())
	}
	for round := range rounds {
		path, err := tryPartner(ctx, g, partner(g.Rank(), round, g.Size()), o)
		if err != nil {
			return nil, err
		}
		if path != nil {
			self.Paths = append(self.Paths, *path)
		}
	}
	slices.SortFunc(self.Paths, func(a, b Path) int { return a.To - b.To })
	rate, length, err := timeSums(ctx, g, o.Trial)
	if err != nil {
		return nil, err
	}
	gain, err := measureGain(ctx, g, min(2*length, lastTrial), o)
	if err != nil {
		return nil, err
	}
	stats := g.Stats()
	self.Switches = stats.Switches
	nodes, err := gather(ctx, g, self)
	return &Report{Nodes: nodes, Rate: rate, Datagram: stats.Datagram, Gain: gain}, err
}

// partner pairs ranks off as in a round-robin tournament. It returns the size for a rank that sits the round out.
func partner(rank, round, size int) int {
	last := size - 1 + size%2
	if rank == last {
		return round * (last + 1) / 2 % last
	}
	if other := (round + last - rank) % last; other != rank {
		return other
	}
	return last
}

// tryPartner returns an error only if the whole group has failed.
func tryPartner(ctx context.Context, g *allreduce.Group, other int, o Options) (*Path, error) {
	if err := g.Barrier(ctx); err != nil {
		return nil, err
	}
	post := tickets{group: g}
	if other == g.Size() {
		return nil, post.exchange(ctx, nil)
	}
	cfg := allreduce.Config{WorldSize: 2, Transport: "direct", Timeout: o.Patience, DeadAfter: o.Patience, Log: "error"}
	if g.Rank() > other {
		cfg.Rank = 1
	}
	path := &Path{To: other}
	pair, err := allreduce.JoinWith(ctx, cfg, func(_ context.Context, ticket []byte) ([]byte, error) {
		if err := post.exchange(ctx, ticket); err != nil {
			return nil, err
		}
		return post.of(other), nil
	})
	if err == nil {
		err = path.measure(ctx, pair, o.Trial)
		_ = pair.Close() // all that was to be measured has been
	}
	if err != nil {
		*path = Path{To: other, Error: describe(err, o.Patience)}
	}
	return path, post.exchange(ctx, nil) // in case JoinWith failed before it came to that
}

// describe leaves out the texts that name ranks by their numbers in the pair.
func describe(err error, patience time.Duration) string {
	if len(Blamed(err)) > 0 {
		return fmt.Sprintf("no answer over UDP for %v", patience)
	}
	return printable.Text(err.Error(), maxlen.Reason)
}

// Blamed returns the ranks that an error says are lost or late.
func Blamed(err error) []int {
	if lost, ok := errors.AsType[*allreduce.RankLostError](err); ok {
		return lost.Ranks
	}
	if late, ok := errors.AsType[*allreduce.TimeoutError](err); ok {
		return late.Ranks
	}
	return nil
}

// tickets is one round's exchange of them, in which every rank takes part exactly once.
type tickets struct {
	group *allreduce.Group
	once  sync.Once
	all   []byte
	err   error
}

const ticketRoom = 2 + allreduce.MaxTicket

func (t *tickets) exchange(ctx context.Context, own []byte) error {
	t.once.Do(func() {
		part := make([]byte, ticketRoom)
		part[0], part[1] = byte(len(own)), byte(len(own)>>8)
		copy(part[2:], own)
		t.all = make([]byte, ticketRoom*t.group.Size())
		t.err = allreduce.AllGather(ctx, t.group, t.all, part)
	})
	return t.err
}

func (t *tickets) of(rank int) []byte {
	part := t.all[rank*ticketRoom:]
	return part[2:][:min(int(part[0])|int(part[1])<<8, allreduce.MaxTicket)]
}

// measure has the two ranks send in turn.
func (p *Path) measure(ctx context.Context, pair *allreduce.Group, trial time.Duration) (err error) {
	for sender := 0; sender < 2 && err == nil; sender++ {
		if sender == pair.Rank() {
			err = p.send(ctx, pair, trial)
		} else {
			err = receive(ctx, pair)
		}
	}
	stats := pair.Stats()
	p.Datagram, p.Resent = stats.Datagram, stats.Resent
	return err
}

// send announces each transfer's length, and ends with -1. An announcement of 0 serves as a ping.
func (p *Path) send(ctx context.Context, pair *allreduce.Group, trial time.Duration) (err error) {
	other := 1 - pair.Rank()
	trips := make([]time.Duration, pings)
	for i := range trips {
		began := time.Now()
		if err := allreduce.Send(ctx, pair, []int{0}, other); err != nil {
			return err
		}
		trips[i] = time.Since(began)
	}
	p.RoundTrip = median.High(trips)
	p.Rate, err = bestRate(trial, func(length int) (time.Duration, error) {
		data := bytes.Repeat([]byte{1}, length)
		if err := allreduce.Send(ctx, pair, []int{length}, other); err != nil {
			return 0, err
		}
		began := time.Now()
		err := allreduce.Send(ctx, pair, data, other)
		return time.Since(began), err
	})
	if err != nil {
		return err
	}
	return allreduce.Send(ctx, pair, []int{-1}, other)
}

func receive(ctx context.Context, pair *allreduce.Group) error {
	for other, length := 1-pair.Rank(), []int{0}; ; {
		err := allreduce.Recv(ctx, pair, length, other)
		if err == nil && length[0] > 0 {
			err = allreduce.Recv(ctx, pair, make([]byte, min(length[0], lastTrial)), other)
		}
		if err != nil || length[0] < 0 {
			return err
		}
	}
}

// bestRate doubles a transfer until it is long, and returns the best of several at that length. So a stall of the
// machine does not pass for a slow path, nor the burst that a shaper lets through for a fast one.
func bestRate(long time.Duration, transfer func(length int) (time.Duration, error)) (rate float64, err error) {
	for length, tries := firstTrial, 0; tries < repeats; {
		took, err := transfer(length)
		if err != nil {
			return 0, err
		}
		if took < long && length < lastTrial {
			length, tries, rate = 2*length, 0, 0
		} else {
			tries++
			rate = max(rate, 8*float64(length)/max(took, 1).Seconds())
		}
	}
	return rate, nil
}

// timeSums returns the goodput of an allreduce, and the length at which it was measured.
func timeSums(ctx context.Context, g *allreduce.Group, trial time.Duration) (rate float64, longest int, err error) {
	rate, err = bestRate(trial, func(length int) (time.Duration, error) {
		longest = length
		return timeSum(ctx, g, slices.Repeat([]float32{1}, length/4))
	})
	return rate, longest, err
}

// timeSum gives all ranks the time of the slowest.
func timeSum(ctx context.Context, g *allreduce.Group, values []float32) (time.Duration, error) {
	if err := g.Barrier(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := allreduce.Sum(ctx, g, values); err != nil {
		return 0, err
	}
	took := []time.Duration{time.Since(began)}
	err := allreduce.Max(ctx, g, took)
	return took[0], err
}

// gather gives rank 0 all nodes. Broadcasts can go through switches, where a Gather would need every direct path.
func gather(ctx context.Context, g *allreduce.Group, self Node) ([]Node, error) {
	own, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	var nodes []Node
	for rank := range g.Size() {
		text, err := allreduce.BroadcastBytes(ctx, g, own, rank)
		if err == nil && g.Rank() == 0 {
			nodes = append(nodes, Node{})
			err = json.Unmarshal(text, &nodes[rank])
		}
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}
