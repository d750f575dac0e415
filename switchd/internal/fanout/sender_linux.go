package fanout

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
)

const retryInterval = 30 * time.Second

// A sender belongs to one goroutine, but for cloned. It opens what it needs when it first does.
type sender struct {
	_          cpu.CacheLinePad
	fanout     *Fanout
	orders     *[maxCopies]order
	firstOrder uint32
	ports      []uint16 // by Path.Source
	router     *router
	inlets     [2]*inlet // for IPv4 and IPv6
	retry      time.Duration

	judge judge
	guard guard
	// Copies that were declined to time the socket: since when, and their bytes in all. 0 bytes if none.
	declinedAt    time.Duration
	declinedBytes int

	cloned atomic.Uint64
	_      cpu.CacheLinePad
}

func (s *sender) now() time.Duration { return time.Since(s.fanout.origin) }

// Clone implements udp.Cloner. A trial times only copies that could go either way.
func (s *sender) Clone(copies []packet.Run) bool {
	now := s.now()
	bytes := len(copies) * len(copies[0].Bytes)
	s.declinedBytes = 0
	if !s.allowed(now) {
		return false
	}
	m, trying := s.judge.choose(now), s.judge.trying(now)
	if m == singly && !trying {
		return false
	}
	in := s.prepare(now, copies)
	switch {
	case in == nil:
		return false
	case !trying:
		return s.send(now, in, copies)
	case m == singly:
		s.declinedAt, s.declinedBytes = s.now(), bytes
		return false
	}
	start := s.now()
	sent := s.send(now, in, copies)
	if sent {
		s.record(cloning, start, bytes)
	}
	return sent
}

// SentSingly implements udp.Cloner.
func (s *sender) SentSingly() {
	if s.declinedBytes > 0 {
		s.record(singly, s.declinedAt, s.declinedBytes)
		s.declinedBytes = 0
	}
}

func (s *sender) allowed(now time.Duration) bool {
	if s.guard.look(now) {
		s.fanout.warnOfLoss.Do(func() {
			s.fanout.log.Warn("most results that the kernel copied had to be resent, so it pauses; its copies bypass netfilter and NAT")
		})
	}
	return now >= s.retry && !s.guard.paused(now)
}

// prepare writes the orders and returns where to send the run, or nil if any copy cannot be cloned.
func (s *sender) prepare(now time.Duration, copies []packet.Run) *inlet {
	if len(copies) > maxCopies {
		return nil
	}
	if err := s.openRouter(); err != nil {
		s.fail(now, err)
		return nil
	}
	inet6 := copies[0].Path.Remote.Addr().Is6()
	for i := range copies {
		c := &copies[i]
		r := s.router.find(now, c.Path)
		if c.Path.Remote.Addr().Is6() != inet6 || c.Segment != copies[0].Segment || min(c.Segment, len(c.Bytes)) > r.largest {
			return nil
		}
		s.orders[i] = r.order
	}
	s.orders[len(copies)-1].last = 1
	if s.router.mayEncrypt(now) {
		return nil
	}
	in, err := s.inlet(inet6)
	if err != nil {
		s.fail(now, err)
	}
	return in
}

func (s *sender) openRouter() (err error) {
	if s.router == nil {
		if err = s.fanout.checkNamespace(); err == nil {
			s.router, err = newRouter(s.fanout.addr.Addr(), s.ports)
		}
	}
	return err
}

func (s *sender) inlet(inet6 bool) (_ *inlet, err error) {
	in := &s.inlets[0]
	if inet6 {
		in = &s.inlets[1]
	}
	if *in != nil {
		return *in, nil
	}
	if err = s.fanout.checkNamespace(); err != nil {
		return nil, err
	}
	if err = s.fanout.attach(); err == nil {
		*in, err = openInlet(inet6, s.fanout.sockets, s.firstOrder)
	}
	return *in, err
}

// send counts copies that the kernel had no memory for as sent, and lost.
func (s *sender) send(now time.Duration, in *inlet, copies []packet.Run) bool {
	r := copies[0]
	sent := 0
	err := in.send(r)
	for i := range copies {
		sent += int(s.orders[i].sent)
	}
	switch {
	case sent > 0:
		s.cloned.Add(uint64(sent))
		s.guard.cloned(now, sent, sent*((len(r.Bytes)+r.Segment-1)/r.Segment))
	case err == nil:
		s.fail(now, errors.New("a packet on loopback did not reach the program"))
	case !errors.Is(err, unix.EAGAIN):
		s.fail(now, err)
	}
	return sent > 0
}

func (s *sender) record(m method, start time.Duration, bytes int) {
	if now := s.now(); s.judge.record(now, m, now-start, bytes) {
		s.fanout.log.Info("measured fan-out in the kernel against plain sends", "shard", s.firstOrder/maxCopies,
			"used", s.judge.winner == cloning, "speedup", float32(s.judge.medians[singly]/s.judge.medians[cloning]))
	}
}

// fail closes the inlets, so that a packet that was only held up cannot meet the orders for another.
func (s *sender) fail(now time.Duration, err error) {
	s.close()
	s.retry = now + retryInterval
	s.fanout.tellOfFailure.Do(func() {
		s.fanout.log.Info("no fan-out in the kernel for now; sending copies singly", "error", err)
	})
}

func (s *sender) close() {
	for _, in := range s.inlets {
		in.close()
	}
	if s.router != nil {
		s.router.close()
	}
	s.inlets, s.router = [2]*inlet{}, nil
}
