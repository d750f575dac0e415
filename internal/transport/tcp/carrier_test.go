package tcp

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/internal/transport/poll"
	"github.com/braid-collectives/braid/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second // only a hang takes this long

var (
	key     = wire.Key("sixteen bytes at least")
	anyPort = netip.MustParseAddrPort("127.0.0.1:0")
	lookup  = key.AppendHandshake(nil, wire.Handshake{Message: &wire.Lookup{Job: "j"}})
	attach  = key.AppendHandshake(nil, wire.Handshake{Message: &wire.Attach{Size: 1, Job: "j"}})
	found   = key.AppendHandshake(nil, wire.Handshake{Message: &wire.Found{}})
	probe   = wire.AppendControl(nil, wire.Sender{}, &wire.Probe{})
)

func always(netip.AddrPort) bool { return true }

// An end is a Carrier under a loop that the test turns, on a clock that the test sets.
type end struct {
	*Carrier
	t    *testing.T
	addr netip.AddrPort
	stop func()
	mu   sync.Mutex
	now  packet.Time
	log  strings.Builder // of warnings, which come only from the test's goroutine
	got  [][]byte
	from packet.Path // of the last
}

func newEnd(t *testing.T, addr netip.AddrPort, o Options, switches ...Switches) *end {
	e := &end{t: t}
	o.Log = slog.New(slog.NewTextHandler(&e.log, nil))
	if o.Key == nil {
		o.Key = key
	}
	set, err := poll.New()
	require.NoError(t, err)
	e.Carrier, err = Listen(addr, o)
	require.NoError(t, err)
	for _, s := range switches {
		e.TunnelTo(s)
	}
	require.NoError(t, e.Open(set, e.locked))
	e.addr, e.stop = addrOf(e.listener.socket.Addr()), sync.OnceFunc(func() { set.Close(); e.Close() })
	t.Cleanup(e.stop)
	return e
}

func (e *end) locked(f func(now packet.Time)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f(e.now)
}

func (e *end) pass(d time.Duration) { e.locked(func(packet.Time) { e.now += d }) }

func (e *end) turn() {
	e.locked(func(now packet.Time) {
		e.Read(now, func(from packet.Path, datagram []byte) { e.from, e.got = from, append(e.got, bytes.Clone(datagram)) })
	})
}

func (e *end) send(to packet.Path, datagram []byte) (taken bool) {
	e.locked(func(now packet.Time) {
		taken = e.Send(now, packet.Run{Path: to, Segment: len(datagram), Bytes: datagram})
		e.Flush(now)
	})
	return taken
}

func (e *end) path() packet.Path { return packet.Path{Remote: e.addr} }

// until turns the loops of e and the others until something holds of e.
func (e *end) until(holds func() bool, others ...*end) {
	e.t.Helper()
	for began, held := time.Now(), false; ; time.Sleep(200 * time.Microsecond) {
		for _, o := range append(others, e) {
			o.turn()
		}
		e.locked(func(packet.Time) { held = holds() })
		if held {
			return
		}
		require.Less(e.t, time.Since(began), patience)
	}
}

func (e *end) expect(datagram []byte) {
	e.t.Helper()
	e.until(func() bool { return len(e.got) > 0 })
	require.Equal(e.t, [][]byte{datagram}, e.got)
	e.got = nil
}

func (e *end) connected(to netip.AddrPort) {
	e.t.Helper()
	e.until(func() bool { return e.fallback.dials[to] != nil && e.fallback.dials[to].conn.fd != none })
}

// silent tells e of so many unanswered questions, a tenth of a second apart.
func (e *end) silent(to netip.AddrPort, since packet.Time, rounds int) {
	for range rounds {
		e.pass(100 * time.Millisecond)
		e.locked(func(now packet.Time) { e.Silent(now, to, since) })
	}
}

func TestFallsBackOnlyAfterATrial(t *testing.T) {
	a, b := newEnd(t, anyPort, Options{}), newEnd(t, anyPort, Options{})
	a.silent(b.addr, 0, 2)
	require.Empty(t, a.fallback.dials, "a short silence is no reason to dial")
	a.silent(b.addr, 0, 1)
	a.connected(b.addr)
	a.silent(b.addr, 0, 3)
	require.False(t, a.send(b.path(), probe))
	require.Empty(t, a.log.String())

	a.silent(b.addr, 0, 1)
	require.True(t, a.send(b.path(), probe))
	b.expect(probe)
	require.Equal(t, a.path(), b.from)
	require.True(t, b.send(a.path(), probe), "the other side follows at once")
	a.expect(probe)
	for _, e := range []*end{a, b} {
		require.Equal(t, 1, strings.Count(e.log.String(), "level=WARN"))
	}
}

