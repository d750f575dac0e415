//go:build !portable

package shm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/braid-collectives/braid/wire"
)

// Engine performs one rank's part in the collectives of a group whose ranks all share memory. It has no
// goroutine: Run does the work, for one caller at a time.
type Engine struct {
	Config
	segment
	stepper
	poller
	scratch   []byte // one tile's sum, where that is wider than its elements
	lastAdder adder
	adding    wire.Signature // that it is for

	compared    bool
	likeKernels bool // all ranks get the same bits from the same arithmetic
	housemates  bool // another rank is in this process
	interrupted atomic.Bool
}

const maxAttachPause = 20 * time.Millisecond

// processID tells processes apart where pids may not, as in containers that share only their network.
var processID = rand.Uint64()

// Attach maps the memory of an epoch, which rank 0 makes and offers until it calls Withdraw.
// No rank may call Run before all have attached.
func (l *Listener) Attach(ctx context.Context, cfg Config) (*Engine, error) {
	if cfg.Size > MaxRanks {
		return nil, fmt.Errorf("%d ranks are more than the %d that can share memory", cfg.Size, MaxRanks)
	}
	memory, err := l.segmentOf(ctx, cfg)
	if err != nil {
		return nil, err
	}
	e := &Engine{Config: cfg, segment: newSegment(memory, cfg.Size), scratch: make([]byte, tileBytes)}
	self := e.members[e.Rank]
	copy(self.kernels[:], cfg.Kernels.Name())
	self.process = processID
	e.placement = placement{ranks: e.members, rank: e.Rank}
	e.publish(noCore)
	return e, nil
}

func (l *Listener) segmentOf(ctx context.Context, cfg Config) ([]byte, error) {
	size := segmentSize(cfg.Size)
	if cfg.Rank == 0 {
		fd, err := createMemory(size)
		l.offer(cfg.Epoch, offer{fd, err})
		if err != nil {
			return nil, err
		}
		return mapMemory(fd, exactly(size))
	}
	fds, err := fetchSegment(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("rank 0: %w", err)
	}
	defer closeAll(fds...)
	return mapMemory(fds[0], exactly(size))
}

func fetchSegment(ctx context.Context, cfg Config) ([]int, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, maxAttachPause) {
		fds, err := fetch(ctx, cfg.Owner, request{Want: wantSegment, Key: uint64(cfg.Epoch)}, 1)
		if !errors.Is(err, errNotYet) {
			return fds, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// Run performs a collective. It returns nil, a *MismatchError or errInterrupted; after an error the Engine
// may only be closed. It waits for other ranks without limit, so whoever watches them must call Interrupt.
// No other rank ever touches the call's buffers: one that was stopped could not be kept from them afterwards.
func (e *Engine) Run(call Call) error {
	c := &call
	if !e.compared {
		e.compareMembers()
	}
	if max(len(c.Dst), len(c.Src)) > slotBytes {
		e.Lingering()
	}
	e.signature, e.opening = c.Signature, true
	if c.Parts != nil {
		return e.moveUneven(c)
	}
	switch c.Collective {
	case wire.Barrier:
		return e.step()
	case wire.AllReduce, wire.Reduce:
		return e.reduce(c)
	case wire.ReduceScatter:
		return e.reduceScatter(c)
	default:
		return e.move(c)
	}
}

// compareMembers runs once all have attached. Every rank finds the same likeKernels.
func (e *Engine) compareMembers() {
	e.compared = true
	e.likeKernels = true
	self := e.members[e.Rank]
	for r, m := range e.members {
		e.likeKernels = e.likeKernels && m.kernels == self.kernels
		e.housemates = e.housemates || r != e.Rank && m.process == self.process
	}
}

// Interrupt makes the Run under way, and all later ones, return soon. Any goroutine may call it, until Close.
func (e *Engine) Interrupt() {
	e.interrupted.Store(true)
	wake(&e.bell.rung)
}

// Close unmaps the memory. Other ranks can still finish what this one has done its part in.
func (e *Engine) Close() { unmapMemory(e.memory) }
