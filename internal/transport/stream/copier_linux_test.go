//go:build !portable

package stream

import (
	"bytes"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

var preamble = []byte("a preamble")

// A recipient is a connection that is read only when the test says so, and what it has been sent.
type recipient struct {
	t    *testing.T
	fd   int
	far  *net.TCPConn
	want []byte
}

func newRecipient(t *testing.T) *recipient {
	l := listen(t)
	near, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	defer near.Close()
	r := &recipient{t: t}
	r.far, err = l.AcceptTCP()
	require.NoError(t, err)
	require.NoError(t, r.far.SetDeadline(time.Now().Add(patience)))
	r.fd, err = detach(near)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = r.far.Close()
		_ = unix.Close(r.fd)
	})
	return r
}

// send reports whether the connection has taken all.
func (r *recipient) send(c *copier, order uint64, payload []byte) bool {
	r.t.Helper()
	sent, errno, ok := c.send(r.fd, preamble, order, payload)
	require.True(r.t, ok)
	if errno != 0 {
		require.Equal(r.t, unix.EAGAIN, errno)
		return false
	}
	r.want = append(r.want, slices.Concat(preamble, payload)[:sent]...)
	return sent == len(preamble)+len(payload)
}

// check ends the connection, and reads all that it has.
func (r *recipient) check() {
	r.t.Helper()
	require.NoError(r.t, unix.Shutdown(r.fd, unix.SHUT_WR))
	got, err := io.ReadAll(r.far)
	require.NoError(r.t, err)
	require.True(r.t, bytes.Equal(r.want, got), "%d bytes were sent, and %d others have come", len(r.want), len(got))
}

func newCopier(t *testing.T) *copier {
	c := new(copier)
	if !c.open() {
		t.Skip("this user has reached the limit on pipes")
	}
	t.Cleanup(c.close)
	return c
}

// On loopback the very pages that were lent wait at the far socket. Here they wait while the caller's buffer and every
// pipe are used again many times, and the copier is closed. The lengths leave room in last pages.
func TestLentPagesStayAsTheyAreUntilTheyAreRead(t *testing.T) {
	c, buffer := newCopier(t), make([]byte, wire.MaxFrame)
	var all []*recipient
	for order := uint64(1); order <= 5*keptResults; order++ {
		result := buffer[:[]int{1, 5000, 4096, 30_001, wire.MaxFrame}[order%5]]
		copy(result, noise[order:])
		for range 2 {
			r := newRecipient(t)
			r.send(c, order, result)
			require.Greater(t, len(r.want), len(preamble))
			all = append(all, r)
		}
		clear(buffer)
	}
	c.close()
	for _, r := range all {
		r.check()
	}
}

func TestResultIsGivenToTheKernelOnce(t *testing.T) {
	c, r := newCopier(t), newRecipient(t)
	for order := uint64(1); order <= keptResults; order++ {
		require.True(t, r.send(c, order, noise[order:][:1000]))
	}
	for order := uint64(1); order <= keptResults; order++ {
		sent, _, _ := c.send(r.fd, preamble, order, make([]byte, 1000))
		require.Equal(t, len(preamble)+1000, sent)
	}
	r.want = slices.Repeat(r.want, 2)
	r.check()
}

func TestConnectionThatIsFarBehindCopiesForItself(t *testing.T) {
	c, ahead, behind := newCopier(t), newRecipient(t), newRecipient(t)
	for order := uint64(1); order <= keptResults+1; order++ {
		ahead.send(c, order, noise[order:][:1000])
	}
	_, _, ok := c.send(behind.fd, preamble, 1, noise[1:][:1000])
	require.False(t, ok)
	require.True(t, behind.send(c, 2, noise[2:][:1000]))
	behind.check()
}

func TestFullOrResetConnectionLeavesNothingForTheNext(t *testing.T) {
	c, full, reset, next := newCopier(t), newRecipient(t), newRecipient(t), newRecipient(t)
	require.NoError(t, unix.SetsockoptInt(full.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 4096))
	for before := -1; len(full.want) > before; {
		before = len(full.want)
		full.send(c, 1, noise[:wire.MaxFrame])
	}
	require.True(t, next.send(c, 2, noise[2:][:1000]))

	require.NoError(t, reset.far.Close())
	require.Eventually(t, func() bool {
		_, errno, _ := c.send(reset.fd, preamble, 1, noise[:wire.MaxFrame])
		return errno == unix.EPIPE || errno == unix.ECONNRESET
	}, patience, time.Millisecond)
	require.True(t, next.send(c, 3, noise[3:][:1000]))
	next.check()
}

func descriptors(t *testing.T) int {
	files, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(files)
}

func TestCopierThatTheKernelFailsWritesNothingAndClosesAll(t *testing.T) {
	shrink := func(p pipe) {
		_, err := unix.FcntlInt(uintptr(p.in), unix.F_SETPIPE_SZ, 4096)
		require.NoError(t, err)
	}
	for name, fault := range map[string]func(*copier){
		"a short write": func(c *copier) { shrink(c.kept[0].pipe) },
		"a short tee":   func(c *copier) { shrink(c.passage) },
	} {
		r := newRecipient(t)
		before := descriptors(t)
		c := newCopier(t)
		fault(c)
		for order := range uint64(2) {
			_, _, ok := c.send(r.fd, preamble, 1+order, noise[:wire.MaxFrame])
			require.False(t, ok, name)
		}
		require.Equal(t, before, descriptors(t), name)
		r.check()
	}
}

func TestCarrierLendsOnlyIfItMay(t *testing.T) {
	newCopier(t).close()
	for _, test := range []struct {
		Options
		sealed, lends bool
	}{{Options{Lend: true}, false, true}, {Options{Lend: true}, true, false}, {Options{}, false, false}, {Options{Lend: true, Cores: 2}, false, false}} {
		a, b := newNode(t, test.Options), newNode(t, Options{})
		connectNodes(a, b, test.sealed)
		a.send(1)
		b.awaitAllOf(a)
		a.loop.Do(func(packet.Time) {
			c := a.carrier.copier
			assert.Equal(t, test.lends, c != nil && c.state == working && c.kept[0].length > 0, "%+v", test)
		})
	}
}