// A frozen process's kernel takes the connection, and the process greets when it wakes, as it answers UDP.
func TestProcessThatWasOnlySlowStaysOnUDP(t *testing.T) {
	a, b := newEnd(t, anyPort, Options{}), newEnd(t, anyPort, Options{})
	frozen, err := Listen(anyPort, b.Options)
	require.NoError(t, err)
	defer frozen.Close()
	to := addrOf(frozen.listener.socket.Addr())
	a.silent(to, 0, 30)
	require.False(t, a.send(packet.Path{Remote: to}, probe))

	for range 3 { // silences that each end within the trial do not add up
		since := a.now
		a.silent(b.addr, since, 3)
		a.connected(b.addr)
		a.silent(b.addr, since, 3)
		require.False(t, a.send(b.path(), probe))
	}
	a.pass(idleFor)
	a.until(func() bool { return len(a.fallback.dials) == 0 })
	b.until(func() bool { return len(b.sockets.conns) == 0 })
	require.Empty(t, a.log.String())
}

// All peers seem silent to a process that is short of CPU.
func TestOnlyAFewAddressesAreOnTrialAtOnce(t *testing.T) {
	a := newEnd(t, anyPort, Options{})
	var peers []netip.AddrPort
	for range 3 * trialsAtOnce {
		peers = append(peers, newEnd(t, anyPort, Options{}).addr)
	}
	dialled := func() (n int) {
		a.locked(func(now packet.Time) {
			for _, to := range peers {
				a.Silent(now, to, 0)
			}
			n = len(a.fallback.dials)
		})
		return n
	}
	a.pass(dialAfter)
	require.Equal(t, trialsAtOnce, dialled())

	for _, to := range peers[:trialsAtOnce] {
		a.connected(to)
	}
	a.silent(peers[0], 0, 4)
	require.Equal(t, 1+2*trialsAtOnce, dialled(), "where UDP is dropped, the others must not wait long")
}

func TestLinkThatIsNotAnsweredIsDialledAgain(t *testing.T) {
	a, b := newEnd(t, anyPort, Options{Always: always}), newEnd(t, anyPort, Options{})
	a.send(b.path(), lookup)
	b.expect(lookup)
	before := b.from
	a.silent(b.addr, 0, int(stuckAfter/(100*time.Millisecond)))
	a.send(b.path(), lookup)
	b.expect(lookup)
	require.NotEqual(t, before, b.from)
}

func TestDirectoryAnswersLookupsAndNothingElse(t *testing.T) {
	a, d := newEnd(t, anyPort, Options{Always: always}), newEnd(t, anyPort, Options{Directory: true})
	for _, datagram := range [][]byte{attach, probe, lookup} { // queued before it is known to be a directory
		a.send(d.path(), datagram)
	}
	d.expect(lookup)
	require.True(t, d.send(d.from, found))
	a.expect(found)
	require.Equal(t, d.path(), a.from)
	require.Empty(t, d.fallback.dials)

	a.Always = nil
	require.True(t, a.send(d.path(), lookup))
	require.False(t, a.send(d.path(), attach), "whether a switch can merge is for UDP to show")
	require.False(t, d.send(packet.Path{Remote: d.from.Remote}, found), "that address in UDP is somebody else")
}

func TestRestartedListenerIsReachedAgain(t *testing.T) {
	b := newEnd(t, anyPort, Options{})
	a := newEnd(t, anyPort, Options{Always: always})
	a.send(b.path(), lookup)
	b.expect(lookup)
	b.stop()
	a.until(func() bool { return len(a.fallback.dials) == 0 })
	require.True(t, a.send(b.path(), lookup), "what may not go by UDP is dropped")
	a.until(func() bool { return a.fallback.dials[b.addr].failed })

	b = newEnd(t, b.addr, Options{})
	a.pass(maxRest)
	a.send(b.path(), lookup)
	b.expect(lookup)
}

// Whatever a full socket costs, it is whole runs, and what arrives is intact and in order.
func TestSlowReaderLosesOnlyWholeRuns(t *testing.T) {
	a, b := newEnd(t, anyPort, Options{Always: always}), newEnd(t, anyPort, Options{})
	a.send(b.path(), lookup)
	b.expect(lookup)
	a.connected(b.addr)
	random, sent, next := rand.New(rand.NewPCG(1, 2)), 0, uint32(0)
	lengths := map[uint32][2]int{} // of each run, and of its datagrams
	for ; sent < 8*dataBacklog; a.turn() {
		a.locked(func(now packet.Time) {
			for range 1 + random.IntN(100) {
				segment := 4 * (2 + random.IntN(wire.MaxDatagram/4-1))
				n := 1 + random.IntN(segment*packet.RunLength(segment)/4)
				a.Send(now, packet.Run{Path: b.path(), Segment: segment, Bytes: bytes.Repeat(binary.BigEndian.AppendUint32(nil, next), n)})
				lengths[next], sent, next = [2]int{4 * n, segment}, sent+4*n, next+1
			}
			a.Flush(now)
			require.LessOrEqual(t, a.fallback.dials[b.addr].conn.backlog.Len(), dataBacklog+1<<16)
		})
		b.turn()
	}
	a.until(func() bool { return a.fallback.dials[b.addr].conn.backlog.Len() == 0 }, b)
	a.send(b.path(), lookup)
	b.until(func() bool { return bytes.Equal(b.got[len(b.got)-1], lookup) }, a)

	runs, last := 0, int64(-1)
	for got := b.got[:len(b.got)-1]; len(got) > 0; runs++ {
		number := got[0][:4]
		run := binary.BigEndian.Uint32(number)
		require.Greater(t, int64(run), last)
		last = int64(run)
		for left := lengths[run][0]; left > 0; left, got = left-len(got[0]), got[1:] {
			require.True(t, bytes.Equal(bytes.Repeat(number, min(left, lengths[run][1])/4), got[0]), "run %d", run)
		}
	}
	require.Less(t, runs, len(lengths), "the backlog never overflowed")
	require.Greater(t, runs, 10)
}

