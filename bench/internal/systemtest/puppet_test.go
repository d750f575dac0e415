package systemtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/goleak"

	"github.com/braid-collectives/braid/client/allreduce"
)

// An order is a line on a puppet's standard input. Each gets a reply, except "halt".
type order struct {
	Do    string
	Count int // of elements, gathers, barriers or spare descriptors; or the system call to forbid
	// A sum sends Signal to the process Victim once it has sent After packets.
	Victim int
	Signal syscall.Signal
	After  uint64
}

// A reply is the outcome of an order, and the state of the puppet's group after it.
type reply struct {
	To      string
	Err     string
	Lost    *allreduce.RankLostError
	Late    *allreduce.TimeoutError
	Aborted *allreduce.AbortError

	Rank, Size, Waiting int
	Origin              allreduce.Origin
	Stats               allreduce.Stats
}

// A puppet is the test binary as one rank, configured by its environment.
type puppet struct {
	group       atomic.Pointer[allreduce.Group]
	halt        atomic.Bool
	sums        int64 // in this group
	waiting     int
	descriptors int
	goroutines  goleak.Option
}

// runPuppet obeys orders in turn, except for those that are about one under way.
func runPuppet(orders io.Reader) {
	p, queue := new(puppet), make(chan order, 16)
	go func() {
		for o := range queue {
			p.answer(o, p.obey(context.Background(), o))
		}
	}()
	for in := json.NewDecoder(orders); ; {
		var o order
		switch err := in.Decode(&o); {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			log.Fatal(err)
		case o.Do == "stats":
			p.answer(o, nil)
		case o.Do == "halt":
			p.halt.Store(true)
		default:
			queue <- o
		}
	}
}

// pollableStdin is read without blocking a thread. The checks for leaks stop the world just as the next order is
// awaited, at times when no Loop has a pulse: see internal/transport/loop/pulse.go.
func pollableStdin() *os.File {
	if err := syscall.SetNonblock(syscall.Stdin, true); err != nil {
		log.Fatal(err)
	}
	return os.NewFile(uintptr(syscall.Stdin), "stdin")
}

func (p *puppet) answer(o order, err error) {
	r := reply{To: o.Do}
	if err != nil {
		r.Err = err.Error()
		_ = errors.As(err, &r.Lost) || errors.As(err, &r.Late) || errors.As(err, &r.Aborted)
	}
	if g := p.group.Load(); g != nil {
		r.Rank, r.Size, r.Origin, r.Stats = g.Rank(), g.Size(), g.Origin(), g.Stats()
	}
	if o.Do == "waiting" {
		r.Waiting = p.waiting
	}
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		log.Fatal(err)
	}
}

func (p *puppet) obey(ctx context.Context, o order) (err error) {
	g := p.group.Load()
	switch o.Do {
	case "join":
		p.takeStock()
		err = p.adopt(allreduce.JoinWith(ctx, allreduce.Config{}, meetByFile()))
	case "join with spare":
		err = joinWithSpare(ctx, o.Count)
	case "split with spare":
		err = splitWithSpare(ctx, o.Count)
	case "shrink":
		err = p.adopt(g.Shrink(ctx))
	case "grow":
		err = p.adopt(g.Grow(ctx))
	case "waiting":
		p.waiting, err = g.Waiting(ctx)
	case "sum":
		_, err = p.sum(ctx, o, make([]int64, o.Count+1))
	case "spin":
		for buf, halt := make([]int64, o.Count+1), false; !halt && err == nil; {
			halt, err = p.sum(ctx, o, buf)
		}
	case "gather":
		err = gather(ctx, g, o.Count)
	case "tour":
		err = tour(ctx, g, o.Count)
	case "tour halves":
		err = tourHalves(ctx, g, o.Count)
	case "barriers":
		for i := 0; i < o.Count && err == nil; i++ {
			err = g.Barrier(ctx)
		}
	case "forbid":
		err = forbid(o.Count)
	case "compute":
		for !p.halt.Swap(false) {
			continue
		}
	case "abort":
		g.Abort(errors.New("the loss is NaN"))
	case "cancel":
		soon, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		_, err = p.sum(soon, o, make([]int64, o.Count+1))
	case "close":
		err = errors.Join(g.Close(), p.leaks())
	default:
		err = fmt.Errorf("unknown order %q", o.Do)
	}
	return err
}

func (p *puppet) adopt(g *allreduce.Group, err error) error {
	if err != nil {
		return err
	}
	p.sums = 0
	if old := p.group.Swap(g); old != nil {
		return old.Close()
	}
	return nil
}

// sum checks one sum, whose values show which ranks are in it and differ from the last one's. The last element
// carries any rank's order to halt, so that all halt together.
func (p *puppet) sum(ctx context.Context, o order, buf []int64) (halt bool, err error) {
	g, values := p.group.Load(), buf[:o.Count]
	p.sums++
	for i := range values {
		values[i] = (int64(i) + p.sums) << g.Rank()
	}
	if p.halt.Swap(false) {
		buf[o.Count] = 1
	}
	sent := g.Stats().Sent
	r := allreduce.Start(ctx, g, allreduce.OpSum, buf, buf)
	if o.Victim != 0 {
		err = strike(g, r, o, sent)
	}
	if err = errors.Join(err, r.Wait()); err != nil {
		return false, err
	}
	for i, v := range values {
		if unit := int64(i) + p.sums; v != unit*(1<<g.Size()-1) {
			return false, fmt.Errorf("sum %d: element %d is %d, as from the ranks %b", p.sums, i, v, v/unit)
		}
	}
	return buf[o.Count] > 0, nil
}

func strike(g *allreduce.Group, r *allreduce.Request, o order, sent uint64) error {
	for {
		due := g.Stats().Sent-sent >= o.After
		select {
		case <-r.Done():
			return errors.New("the sum ended before the signal")
		case <-time.After(200 * time.Microsecond):
		}
		if due {
			return syscall.Kill(o.Victim, o.Signal)
		}
	}
}

func (p *puppet) takeStock() {
	if c, err := net.ListenPacket("udp", "127.0.0.1:0"); err == nil { // the runtime opens its own with the first socket
		_ = c.Close()
	}
	p.descriptors, p.goroutines = descriptors(os.Getpid()), goleak.IgnoreCurrent()
}

func (p *puppet) leaks() error {
	if n := descriptors(os.Getpid()); n != p.descriptors {
		return fmt.Errorf("%d descriptors are open, and %d were before Join", n, p.descriptors)
	}
	return goleak.Find(p.goroutines)
}

func descriptors(pid int) int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		log.Panic(err)
	}
	return len(open)
}
