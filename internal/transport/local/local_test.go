package local

import (
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/braid-collectives/braid/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var card = &wire.Card{Nonce: 7, Host: 9, Name: "head", Rails: []wire.Rail{{Addr: netip.MustParseAddrPort("127.0.0.1:7400"), Datagram: 1472}}}

// newName is far longer than a socket's name may be.
func newName() string { return strings.Repeat(strconv.FormatUint(rand.Uint64(), 10), 20) }

func absent(t *testing.T, job string) {
	t.Helper()
	found, err := Find(job)
	require.NoError(t, err)
	require.Nil(t, found)
}

func TestPostIsFoundUntilItIsClosed(t *testing.T) {
	job := newName()
	for range 2 {
		absent(t, job)
		post, err := Open(job, card)
		require.NoError(t, err)
		var found *wire.Card
		require.Eventually(t, func() bool { found, _ = Find(job); return found != nil }, 20*time.Second, time.Millisecond)
		require.Equal(t, card, found)
		absent(t, job+"x")
		_, err = Open(job, card)
		require.ErrorIs(t, err, unix.EADDRINUSE)
		post.Close()
	}
}

func TestFrozenOrBabblingOwnerIsNotFound(t *testing.T) {
	job := newName()
	owner, err := listen(job)
	require.NoError(t, err)
	absent(t, job)
	go func() {
		for c, err := owner.Accept(); err == nil; c, err = owner.Accept() {
			_, _ = c.Write(make([]byte, 5000))
			_ = c.Close()
		}
	}()
	absent(t, job)
	require.NoError(t, owner.Close())
}

func TestFindTellsOfALackOfDescriptors(t *testing.T) {
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}))
	_, err := Find(t.Name())
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual))
	require.ErrorIs(t, err, syscall.EMFILE)
}
