package allreduce_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/switchd/server"
	"github.com/braid-collectives/braid/wire"
)

var junk = flag.Int("junk", 20_000, "datagrams for TestJobOutlivesJunk to send")

func loopbackSocket(t *testing.T, handle func(c *net.UDPConn, from netip.AddrPort, datagram []byte)) *net.UDPConn {
	c, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	_ = c.SetReadBuffer(4 << 20)
	var wg sync.WaitGroup
	t.Cleanup(func() {
		_ = c.Close()
		wg.Wait()
	})
	buf := make([]byte, wire.MaxDatagram)
	wg.Go(func() {
		for {
			n, from, err := c.ReadFromUDPAddrPort(buf)
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				handle(c, from, buf[:n])
			}
		}
	})
	return c
}

// A tap stands between the test's ranks and its switch, and keeps a sample of what passes.
type tap struct {
	mu     sync.Mutex
	sample [][]byte
	ranks  []netip.AddrPort // that have made requests
}

// tapped puts a tap before the switch of a job that has a key.
func (j *job) tapped(encrypt bool) (*tap, *server.Server) {
	w := new(tap)
	j.KeyFile, j.Encrypt, j.QPs = keyFile(j.t, "a key for a tapped job"), encrypt, 1
	s := j.through(server.Config{KeyFile: j.KeyFile, Encrypt: encrypt})
	onward := map[netip.AddrPort]*net.UDPConn{}
	j.Switch = loopbackSocket(j.t, func(front *net.UDPConn, rank netip.AddrPort, datagram []byte) {
		if onward[rank] == nil {
			onward[rank] = loopbackSocket(j.t, func(_ *net.UDPConn, _ netip.AddrPort, answer []byte) {
				w.keep(netip.AddrPort{}, answer)
				_, _ = front.WriteToUDPAddrPort(answer, rank)
			})
		}
		w.keep(rank, datagram)
		_, _ = onward[rank].WriteToUDPAddrPort(datagram, s.Addr())
	}).LocalAddr().String()
	return w, s
}

func (w *tap) keep(from netip.AddrPort, datagram []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if kind, _, _ := wire.Peek(datagram); kind.Request() && !slices.Contains(w.ranks, from) {
		w.ranks = append(w.ranks, from)
	}
	if len(w.sample) < 1500 {
		w.sample = append(w.sample, slices.Clone(datagram))
	}
}

func (w *tap) seen() (sample [][]byte, ranks []netip.AddrPort) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.sample), slices.Clone(w.ranks)
}

func TestOnlyEncryptionStopsWhoeverSeesTheTraffic(t *testing.T) {
	t.Parallel()
	for _, encrypt := range []bool{false, true} {
		j := newJob(t, 2)
		w, _ := j.tapped(encrypt)
		all := j.join()
		all.awaitSwitches(t, 1)
		all.must(t, func(g *allreduce.Group) error {
			return allreduce.Max(t.Context(), g, bytes.Repeat([]byte("weights!"), 20_000))
		})
		sample, ranks := w.seen()
		require.Equal(t, !encrypt, bytes.Contains(bytes.Join(sample, nil), []byte("weights!")))

		_, sender, _ := wire.Peek(sample[slices.IndexFunc(sample, func(b []byte) bool { return wire.Kind(b[6]) == wire.KindPartial })])
		abort := wire.AppendControl(nil, sender, &wire.Probe{To: 1 - sender.Rank, Fault: &wire.Fault{Cause: wire.Aborted, Reason: "forged"}})
		victim := all[1-sender.Rank]
		forger, dropped := loopbackSocket(t, func(*net.UDPConn, netip.AddrPort, []byte) {}), victim.Stats().Dropped
		for _, rank := range ranks {
			_, err := forger.WriteToUDPAddrPort(abort, rank)
			require.NoError(t, err)
		}
		if encrypt {
			require.Eventually(t, func() bool { return victim.Stats().Dropped > dropped }, patience, tick)
			all.sum(t, 1000)
		} else {
			require.ErrorContains(t, victim.Barrier(t.Context()), "forged")
		}
	}
}

// spoil returns a replay of a real packet, a damaged one, a request under another key, or noise.
func spoil(r *rand.Rand, sample [][]byte) []byte {
	b := slices.Clone(sample[r.IntN(len(sample))])
	switch r.IntN(6) {
	case 0:
		return b[:r.IntN(len(b))]
	case 1:
		b[r.IntN(min(len(b), 64))] ^= 1 << r.IntN(8)
	case 2:
		requests := []wire.Message{&wire.Lookup{Job: "train"}, &wire.Attach{Size: wire.MaxRanks, Attempt: 1}, &wire.Peer{Attempt: 1}}
		return wire.Key(fmt.Sprint(r.Int())).AppendHandshake(nil, wire.Handshake{Nonce: wire.Nonce(r.Uint64()), Message: requests[r.IntN(3)]})
	case 3:
		return wire.AppendControl(nil, wire.Sender{Token: wire.Token(r.Uint64())}, &wire.Poll{})
	case 4:
		for i := 2; i < len(b); i++ {
			b[i] = byte(r.Uint32())
		}
	}
	return b
}

// A stranger sends only datagrams of at least one length, so that any longer answer shows.
type stranger struct {
	*net.UDPConn
	asked, answered, longest atomic.Int64
}

func heap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestJobOutlivesJunk(t *testing.T) {
	for _, encrypt := range []bool{false, true} {
		t.Run(fmt.Sprint("encrypt=", encrypt), func(t *testing.T) {
			j := newJob(t, 3)
			w, s := j.tapped(encrypt)
			all := j.join()
			all.awaitSwitches(t, 1)
			all.sum(t, 100_000)
			sample, _ := w.seen()
			strangers := make([]stranger, 100)
			for i := range strangers {
				st := &strangers[i]
				st.UDPConn = loopbackSocket(t, func(_ *net.UDPConn, _ netip.AddrPort, answer []byte) {
					st.answered.Add(1)
					st.longest.Store(max(st.longest.Load(), int64(len(answer))))
				})
			}
			r, before, sums := rand.New(rand.NewPCG(1, 1)), int64(0), 0
			for sent := 0; sent < *junk; sums++ {
				var flood sync.WaitGroup
				flood.Go(func() {
					for range 400 {
						b := spoil(r, sample)
						st := &strangers[min(len(b), len(strangers)-1)]
						st.asked.Add(1)
						_, _ = st.WriteToUDPAddrPort(b, s.Addr())
					}
				})
				all.sum(t, 10_000)
				flood.Wait()
				sent += 400
				if before == 0 && sent >= *junk/10 {
					before = heap()
				}
			}
			time.Sleep(10 * tick) // for the last answers
			var answers int64
			for length := range strangers {
				st := &strangers[length]
				require.LessOrEqual(t, st.longest.Load(), int64(length))
				require.LessOrEqual(t, st.answered.Load(), st.asked.Load())
				answers += st.answered.Load()
			}
			growth, dropped := heap()-before, s.Stats().Dropped
			t.Logf("%d datagrams, %d answers, %d right sums, heap grew by %d KiB; dropped: %v", *junk, answers, sums, growth>>10, dropped)
			require.Less(t, growth, int64(8<<20))
			require.Positive(t, min(uint64(answers), dropped["wrong key"], dropped["stranger"], dropped["truncated"]))
			require.Equal(t, encrypt, dropped["replayed"] > 0)
		})
	}
}