func TestWrongKeyIsReported(t *testing.T) {
	var refused error
	a := newEnd(t, anyPort, Options{Always: always, Key: wire.Key("another key altogether"), Refused: func(err error) { refused = err }})
	b := newEnd(t, anyPort, Options{})
	a.send(b.path(), lookup)
	a.until(func() bool { return refused != nil }, b)
	require.ErrorContains(t, refused, b.addr.String()+" refused: wrong key")
	b.until(func() bool { return len(b.sockets.conns)+len(b.got) == 0 })
}

func connect(t *testing.T, to netip.AddrPort) net.Conn {
	c, err := net.Dial("tcp", to.String())
	require.NoError(t, err)
	require.NoError(t, c.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func requireHungUp(t *testing.T, c net.Conn) {
	t.Helper()
	_, err := io.Copy(io.Discard, c)
	require.NoError(t, err)
}

func TestIdleConnectionsKeepNobodyOut(t *testing.T) {
	a, b := newEnd(t, anyPort, Options{Always: always}), newEnd(t, anyPort, Options{})
	began := time.Now()
	var idle []net.Conn
	for range maxUngreeted + 10 {
		idle = append(idle, connect(t, b.addr))
	}
	a.send(b.path(), lookup)
	b.expect(lookup)
	for _, c := range idle[:10] {
		requireHungUp(t, c)
	}
	last := idle[len(idle)-1]
	_, err := introduce(last, key, 1)
	if time.Since(began) < greetingLimit {
		require.NoError(t, err, "only the oldest are dismissed")
	}
}

func TestAdmittedConnectionsAreBounded(t *testing.T) {
	b := newEnd(t, anyPort, Options{})
	b.locked(func(packet.Time) { b.quota.limit = 2 })
	var all []net.Conn
	say := func(c net.Conn) {
		b.pass(time.Second)
		_, err := c.Write(append(frame{segment: len(lookup), bytes: lookup}.appendHeader(nil), lookup...))
		require.NoError(t, err)
		b.expect(lookup)
	}
	for i := range 3 {
		all = append(all, connect(t, b.addr))
		_, err := introduce(all[i], key, 1)
		require.NoError(t, err)
		say(all[i])
		say(all[0])
	}
	requireHungUp(t, all[1])

	_, err := all[2].Write([]byte{0, 0, 1, 0})
	require.NoError(t, err)
	b.until(func() bool { return len(b.sockets.conns) == 1 && len(b.listener.accepted) == 1 })
	requireHungUp(t, all[2])
}

func TestNoAllocation(t *testing.T) {
	if poll.Portable {
		t.Skip("the portable datapath allocates")
	}
	a, b := newEnd(t, anyPort, Options{Always: always}), newEnd(t, anyPort, Options{Always: always})
	a.send(b.path(), probe)
	b.expect(probe)
	a.connected(b.addr)
	b.connected(a.addr)
	a.until(func() bool { return len(a.listener.accepted) == 1 })
	run, received := packet.Run{Path: b.path(), Segment: 1000, Bytes: make([]byte, 20_000)}, 0
	count := func(packet.Path, []byte) { received++ }
	require.Zero(t, testing.AllocsPerRun(10, func() {
		for range 100 {
			a.Send(0, run)
			a.Flush(0)
			for received = 0; received < 20; {
				b.Read(0, count)
			}
		}
	}))
}

// blackhole returns an address at which connections are neither made nor refused, since its queue is full.
func blackhole(t *testing.T) netip.AddrPort {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(anyPort))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	raw, err := listener.SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) { require.NoError(t, syscall.Listen(int(fd), 0)) }))
	filler, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = filler.Close() })
	return addrOf(listener.Addr())
}

func TestAddressesThatLeadNowhereKeepNoOtherFromItsTrial(t *testing.T) {
	a, b := newEnd(t, anyPort, Options{}), newEnd(t, anyPort, Options{})
	a.pass(dialAfter)
	for range trialsAtOnce {
		a.silent(blackhole(t), 0, 1)
	}
	a.silent(b.addr, 0, 3)
	a.locked(func(packet.Time) { require.Contains(t, a.fallback.dials, b.addr) })
}
