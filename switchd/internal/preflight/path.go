package preflight

import (
	"bytes"
	"context"
	"time"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/internal/median"
)

const pings = 9

// A Path leads from a Node straight to another rank, over UDP.
type Path struct {
	To        int           `json:"to"`
	Error     string        `json:"error,omitempty"`
	Datagram  int           `json:"datagram"`
	RoundTrip time.Duration `json:"round_trip_ns"`
	Rate      float64       `json:"bits_per_second"`
	Resent    uint64        `json:"resent"`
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
